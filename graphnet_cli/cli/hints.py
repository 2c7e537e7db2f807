"""Commands that one command suggests, with the flags that decide a result carried over."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from graphnet_cli.diagnostics import Code
from graphnet_cli.options import HALF_NAMES
from graphnet_cli.report import text
from graphnet_cli.report.terminal import print_commands
from graphnet_cli.results import Result, Verdict
from graphnet_cli.sample.discovery import Entry, original_of

_DEFAULTS = {"rules": "default", "check": "run", "device": "auto", "tolerance": None, "seed": 0, "compiler": None}


def print_next_steps(
    console: Console, results: Sequence[Result], entries: Sequence[Entry], flags: dict[str, Any], converts: bool
) -> None:
    """For the failure that a report shows first. An `error` has no graph to look into."""
    firsts = (group[0] for group in text.causes(results))
    if row := next((row for row in firsts if row.verdict is not Verdict.ERROR and row.code != Code.SIZE_FIXED), None):
        entry = next(entry for entry in entries if entry.name == row.sample)
        dtype, against = row.dtype if converts else None, flags.get("against") and original_of(entry, flags["against"])
        repair = ["--no-repair"] * bool(flags.get("no_repair"))
        # Those two commands have no --benchmark-list, but try the benchmark's values in bfloat16 under --strict.
        flags = flags | {"strict": True} if flags.get("benchmark_list") and row.benchmark == "non-finite" else flags
        flags = flags if row.compiler or row.code == Code.NOT_COMPARED else flags | {"compiler": None}  # it is eager's
        commands = [_command("explain", entry.path, dtype, None, flags, *repair)] if dtype in HALF_NAMES else []
        commands.append(_command("reduce", entry.path, dtype, against, flags, "--out", "reduced"))
        print_commands(console, f"To find the cause in {text.label(row)}", commands)


def failing_command(sample: Path, dtype: str | None, against: Path | None, flags: dict[str, Any]) -> str:
    """The one whose failure `reduce` keeps."""
    if dtype:
        return _command("convert", sample, dtype, None, flags, "--no-repair")
    return _command("validate", sample, None, against, flags)


def _command(name: str, sample: Path, dtype: str | None, against: Path | None, flags: dict[str, Any], *end: str) -> str:
    words = ["graphnet", name, f"./{sample}" if str(sample).startswith("-") else str(sample)]
    words += ["--dtype", text.short_dtype(dtype)] if dtype else []
    words += ["--against", str(against)] if against else []
    for flag, default in _DEFAULTS.items():
        words += [f"--{flag}", str(flags[flag])] if flags.get(flag, default) != default else []
    words += [f"--{flag.replace('_', '-')}" for flag in ("keep_io_types", "strict") if flags.get(flag)]
    words += [word for symbol, size in flags["dim"] for word in ("--dim", f"{symbol}={size}")]
    return shlex.join([*words, *end])
