"""Tell a fault of the device, or a lack of memory, from an error of the sample's own."""

import os
import re

import torch

from graphnet_cli.diagnostics import Code, Finding, first_line

# CUDA's own switch for raising an error at the call that caused it. The interpreter then waits after every node.
BLOCKING_SWITCH = "CUDA_LAUNCH_BLOCKING"

# Few have a class of their own. The words are from torch's `cuda/Exceptions.h`, `driver_api.h` and `CuFFTUtils.h`.
# A build for ROCm has the same messages with HIP's names, and MIOpen raises its bare status (`miopen/Exceptions.h`).
_FAULT = re.compile(
    r"((CUDA|HIP)( driver| NVRTC| runtime| unknown| initialization)?|cuDNN( Frontend)?|MIOpen) error"
    r"|((cu|hip)(FFT|solver)|hipblaslt|cudss|MAGMA) error|(CUDA|HIP) driver initialization failed"
    r"|(CU|HIP)(BLAS|DNN|SOLVER|SPARSE)_STATUS_|NVML_SUCCESS|miopenStatus[A-Z]|rocblas_status_|hipError[A-Z]"
)
# With no room for a workspace, cuDNN reports an internal error, or finds no engine or algorithm.
# torch's allocator asks NVML who has the memory that it lacks, and on a MIG slice fails at that instead.
_LACK_OF_MEMORY = re.compile(
    r"out of memory|DefaultCPUAllocator|std::bad_alloc|_ALLOC(ATION)?_FAILED"
    r"|CUDNN_STATUS_INTERNAL_ERROR|unable to find an engine|Unable to find a valid cuDNN algorithm"
    r"|miopenStatusAllocFailed|rocblas_status_memory_error|hipErrorOutOfMemory|NVML_SUCCESS.*CUDACachingAllocator"
)


def fault_of(problem: BaseException) -> Finding | None:
    """Return a finding if the device or a lack of memory has caused this exception, and else None."""
    if isinstance(problem, torch.OutOfMemoryError | MemoryError) or _LACK_OF_MEMORY.search(str(problem)):
        return Finding(Code.OUT_OF_MEMORY, first_line(problem))
    if isinstance(problem, torch.AcceleratorError) or _FAULT.search(str(problem)):
        return Finding(Code.DEVICE_ERROR, first_line(problem))
    return None


def waits_at_each_node() -> bool:
    return os.environ.get(BLOCKING_SWITCH) == "1"
