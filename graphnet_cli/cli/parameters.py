"""The options that several commands share."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem

from graphnet_cli.diagnostics import Code, UsageError, did_you_mean
from graphnet_cli.options import Options, device_names, half_name, output_name
from graphnet_cli.results import Shard
from graphnet_cli.rules.loader import PRESETS

Command = TypeVar("Command", bound=Callable[..., Any])
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
NEW_FOLDER = click.Path(file_okay=False, path_type=Path)
_LONGEST_WAIT = 2e6  # seconds, which is 23 days: the system's timers count milliseconds in 31 bits


class Parsed(click.ParamType):  # type: ignore[type-arg, unused-ignore]  # generic only in later clicks
    """A value that a function reads, raising `ValueError` or `UsageError` with a message for the user."""

    def __init__(self, name: str, parse: Callable[[str], Any], choices: tuple[str, ...] = ()) -> None:
        self.name, self.parse, self.choices = name, parse, choices

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self.parse(value) if isinstance(value, str) else value
        except (ValueError, UsageError) as problem:
            self.fail(str(problem), param, ctx)

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        matches = [CompletionItem(choice) for choice in self.choices if choice.startswith(incomplete)]
        return matches or ([CompletionItem(incomplete, type="file")] if self.name.startswith("FILE") else [])


def _dim(text: str) -> tuple[str, int]:
    if not (found := re.fullmatch(r"\s*(\w+)\s*=\s*([1-9]\d*)\s*", text)):
        raise ValueError(f"{text!r} is not a symbol and a positive size, such as S0=4")
    return found[1], int(found[2])


def _shard(text: str) -> Shard:
    if not (found := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise ValueError(f"{text!r} is not I/N with I from 1 to N, such as 1/4")
    return Shard(int(found[1]), int(found[2]))


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(f"{text} is not a positive number")
    return float(text)


def _seconds(text: str) -> float:
    return min(positive(text), _LONGEST_WAIT)


def _code(text: str) -> str:
    if text not in list(Code):
        raise ValueError(f"{text!r} is not a code, such as original-crashes{did_you_mean(text, map(str, Code))}")
    return text


def _compiler(text: str) -> str:
    if not text.strip():  # as an unset variable gives it, which must not pass for a run without a compiler
        raise ValueError("give a backend's name, such as inductor, or FILE.py:FUNCTION")
    return text


def _device(text: str) -> str:
    return ",".join(device_names(text))


DTYPE = Parsed("bf16|fp16", half_name, ("bf16", "fp16"))
OUTPUT_DTYPE = Parsed("bf16|fp16|fp32", output_name, ("bf16", "fp16", "fp32"))
SECONDS = Parsed("SECONDS", _seconds)
RULES = Parsed("FILE|PRESET", str, PRESETS)


def _together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


pass_options = _together(
    click.option("--rules", type=RULES, default="default", help=f"A rules file, or one of {', '.join(PRESETS)}."),
    click.option("--no-repair", is_flag=True, help="Report overflow and drift instead of widening nodes to cure them."),
    click.option("--keep-io-types", is_flag=True, help="Inputs and outputs keep their dtypes; only weights change."),
)
check_options = _together(
    click.option(
        "--check",
        type=click.Choice(["run", "static"], case_sensitive=False),
        default="run",
        help="run compares values; static checks dtypes and kernel contracts, with no real tensors.",
    ),
    click.option(
        "--device",
        type=Parsed("DEVICE", _device, ("auto", "cpu", "cuda")),
        default="auto",
        help="auto (CUDA if there is one, else the CPU), cpu, cuda, or a list such as cuda:0,cuda:1.",
    ),
    click.option(
        "--tolerance",
        type=Parsed("X", positive),
        help="Relative L2 error per output.  [default: bf16 0.05, fp16 0.01]",
    ),
    click.option("--seed", type=click.IntRange(0, 2**62), metavar="N", default=0, help="Seed of the rerun's values."),
    click.option("--dim", type=Parsed("S0=4", _dim), multiple=True, help="Rerun with a symbol at this size. Repeats."),
    click.option(
        "--strict", is_flag=True, help="Fail on unverified too, and try the benchmark's values in bf16 as in fp16."
    ),
)
compiler_options = _together(
    click.option(
        "--compiler",
        type=Parsed("NAME|FILE.py:FUNCTION", _compiler, ("inductor",)),
        multiple=True,
        help="Judge this torch.compile backend against the originals; repeats in validate. FILE.py is run as Python.",
    ),
    click.option("--dynamic", is_flag=True, help="Compile once with symbolic sizes, and call at several."),
)
batch_options = _together(
    click.option("--list", "list_file", type=FILE, help="Only these samples: a line names one, or a file of it."),
    click.option("--changed-since", metavar="REF", help="Only the samples that git sees changed since the merge base."),
    click.option(
        "--jobs", type=click.IntRange(1), metavar="N", help="Workers.  [default: from cores, memory and GPUs]"
    ),
    click.option("--timeout", type=SECONDS, default=1800, help="Time limit for one sample."),
    click.option("--shard", type=Parsed("I/N", _shard), help="Only the I-th of N parts, counting from 1."),
    click.option("--ray", metavar="ADDRESS", help="Run the workers on this Ray cluster."),
    click.option("--force", is_flag=True, help="Also redo what an earlier run with this --out has done."),
)
report_options = _together(
    click.option("--json", type=NEW_FILE, help="Write the report as JSON."),
    click.option("--junit", type=NEW_FILE, help="Write the report as JUnit XML."),
    click.option("--markdown", type=NEW_FILE, help="Write the report as Markdown, fit for a job summary."),
    click.option("--html", type=NEW_FILE, help="Write the report as one page to search, with plots. Needs no network."),
    click.option("--baseline", type=FILE, help="An earlier JSON report: fail only on what got worse since."),
    click.option(
        "--fail-on",
        type=Parsed("CODE", _code, tuple(Code)),
        multiple=True,
        help="Fail on this unverified code too. Repeats.",
    ),
)


def options_from(flags: dict[str, Any]) -> Options:
    if flags.get("compiler") and not flags["against"]:
        raise UsageError("--compiler is judged against the float32 originals, so it needs --against")
    if flags.get("dynamic") and not flags["compiler"]:
        raise UsageError("--dynamic says how to compile, so it needs --compiler")
    for flag in ("compiler", "benchmark_list"):
        if flags.get(flag) and flags["check"] == "static":
            raise UsageError(f"--{flag.replace('_', '-')} compares values, and --check static makes none")
    return Options(
        check=flags["check"],
        repair=not flags.get("no_repair"),
        keep_io_types=flags.get("keep_io_types", False),
        tolerance=flags["tolerance"],
        seed=flags["seed"],
        dims=dict(flags["dim"]),
        strict=flags["strict"],
        benchmark=bool(flags.get("benchmark_list")),
        compiler=next(iter(flags.get("compiler", ())), None),
        dynamic=flags.get("dynamic", False),
    )
