"""`graphnet explain` in a terminal: the highlights, a chart of the error, and the decisions with their reasons."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from rich.console import Console
from rich.text import Text

from graphnet_cli.explanation import Explanation, Step
from graphnet_cli.report import text
from graphnet_cli.report.highlights import (
    folded,
    print_overflow,
    print_peaks,
    print_shares,
    print_timing,
    print_title,
    room_of,
    times,
)
from graphnet_cli.report.screen import MOST_COLUMNS, MOST_LINES, Section, fitted
from graphnet_cli.report.terminal import COLOURS, ending, plain_table, print_diagnosis, print_repairs, print_wrapped
from graphnet_cli.results import Result, Verdict

_MOST_LISTED = 30  # a graph with more nodes is summed up
_MOST_NAMED = 6  # of the nodes of a repair
_CHART_HEIGHT = 6
_ORDER = ("verdict", "overflow", "shares", "peaks", "time", "chart", "sizes", "dtypes", "repairs", "hint", "finding")


def print_explanation(console: Console, explanation: Explanation, tolerance: float) -> None:
    """Print an explanation on one screen, however large the graph and however long its names."""
    console.width = min(console.width, MOST_COLUMNS)
    result, steps, dtype = explanation.result, explanation.steps, explanation.result.dtype
    hint = f"{text.plural(len(steps), 'node')}. --all leaves nothing out, and --node NAME shows one."
    listing = [partial(_print_table, console, [[step] for step in steps], dtype)] if len(steps) <= _MOST_LISTED else []
    summaries = [partial(_print_summary, console, steps, dtype, *most) for most in ((12, 8), (8, 4), (6, 0), (3, 0))]
    by_importance: dict[str, list[Section]] = {
        "verdict": [partial(_print_verdict, console, result)],
        "hint": [partial(print_title, console, hint, "dim")],
        "finding": [partial(_print_finding, console, form) for form in _shorter_forms(result, console.width)],
        "time": [partial(print_timing, console, explanation.timing, dtype)],
        "overflow": [partial(print_overflow, console, explanation.overflow, lines) for lines in (3, 1)],
        "shares": [partial(print_shares, console, steps, most) for most in (5, 3, 1)],
        "repairs": [partial(_print_repairs, console, explanation, most) for most in (4, 2, 1)],
        "peaks": [partial(print_peaks, console, steps, dtype, most) for most in (4, 2)],
        "dtypes": [*listing, *summaries[2:]],
        "sizes": [partial(_print_sizes, console, explanation.sizes)],
        "chart": [partial(_print_chart, console, steps, tolerance)],
    }
    chosen = fitted(console, by_importance, MOST_LINES)
    # What room is left goes to a fuller account of the dtypes.
    room = MOST_LINES - sum(len(lines) for name, lines in chosen.items() if name != "dtypes")
    chosen |= fitted(console, {"dtypes": [*listing, *summaries]}, room)
    for line in (line for name in _ORDER for line in chosen[name]):
        console.print(line, soft_wrap=True)


def print_everything(console: Console, explanation: Explanation, tolerance: float) -> None:
    result, steps = explanation.result, explanation.steps
    _print_verdict(console, result)
    print_overflow(console, explanation.overflow, None)
    print_shares(console, steps, None)
    print_peaks(console, steps, result.dtype, None)
    print_timing(console, explanation.timing, result.dtype)
    _print_chart(console, steps, tolerance)
    _print_sizes(console, explanation.sizes)
    _print_table(console, [[step] for step in steps], result.dtype)
    print_repairs(console, result)
    _print_finding(console, result)


def print_step(console: Console, step: Step, target: str) -> None:
    print_wrapped(console, "", f"line {step.line}: {step.source}", "cyan", hanging=4)
    details = [("operands", ", ".join(step.operands) or "none"), ("runs in", step.dtype), ("because", step.reason)]
    details += [("cast", cast) for cast in step.casts] + [("constant", literal) for literal in step.literals]
    details += [("module", step.module)] if step.module else []
    details += [("error", text.figure(step.error))]
    details += [("share", f"{text.share(step.share)} of the outputs' error")] if step.share else []
    if step.peak and not step.peak.is_bound:
        details += [("peak", f"{step.peak.figure}; room in {target}: {room_of(step.peak)}")]
    for name, value in details:
        print_wrapped(console, f"  {name + ':':<10}", value)


def _print_verdict(console: Console, result: Result) -> None:
    label = ending(text.label(result), console.width - len(f": {result.verdict}"))
    console.print(Text.assemble((label, "bold"), ": ", (result.verdict, COLOURS[result.verdict])))
    casts = text.plural(result.casts or 0, "cast")
    figures = f"error {text.figure(result.error)}, {text.share(result.share_of_flops)} of FLOPs low, {casts} added"
    values = f", on {result.values} values" if result.values else ""
    scale = f" with the weights scaled to {result.scale:g}" if result.scale not in (None, 1) else ""
    print_wrapped(console, "", f"{figures}; evidence: {result.evidence}{values}{scale}")


def _print_finding(console: Console, result: Result) -> None:
    if result.verdict is not Verdict.PASSED:
        console.print()
        print_diagnosis(console, result)
    else:
        for note in result.notes:
            print_wrapped(console, "note: ", text.shorten_names(note))


def _shorter_forms(result: Result, width: int) -> Iterator[Result]:
    """Yield ever shorter forms of a finding. The last has few lines, so that the blamed line is always shown."""
    place = ending(text.printable(result.file or result.sample), width - len(f"  --> :{result.line}"))
    for most_notes, lines in ((8, 3), (2, 1)):
        yield replace(
            result,
            file=place,
            message=text.cut(result.message or "", 3 * width),
            source=result.source and text.cut(result.source, lines * width),
            notes=tuple(text.cut(note, lines * width) for note in result.notes[:most_notes]),
        )
    help_ = "--all shows the cure"
    yield replace(
        result, file=place, message=text.cut(result.message or "", width), source=None, notes=(), help=help_, rule=None
    )


def _print_repairs(console: Console, explanation: Explanation, most: int) -> None:
    """Print the repairs. One may widen hundreds of weights, which are then counted by their function."""
    repairs, ops = explanation.result.repairs, {step.node: step.op for step in explanation.steps}
    if repairs:
        console.print()
    for repair in repairs[:most]:
        print_wrapped(console, "repaired: ", text.cut(repair.reason, 2 * console.width), "cyan")
        counted = [f"{op} ({count:,})" for op, count in Counter(map(ops.get, repair.widened)).most_common()]
        names = counted if len(repair.widened) > _MOST_NAMED else list(repair.widened)
        listed = ", ".join(names[:_MOST_NAMED]) + ", ..." * (len(names) > _MOST_NAMED)
        if names:
            print_wrapped(console, f"  {text.widened(repair)}: ", text.shorten_names(listed), hanging=4)
    if repairs[most:]:
        print_wrapped(console, "", f"and {text.plural(len(repairs) - most, 'more repair')}", "dim")


def _print_sizes(console: Console, sizes: Sequence[str]) -> None:
    if sizes:
        console.print()
    for size in sizes:
        print_wrapped(console, "size: ", text.shorten_names(size))


def _print_table(console: Console, groups: Sequence[list[Step]], target: str) -> None:
    """Print a table with a row for the first step of each group."""
    table = plain_table("line", "node", "dtypes", "why", "error", left=4)
    for column in (table.columns[0], table.columns[2], table.columns[4]):
        column.no_wrap = True
    table.columns[1].max_width = max(console.width // 4, 16)
    for step, *repeats in groups:
        operands = ",".join(dict.fromkeys(text.short_dtype(dtype) for dtype in step.operands))
        dtypes = Text(f"{operands}{'>' * bool(operands)}{text.short_dtype(step.dtype)}")
        dtypes.stylize("" if step.dtype == target else "yellow")
        why = Text(text.printable(step.reason))
        for change in (*(f"cast {cast}" for cast in step.casts), *step.literals):
            why.append(f"\n{text.printable(text.shorten_names(change))}", "cyan")
        name = Text(text.printable(text.shorten_names(step.node)))
        if not step.node.startswith(step.op) and not step.is_input:
            name.append(f" ({step.op})", "dim")
        name.append(times([step, *repeats]), "dim")
        table.add_row(str(step.line), name, dtypes, why, "" if step.error is None else text.figure(step.error))
    console.print()
    console.print(table)


def _print_summary(console: Console, steps: Sequence[Step], target: str, most_reasons: int, most_casts: int) -> None:
    groups = defaultdict(list)
    for step in steps:
        groups[_decision(step)].append(step)
    table = plain_table("dtype", "why", "such as", "nodes", left=3)
    for (dtype, reason), members in sorted(groups.items(), key=lambda item: -len(item[1]))[:most_reasons]:
        operations = ", ".join(list(dict.fromkeys(step.op for step in members))[:2])
        table.add_row(text.short_dtype(dtype), Text(text.printable(reason)), Text(operations), str(len(members)))
    if rest := sorted(map(len, groups.values()), reverse=True)[most_reasons:]:
        table.add_row("", text.plural(len(rest), "other reason"), "", str(sum(rest)), style="dim")
    console.print()
    console.print(table)
    notable = [step for step in steps if step.casts or step.literals]
    layers = folded(notable, lambda step: (_decision(step), step.operands, len(step.casts), step.literals))
    if shown := layers[:most_casts]:
        _print_table(console, shown, target)
        if more := len(notable) - sum(map(len, shown)):
            print_wrapped(console, "", f"and {more:,} more with a cast or a new constant", "dim")


def _decision(step: Step) -> tuple[str, str]:
    """Return a step's dtype and its reason without line numbers, so that it reads the same in each layer."""
    return step.dtype, re.sub(r"line \d+", "another value", re.sub(r" at line \d+", "", step.reason))


def _print_chart(console: Console, steps: Sequence[Step], tolerance: float) -> None:
    """Chart the error. Each column is a stretch of the graph at its worst, and each row a power of ten."""
    if not (steps := [step for step in steps if step.error is not None]):
        return
    columns = min(len(steps), max(console.width - 10, 10))
    stretches = [steps[at * len(steps) // columns : (at + 1) * len(steps) // columns] for at in range(columns)]
    errors = [max(step.error or 0.0 for step in stretch) for stretch in stretches]
    errors = [error for error in errors for _ in range(max(min(3, (console.width - 10) // columns), 1))]
    blocks = " ......:#" if console.options.ascii_only else " ▁▂▃▄▅▆▇█"
    console.print()
    console.print(Text(f"Relative error along the graph (red: above {tolerance:g})", "bold"))
    for power in range(0, -_CHART_HEIGHT, -1):
        row = Text(f"{10.0**power:>6g} |", "dim")
        for error in errors:
            height = math.log10(min(error, 1.0)) - power + 1 if error else 0.0
            row.append(
                blocks[round(8 * min(max(height, 0), 1))], "not dim red" if error > tolerance else "not dim green"
            )
        row.rstrip()
        console.print(row)
    first, last = f"line {steps[0].line}", f"line {steps[-1].line}"
    console.print(Text(" " * 8 + first + last.rjust(max(len(errors) - len(first), len(last) + 1)), "dim"))
