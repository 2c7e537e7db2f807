"""The devices that graphs run on."""

import torch

from graphnet_cli.diagnostics import UsageError, first_line
from graphnet_cli.options import device_names

_FIRST_BFLOAT16_CAPABILITY = (8, 0)


def resolve_devices(asked: str, dtypes: tuple[str, ...]) -> dict[str, str]:
    """The devices that `--device` means, each with a description for the report."""
    parts = device_names(asked)
    if parts == ["cpu"] or (parts == ["auto"] and not torch.cuda.is_available()):
        return {"cpu": "cpu"}
    if not torch.cuda.is_available():
        why = "sees no GPU" if torch.backends.cuda.is_built() else "was built without CUDA"
        raise UsageError(f"--device {asked}: torch {torch.__version__} {why}; use --device cpu")
    count = torch.cuda.device_count()
    devices = {}
    for index in range(count) if parts == ["auto"] else (int(part[5:] or 0) for part in parts):
        if index >= count:
            raise UsageError(f"--device {asked}: there is no cuda:{index}; torch sees {count} GPU(s)")
        card, capability = _card(index)
        if "bfloat16" in dtypes and capability < _FIRST_BFLOAT16_CAPABILITY:
            raise UsageError(
                f"cuda:{index} ({card}) has compute capability {capability[0]}.{capability[1]}, and bfloat16 "
                "needs 8.0; use --dtype fp16, or --device cpu"
            )
        devices[f"cuda:{index}"] = f"cuda:{index} ({card})"
    return devices


def _card(index: int) -> tuple[str, tuple[int, int]]:
    try:
        return torch.cuda.get_device_name(index), torch.cuda.get_device_capability(index)
    except RuntimeError as problem:
        raise UsageError(f"cuda:{index} does not start: {first_line(problem)}; use --device cpu") from problem
