"""`graphnet explain` in a terminal: the highlights, a chart of the error, and the decisions with their reasons."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from graphnet_cli.explanation import Explanation, Step
from graphnet_cli.report import text
from graphnet_cli.report.highlights import folded, print_highlights, room_of, times
from graphnet_cli.report.terminal import COLOURS, plain_table, print_diagnosis, print_repairs, print_wrapped
from graphnet_cli.results import Verdict

_MOST_STEPS = 60
_MOST_NOTABLE = 20
_CHART_HEIGHT = 6


def print_explanation(console: Console, explanation: Explanation, tolerance: float, everything: bool) -> None:
    result, steps = explanation.result, explanation.steps
    casts = text.plural(result.casts or 0, "cast")
    figures = f"error {text.figure(result.error)}, {text.share(result.share_of_flops)} of FLOPs low, {casts} added"
    console.print(Text.assemble((text.label(result), "bold"), ": ", (result.verdict, COLOURS[result.verdict])))
    values = f", on {result.values} values" if result.values else ""
    scale = f" with the weights scaled to {result.scale:g}" if result.scale not in (None, 1) else ""
    print_wrapped(console, "", f"{figures}; evidence: {result.evidence}{values}{scale}")
    print_highlights(console, explanation)
    _print_chart(console, [step for step in steps if step.error is not None], tolerance)
    console.print()
    for size in explanation.sizes:
        print_wrapped(console, "size: ", text.shorten_names(size))
    if everything or len(steps) <= _MOST_STEPS:
        _print_table(console, [[step] for step in steps], result.dtype)
    else:
        _print_summary(console, steps, result.dtype)
    print_repairs(console, result)
    if result.verdict is not Verdict.PASSED:
        console.print()
        print_diagnosis(console, result)
    else:
        for note in result.notes:
            print_wrapped(console, "note: ", note)


def print_step(console: Console, step: Step, target: str) -> None:
    print_wrapped(console, "", f"line {step.line}: {step.source}", "cyan", hanging=4)
    details = [("operands", ", ".join(step.operands) or "none"), ("runs in", step.dtype), ("because", step.reason)]
    details += [("cast", cast) for cast in step.casts] + [("constant", literal) for literal in step.literals]
    details += [("module", step.module)] if step.module else []
    details += [("error", text.figure(step.error))]
    details += [("share", f"{text.share(step.share)} of the outputs' error")] if step.share else []
    if step.peak and not step.peak.is_bound:
        details += [("peak", f"{step.peak.size:.3g}; room in {target}: {room_of(step.peak)}")]
    for name, value in details:
        print_wrapped(console, f"  {name + ':':<10}", value)


def _print_table(console: Console, groups: Sequence[list[Step]], target: str) -> None:
    """Each row shows the first step of a group."""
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
    console.print(table)


def _print_summary(console: Console, steps: Sequence[Step], target: str) -> None:
    groups = defaultdict(list)
    for step in steps:
        groups[_decision(step)].append(step)
    table = plain_table("dtype", "why", "such as", "nodes", left=3)
    for (dtype, reason), members in sorted(groups.items(), key=lambda item: -len(item[1])):
        operations = ", ".join(list(dict.fromkeys(step.op for step in members))[:3])
        table.add_row(text.short_dtype(dtype), Text(text.printable(reason)), Text(operations), str(len(members)))
    console.print(table)
    notable = [step for step in steps if step.casts or step.literals]
    layers = folded(notable, lambda step: (_decision(step), step.operands, len(step.casts), step.literals))
    if layers:
        console.print()
        _print_table(console, layers[:_MOST_NOTABLE], target)
    count = sum(map(len, layers[:_MOST_NOTABLE]))
    shown = f"{count} of the {len(notable)} with a cast or a new constant are shown. " * bool(notable)
    hint = f"{text.plural(len(steps), 'node')}. {shown}Use --all for all, or --node NAME for one."
    print_wrapped(console, "", hint, "dim")


def _decision(step: Step) -> tuple[str, str]:
    """Without the lines that its reason names, so that it is the same in each layer."""
    return step.dtype, re.sub(r"line \d+", "another value", re.sub(r" at line \d+", "", step.reason))


def _print_chart(console: Console, steps: Sequence[Step], tolerance: float) -> None:
    """Columns are stretches of the graph, at their worst error; rows are powers of ten."""
    if not steps:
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
