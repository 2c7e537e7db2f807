"""What the other folders ask of a device. A `torch.device` is a CPU or one CUDA card; only `run/` tells which."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch

from graphnet_cli.diagnostics import UsageError
from graphnet_cli.run.cards import FIRST_CAPABILITY
from graphnet_cli.run.placement import HOST
from graphnet_cli.run.tf32 import exact_cuda_kernels

# As Linux names the extensions that multiply in the dtype. F16C only converts.
_CPU_FLAGS = {
    torch.bfloat16: {"avx512_bf16", "amx_bf16", "bf16"},
    torch.float16: {"avx512_fp16", "amx_fp16", "asimdhp"},
}
CPU_DESCRIPTION = Path("/proc/cpuinfo")


def device_of(values: Iterable[Any]) -> torch.device:
    """Return the one device that these tensors compute on. Some may stay on the CPU beside a card, as an eps does."""
    devices = sorted({value.device for value in values if isinstance(value, torch.Tensor)} - {HOST}, key=str)
    if any(device.type == "meta" for device in devices):
        raise UsageError("it has tensors on the meta device, as an offloaded model does; load it whole onto one device")
    if len(devices) > 1 or any(device.type != "cuda" for device in devices):
        raise UsageError(f"it has tensors on {' and '.join(map(str, devices))}; move it to the CPU or to one CUDA card")
    return devices[0] if devices else HOST


def now(device: torch.device) -> float:
    """Return the time in seconds, once the device has finished its work: a GPU's call returns before that."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    threads = torch.get_num_threads()
    return f"the CPU ({threads} thread{'s' * (threads > 1)})"


def has_arithmetic(device: torch.device, dtype: torch.dtype) -> bool:
    """True if the device multiplies in this half type, rather than converting each number first."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= FIRST_CAPABILITY[dtype]
    return CPU_DESCRIPTION.exists() and not _CPU_FLAGS[dtype].isdisjoint(CPU_DESCRIPTION.read_text().split())


def forked_rng(device: torch.device) -> AbstractContextManager[None]:
    """Put the random generators of the CPU and of this device back afterwards."""
    forked: AbstractContextManager[None] = torch.random.fork_rng([device] if device.type == "cuda" else [])
    return forked


def exact_arithmetic(device: torch.device) -> AbstractContextManager[None]:
    """Make float32 kernels keep all their digits, as a reference needs."""
    return exact_cuda_kernels() if device.type == "cuda" else nullcontext()


def settle_on(device_name: str, sharers: int) -> None:
    """Keep to this card, and to an equal share of its memory, so that a large sample cannot starve a neighbour's."""
    if (device := torch.device(device_name)).type == "cuda":
        torch.cuda.set_device(device)  # or a call that names no card would start cuda:0, which is another worker's
        if sharers > 1:
            torch.cuda.set_per_process_memory_fraction(1 / sharers, device)


@contextmanager
def measured_memory(device: torch.device) -> Iterator[Callable[[], int | None]]:
    """Work on this card, and then free its cache. Yields a function for the peak bytes so far, None on a CPU."""
    if device.type != "cuda":
        yield lambda: None
        return
    with torch.cuda.device(device):
        torch.cuda.reset_peak_memory_stats()
        yield torch.cuda.max_memory_allocated
        torch.cuda.empty_cache()
