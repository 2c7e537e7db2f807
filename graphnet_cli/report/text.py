"""Wording that every format shares. Text from samples is untrusted, and passes through `printable`."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from graphnet_cli.diagnostics import Code
from graphnet_cli.results import UNKNOWN_DTYPE, Compilation, Repair, Report, Result, Verdict

_LONGEST_NAME = 40


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot move a cursor or start a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shorten_names(text: str) -> str:
    """Cut the middle out of long names. Dynamo's run to a hundred letters, and differ at their end."""
    return re.sub(rf"\w{{{_LONGEST_NAME + 1},}}", lambda name: f"{name[0][:7]}...{name[0][-28:]}", text)


def cut(text: str, most: int | None) -> str:
    """Cut a text to `most` printed letters, if a limit is given."""
    text = shorten_names(printable(text))
    return text if most is None or len(text) <= most else f"{text[: most - 3]}..."


def without_figures(text: str) -> str:
    return re.sub(r"\d[\d.,]*(e[-+]?\d+)?", "#", text)


def short_dtype(name: str) -> str:
    """Spell a dtype as `--dtype` does."""
    return re.sub(r"^float", "fp", name).replace("bfloat", "bf")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def figure(error: float | None) -> str:
    return "-" if error is None else f"{error:.2g}"


def share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def times(speedup: float | None) -> str:
    return "-" if speedup is None else f"{speedup:.2f}x" if speedup >= 0.1 else f"{speedup:.2g}x"


def compiler_figures(result: Result) -> tuple[str, str]:
    """Return eager's error and the speedup, as two cells of a table."""
    found = result.compiler or Compilation("")
    return figure(found.eager_error), times(found.speedup)


def headline(result: Result) -> str:
    return printable(f"{result.verdict}[{result.code}]: {result.message}")


def place(result: Result) -> str:
    return printable(f"{result.file or result.sample}{f':{result.line}' if result.line else ''}")


def label(result: Result) -> str:
    return printable(f"{result.sample} ({', '.join(filter(None, result.key[1:]))})")


def short_names(compilers: Sequence[str]) -> list[str]:
    """Shorten `dir/tvm_backend.py:run` to `tvm`, or to `tvm:run`, as far as no two compilers then read alike."""
    named = [re.sub(r".*/|(_backend)?\.py(?=:)", "", name) for name in compilers]
    tries = [name.partition(":")[0] for name in named], named, list(compilers)
    return [printable(next(t[at] for t in tries if t.count(t[at]) == 1)) for at in range(len(compilers))]


def matrix(results: Sequence[Result]) -> dict[tuple[str, str], dict[str, Result]]:
    """Arrange rows by their sample and dtype, and then by their compiler."""
    lines: dict[tuple[str, str], dict[str, Result]] = defaultdict(dict)
    known = {result.sample: result.dtype for result in results if result.dtype != UNKNOWN_DTYPE}
    for result in results:
        dtype = known.get(result.sample, result.dtype) if result.dtype == UNKNOWN_DTYPE else result.dtype
        lines[result.sample, dtype][result.compiler_name] = result
    return dict(lines)


def cell(result: Result) -> str:
    """Say in a word how a compiler did: the speedup of a pass, or else the code."""
    if result.verdict is Verdict.PASSED:
        return times(result.compiler.speedup) if result.compiler and result.compiler.speedup else "passed"
    return printable(str(result.code).removeprefix("compiler-"))


class Detail(NamedTuple):
    """A line below a failure's headline. Where it is wrapped, the rest is indented by `hanging`."""

    kind: Literal["place", "source", "note", "help", "rule"]
    prefix: str
    body: str
    hanging: int = 8


def details(result: Result) -> list[Detail]:
    indent = " " * 6
    return [
        Detail("place", "  --> ", place(result)),
        *([Detail("source", indent, printable(result.source), hanging=10)] if result.source else []),
        *(Detail("note", indent, printable(note)) for note in result.notes),
        Detail("help", "  help: ", printable(result.help or "")),
        *(Detail("rule", " " * 8, printable(line)) for line in (result.rule or "").splitlines()),
    ]


def diagnosis(result: Result) -> str:
    """Word a failure as a compiler would: a headline, the place, notes and help."""
    return "\n".join([headline(result), *(line.prefix + line.body for line in details(result))])


def repair(result: Result) -> str:
    """Say in one line what a repair did and cost."""
    nodes = {node for step in result.repairs for node in step.widened}
    figures = [f"{plural(len(nodes), 'node')} widened"]
    if result.share_of_flops is not None:
        figures.append(f"{share(result.share_of_flops)} of FLOPs low")
    if result.casts is not None:
        figures.append(plural(result.casts, "cast"))
    first, *others = dict.fromkeys(step.reason for step in result.repairs)
    more = f" (and {plural(len(others), 'more reason')})" if others else ""
    return printable(f"{', '.join(figures)}: {shorten_names(first)}{more}")


def widened(step: Repair) -> str:
    return f"{len(step.widened):,} kept in float32{f', from line {step.line}' if step.line else ''}"


TOTALS_HEADER = ("dtype", *Verdict, "low FLOPs", "worst error")


def suites(results: Sequence[Result]) -> dict[str, list[Result]]:
    """Group rows by their dtype, and by their compiler too where there are several."""
    compilers = sorted({result.compiler_name for result in results})
    names = dict(zip(compilers, short_names(compilers), strict=True)) if compilers[1:] else {}
    groups = defaultdict(list)
    for result in results:
        groups[printable(f"{names.get(result.compiler_name, '')} {result.dtype}".lstrip())].append(result)
    return dict(sorted(groups.items()))


def totals(results: Sequence[Result]) -> list[tuple[str, ...]]:
    rows = []
    for name, group in suites(results).items():
        counts = Counter(result.verdict for result in group)
        written = [result for result in group if result.verdict.is_written]
        shares = [result.share_of_flops for result in written if result.share_of_flops is not None]
        worst = _worst_error(group)
        numbers = (str(counts[verdict]) for verdict in Verdict)
        rows.append((name, *numbers, share(sum(shares) / len(shares) if shares else None), figure(worst)))
    return rows


def error_of(result: Result) -> float | None:
    """Return a row's error. JSON has no inf, so a row that missed by no finite distance holds None in its place."""
    has_missed = result.code in (Code.OUT_OF_RANGE_WHEN_DRAWN, Code.INACCURATE, Code.COMPILER_INACCURATE)
    return math.inf if result.code == Code.NON_FINITE or (has_missed and result.error is None) else result.error


def _worst_error(results: Iterable[Result]) -> float | None:
    """Leave out unverified rows, because their error may come from random weights."""
    errors = (error_of(result) for result in results if result.verdict in (Verdict.PASSED, Verdict.FAILED))
    return max((error for error in errors if error is not None), default=None)


def evidence(report: Report) -> str:
    kinds = {result.evidence for result in report.samples}
    table = "Dtypes were checked against a table of what CUDA accepts, not on a GPU."
    if "cuda" in kinds:
        peak = max(result.peak_memory or 0 for result in report.samples)
        return printable(
            f"Rerun on {', '.join(report.devices)}{_values(report)}; peak GPU memory {peak / 2**20:,.0f} MiB."
        )
    if "cpu" in kinds:
        return f"Rerun on the CPU{_values(report)}. {table}"
    if any(run.options.get("check") == "run" for run in report.runs):
        return "No sample got as far as a rerun."
    return f"Static checks only: nothing was run. {table}"


def _values(report: Report) -> str:
    kinds = " and ".join(sorted({printable(result.values) for result in report.samples if result.values}))
    scales = [result.scale for result in report.samples if result.scale is not None and result.scale < 1]
    scaled = f" ({len(scales):,} with the weights scaled down, to {min(scales):g} at the least)" if scales else ""
    return f", on {kinds} values{scaled}" if kinds else ""
