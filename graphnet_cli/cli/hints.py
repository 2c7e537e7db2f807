"""Commands that one command suggests, with the flags that decide a result carried over."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console

from graphnet_cli.diagnostics import Code
from graphnet_cli.options import HALF_NAMES
from graphnet_cli.report import text
from graphnet_cli.report.causes import causes
from graphnet_cli.report.terminal import print_commands
from graphnet_cli.results import Result, Verdict
from graphnet_cli.sample.discovery import Entry, original_of
from graphnet_cli.sample.large_files import checksum_of

_DEFAULTS = {"rules": "default", "check": "run", "device": "auto", "tolerance": None, "seed": 0, "compiler": None}


def with_commands(
    results: Sequence[Result], entries: Sequence[Entry], flags: dict[str, Any], converts: bool
) -> list[Result]:
    """Give each row the commands that look into it. A pass needs none, and an `error` has no graph to look into."""
    by_name = {entry.name: entry for entry in entries}
    return [
        replace(row, commands=_commands(row, by_name[row.sample], flags, converts))
        if row.verdict in (Verdict.FAILED, Verdict.UNVERIFIED) and row.code != Code.SIZE_FIXED
        else row
        for row in results
    ]


def print_next_steps(console: Console, results: Sequence[Result]) -> None:
    """Print the commands for the first cause in the report, unless that stands there with its command already."""
    if (cause := next((cause for cause in causes(results) if cause.first.commands), None)) and not cause.command:
        print_commands(console, f"To find the cause in {text.label(cause.first)}", cause.first.commands)


def _commands(row: Result, entry: Entry, flags: dict[str, Any], converts: bool) -> tuple[str, ...]:
    dtype, against = row.dtype if converts else None, flags.get("against") and original_of(entry, flags["against"])
    repair = ["--no-repair"] if flags.get("no_repair") else []
    if flags.get("benchmark_list") and row.benchmark == "non-finite":
        flags = flags | {"strict": True}  # these commands have no --benchmark-list, but try its values under --strict
    is_compiled = row.compiler or row.code == Code.NOT_COMPARED  # any other row fails before it is compiled
    flags = flags | ({"compiler": row.asked_compiler} if is_compiled else {"compiler": None, "dynamic": False})
    explain = [_command("explain", entry.path, dtype, None, flags, *repair)] if dtype in HALF_NAMES else []
    reduce = _command("reduce", entry.path, dtype, against, flags)
    # Each command gets a folder of its own, so that a second reproducer does not replace the first.
    name = re.sub(r"\W+", "-", f"{Path(row.sample).name[-40:]} {text.short_dtype(row.dtype)}", flags=re.ASCII).strip(
        "-"
    )
    return (*explain, f"{reduce} --out reduced/{name}-{checksum_of(ascii(reduce).encode())[:6]}")


def failing_command(sample: Path, dtype: str | None, against: Path | None, flags: dict[str, Any]) -> str:
    """Return the command whose failure `reduce` keeps."""
    if dtype:
        return _command("convert", sample, dtype, None, flags, "--no-repair")
    return _command("validate", sample, None, against, flags)


def _command(name: str, sample: Path, dtype: str | None, against: Path | None, flags: dict[str, Any], *end: str) -> str:
    words = ["graphnet", name, f"./{sample}" if str(sample).startswith("-") else str(sample)]
    words += ["--dtype", text.short_dtype(dtype)] if dtype else []
    words += ["--against", str(against)] if against else []
    for flag, default in _DEFAULTS.items():
        words += [f"--{flag}", str(flags[flag])] if flags.get(flag, default) != default else []
    words += [f"--{flag.replace('_', '-')}" for flag in ("keep_io_types", "strict", "dynamic") if flags.get(flag)]
    words += [word for symbol, size in flags["dim"] for word in ("--dim", f"{symbol}={size}")]
    return shlex.join([*words, *end])
