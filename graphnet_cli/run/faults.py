"""Tell a fault of the device, or a lack of memory, from an error of the sample's own."""

import os
import re

import torch

from graphnet_cli.diagnostics import Code, Finding, first_line

# CUDA's own switch for raising an error at the call that caused it. The interpreter then waits after every node.
BLOCKING_SWITCH = "CUDA_LAUNCH_BLOCKING"

# Few have a class of their own. The words are from torch's `cuda/Exceptions.h`, `driver_api.h` and `CuFFTUtils.h`.
_FAULT = re.compile(
    r"(CUDA( driver| NVRTC| runtime| unknown| initialization)?|cuDNN( Frontend)?|cuFFT|cusolver|cudss|MAGMA) error"
    r"|CUDA driver initialization failed|CU(BLAS|DNN|SOLVER|SPARSE)_STATUS_|NVML_SUCCESS"
)
# With no room for a workspace, cuDNN reports an internal error, or finds no engine or algorithm.
_LACK_OF_MEMORY = re.compile(
    r"out of memory|DefaultCPUAllocator|std::bad_alloc|_ALLOC(ATION)?_FAILED"
    r"|CUDNN_STATUS_INTERNAL_ERROR|unable to find an engine|Unable to find a valid cuDNN algorithm"
)


def fault_of(problem: BaseException) -> Finding | None:
    """None if the machine is not to blame."""
    if isinstance(problem, torch.OutOfMemoryError | MemoryError) or _LACK_OF_MEMORY.search(str(problem)):
        return Finding(Code.OUT_OF_MEMORY, first_line(problem))
    if isinstance(problem, torch.AcceleratorError) or _FAULT.search(str(problem)):
        return Finding(Code.DEVICE_ERROR, first_line(problem))
    return None


def waits_at_each_node() -> bool:
    return os.environ.get(BLOCKING_SWITCH) == "1"
