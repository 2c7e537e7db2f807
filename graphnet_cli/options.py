"""The options that decide a sample's result."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from graphnet_cli.diagnostics import UsageError
from graphnet_cli.thresholds import DEFAULT_TOLERANCE

HALF_NAMES = tuple(DEFAULT_TOLERANCE)
OUTPUT_NAMES = (*HALF_NAMES, "float32")  # the folders below --out
_SHORT_NAMES = {"bf16": "bfloat16", "fp16": "float16", "f16": "float16", "half": "float16", "fp32": "float32"}


def dtype_name(spelling: object) -> str:
    """Return torch's name for a dtype: `bfloat16` for `BF16`, `torch.bfloat16` and the like."""
    name = str(spelling).strip().lower().removeprefix("torch.")
    return _SHORT_NAMES.get(name, name)


def half_name(spelling: object) -> str:
    name = dtype_name(spelling)
    if name not in HALF_NAMES:
        raise UsageError(f"{str(spelling)!r} is not a half dtype; use bf16 or fp16")
    return name


def output_name(spelling: object) -> str:
    """Return the name of a half dtype, or `float32`, which stands for the original as it is."""
    name = dtype_name(spelling)
    if name not in OUTPUT_NAMES:
        raise UsageError(f"{str(spelling)!r} is not a half dtype; use bf16 or fp16, or fp32 to copy the original")
    return name


def device_names(spelling: str) -> list[str]:
    """Split `--device` into `["auto"]`, `["cpu"]` or CUDA devices. Whether this machine has them is not checked."""
    names = spelling.lower().replace(" ", "").split(",")
    if names not in (["auto"], ["cpu"]) and not all(re.fullmatch(r"cuda(:\d+)?", name) for name in names):
        raise UsageError(f"{spelling!r} is not auto, cpu, cuda, or a list such as cuda:0,cuda:1")
    return names


@dataclass(frozen=True)
class Options:
    check: Literal["run", "static"] = "run"
    repair: bool = True
    keep_io_types: bool = False
    tolerance: float | None = None
    seed: int = 0
    dims: Mapping[str, int] = field(default_factory=dict)
    strict: bool = False
    benchmark: bool = False  # compare both sides on the values of GraphNet's benchmark, in every dtype
    compiler: str | None = None  # a `torch.compile` backend to judge: its name, or FILE.py:FUNCTION
    dynamic: bool = False  # compile with symbolic sizes

    def tolerance_for(self, dtype: str) -> float:
        if self.tolerance is not None:
            return self.tolerance
        return DEFAULT_TOLERANCE.get(dtype, min(DEFAULT_TOLERANCE.values()))
