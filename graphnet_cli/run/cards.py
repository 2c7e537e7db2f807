"""Find the cards that `--device` means, and start them."""

import re
import warnings
from collections.abc import Callable

import torch

from graphnet_cli.diagnostics import UsageError, first_line
from graphnet_cli.options import device_names

FIRST_CAPABILITY = {torch.float16: (5, 3), torch.bfloat16: (8, 0)}  # with arithmetic in the dtype
_ARCHITECTURE = re.compile(r"(?:sm|compute)_(\d+)(\d)")  # as torch lists them: sm_90a is 9.0. ROCm's do not match


def resolve_devices(
    asked: str, dtypes: tuple[str, ...], most: int | None = None, leave_out: Callable[[str], None] | None = None
) -> dict[str, str]:
    """Return the devices that `--device` means, each with a description. This process then holds each card.

    A card that was asked for by name must work. `auto` tells `leave_out` why one does not, and goes on to the next.
    """
    parts = device_names(asked)
    if parts == ["cpu"] or (parts == ["auto"] and not torch.cuda.is_available()):
        return {"cpu": "cpu"}
    if not torch.cuda.is_available():
        why = "sees no GPU" if torch.backends.cuda.is_built() else "was built without CUDA"
        raise UsageError(f"--device {asked}: torch {torch.__version__} {why}; use --device cpu")
    count = torch.cuda.device_count()
    indices = range(count) if parts == ["auto"] else [int(part[5:] or 0) for part in parts]
    if max(indices) >= count:
        raise UsageError(f"--device {asked}: there is no cuda:{max(indices)}; torch sees {count} GPU(s)")
    devices, refusals = dict[str, str](), list[UsageError]()
    for index in indices:
        if len(devices) == most:
            break
        try:
            devices[f"cuda:{index}"] = _start(index, dtypes)
        except UsageError as refusal:
            refusals.append(refusal)
    if refusals and (parts != ["auto"] or not devices):
        raise refusals[0]
    for reason in refusals:
        if leave_out:
            leave_out(str(reason))
    return devices


def _start(index: int, dtypes: tuple[str, ...]) -> str:
    """Run a kernel on the card, and return its description. A card that can run nothing still gives its name."""
    card = f"cuda:{index}"
    try:
        with warnings.catch_warnings(action="ignore"):  # torch warns of an old card at length, in every process
            card += f" ({torch.cuda.get_device_name(index)})"
            _require_capability(card, torch.cuda.get_device_capability(index), dtypes)
            launch_a_kernel(index)
    except RuntimeError as problem:
        raise UsageError(f"{card} {_why_not_started(first_line(problem))}") from problem
    return card


def launch_a_kernel(index: int) -> None:
    torch.ones(1, device=f"cuda:{index}").item()


def _require_capability(card: str, capability: tuple[int, int], dtypes: tuple[str, ...]) -> None:
    has = f"{card} has compute capability {capability[0]}.{capability[1]}"
    built_for = filter(None, map(_ARCHITECTURE.match, torch.cuda.get_arch_list()))
    oldest = min(((int(found[1]), int(found[2])) for found in built_for), default=capability)
    if capability < oldest:
        raise UsageError(
            f"{has}, and torch {torch.__version__} has no kernels below {oldest[0]}.{oldest[1]}; "
            "install a build of torch for this card, or use --device cpu"
        )
    if "bfloat16" in dtypes and capability < FIRST_CAPABILITY[torch.bfloat16]:
        raise UsageError(f"{has}, and bfloat16 needs 8.0; use --dtype fp16, or --device cpu")


def _why_not_started(error: str) -> str:
    if "busy or unavailable" in error:
        return (
            "admits no further process, as in exclusive-process mode; "
            "end the one that `nvidia-smi` shows on it, or use another --device"
        )
    if "no kernel image" in error or "invalid device function" in error:
        return f"has no kernels in torch {torch.__version__}; install a build of torch for it, or use --device cpu"
    return f"does not start: {error}; use --device cpu"
