"""Set up the process while graphnet parses and runs graphs, and put it back afterwards."""

import gc
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from graphnet_cli.diagnostics import SampleError
from graphnet_cli.run.faults import fault_of
from graphnet_cli.run.placement import HOST


@contextmanager
def inference_session() -> Iterator[None]:
    """Switch off gradients, the sample's warnings, and the garbage collector, which slows parsing fivefold.

    Tensors that name no device are made on the CPU, whatever default the caller's own program has set.
    A fault of the machine becomes a `SampleError`, wherever it shows.
    """
    was_collecting = gc.isenabled()
    gc.disable()
    # A device's context slows every call. torch 2.9's `get_default_device` raises once a default has been taken back.
    on_the_host = nullcontext() if torch.empty(0).is_cpu else HOST
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"), on_the_host:
            yield
    except (RuntimeError, MemoryError) as problem:
        if fault := fault_of(problem):
            raise SampleError(fault) from problem
        raise
    finally:
        if was_collecting:
            gc.enable()
