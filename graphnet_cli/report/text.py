"""Wording that every format shares. Text from samples is untrusted, and passes through `printable`."""

import glob
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import fmean

from graphnet_cli.results import Report, Result, Verdict

_LONGEST_NAME = 40
_SEVERITY = (Verdict.FAILED, Verdict.ERROR, Verdict.UNVERIFIED)


def printable(text: str) -> str:
    """With control characters spelled out, so that a name cannot move a cursor or start a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shorten_names(text: str) -> str:
    """Dynamo's names for weights run to a hundred letters, and differ at their end."""
    return re.sub(rf"\w{{{_LONGEST_NAME + 1},}}", lambda name: f"{name[0][:7]}...{name[0][-28:]}", text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def figure(error: float | None) -> str:
    return "-" if error is None else f"{error:.2g}"


def share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def headline(result: Result) -> str:
    return printable(f"{result.verdict}[{result.code}]: {result.message}")


def place(result: Result) -> str:
    return printable(f"{result.file or result.sample}{f':{result.line}' if result.line else ''}")


def label(result: Result) -> str:
    return printable(f"{result.sample} ({result.dtype})")


def diagnosis(result: Result) -> str:
    """A failure as a compiler would print it."""
    details = [f"      {printable(detail)}" for detail in (result.source, *result.notes) if detail]
    return "\n".join([headline(result), f"  --> {place(result)}", *details, f"  help: {printable(result.help or '')}"])


TOTALS_HEADER = ("dtype", *Verdict, "low FLOPs", "worst error")


def totals(results: Iterable[Result]) -> list[tuple[str, ...]]:
    by_dtype = defaultdict(list)
    for result in results:
        by_dtype[result.dtype].append(result)
    rows = []
    for dtype, group in sorted(by_dtype.items()):
        counts = Counter(result.verdict for result in group)
        written = [result for result in group if result.verdict.is_written]
        shares = [result.low_flops for result in written if result.low_flops is not None]
        worst = max((result.error for result in written if result.error is not None), default=None)
        numbers = (str(counts[verdict]) for verdict in Verdict)
        rows.append((printable(dtype), *numbers, share(fmean(shares) if shares else None), figure(worst)))
    return rows


def causes(results: Iterable[Result]) -> list[list[Result]]:
    """What did not pass, grouped by cause and operation: the gravest first, then the commonest."""
    groups = defaultdict(list)
    for result in results:
        if result.verdict is not Verdict.PASSED:
            groups[result.verdict, result.code, result.op].append(result)
    return sorted(groups.values(), key=lambda group: (_SEVERITY.index(group[0].verdict), -len(group)))


def evidence(report: Report) -> str:
    kinds = {result.evidence for result in report.samples}
    table = "CUDA's dtype rules were checked from the contract table, not on a GPU."
    if "cuda" in kinds:
        peak = max(result.peak_memory or 0 for result in report.samples)
        return printable(f"Rerun on {', '.join(report.devices)}; peak GPU memory {peak / 2**20:,.0f} MiB.")
    if "cpu" in kinds:
        return f"Rerun on the CPU. {table}"
    return f"Static checks only: nothing was run. {table}"


def overrides(results: Iterable[Result], width: int) -> list[str]:
    """The lines of a rules file that makes the repairs permanent."""
    lines = []
    for result in results:
        if result.repairs:
            lines += [f"  - sample: {_quoted(glob.escape(result.sample))}", f"    dtype: {result.dtype}"]
            lines += ["    precision: float32", "    node: ["]
            names = [_quoted(node) for repair in result.repairs for node in repair.nodes]
            for name in names:
                if len(lines[-1]) + len(name) + 2 > width:
                    lines[-1] = lines[-1].rstrip()
                    lines.append(" " * 6)
                lines[-1] += f"{name}, "
            lines[-1] = lines[-1].removesuffix(", ") + "]"
    return ["overrides:", *lines] if lines else []


def _quoted(text: str) -> str:
    is_plain = text.isidentifier() and text.lower() not in ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())
