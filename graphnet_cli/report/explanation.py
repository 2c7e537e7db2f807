"""`graphnet explain` in a terminal: decisions with their reasons, and a chart of the error."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from graphnet_cli.explanation import Explanation, Step
from graphnet_cli.report import text
from graphnet_cli.report.terminal import COLOURS, plain_table, print_diagnosis, print_repairs, print_wrapped
from graphnet_cli.results import Verdict

_MOST_STEPS = 60
_MOST_NOTABLE = 20
_CHART_HEIGHT = 6
_SHORT = {"bfloat16": "bf16", "float16": "fp16", "float32": "fp32", "float64": "fp64"}


def print_explanation(console: Console, explanation: Explanation, tolerance: float, everything: bool) -> None:
    result, steps = explanation.result, explanation.steps
    casts = text.plural(result.casts or 0, "cast")
    figures = f"error {text.figure(result.error)}, {text.share(result.share_of_flops)} of FLOPs low, {casts} added"
    console.print(Text.assemble((text.label(result), "bold"), ": ", (result.verdict, COLOURS[result.verdict])))
    values = f", on {result.values} values" if result.values else ""
    scale = f" with the weights scaled to {result.scale:g}" if result.scale not in (None, 1) else ""
    print_wrapped(console, "", f"{figures}; evidence: {result.evidence}{values}{scale}")
    for size in explanation.sizes:
        print_wrapped(console, "size: ", text.shorten_names(size))
    console.print()
    if everything or len(steps) <= _MOST_STEPS:
        _print_table(console, steps, result.dtype)
    else:
        _print_summary(console, steps, result.dtype)
    _print_chart(console, [step for step in steps if step.error is not None], tolerance)
    print_repairs(console, result)
    if result.verdict is not Verdict.PASSED:
        console.print()
        print_diagnosis(console, result)
    else:
        for note in result.notes:
            print_wrapped(console, "note: ", note)


def print_step(console: Console, step: Step) -> None:
    print_wrapped(console, "", f"line {step.line}: {step.source}", "cyan", hanging=4)
    details = [("operands", ", ".join(step.operands) or "none"), ("runs in", step.dtype), ("because", step.reason)]
    details += [("cast", cast) for cast in step.casts] + [("constant", literal) for literal in step.literals]
    for name, value in [*details, ("error", text.figure(step.error))]:
        print_wrapped(console, f"  {name + ':':<10}", value)


def _print_table(console: Console, steps: Sequence[Step], target: str) -> None:
    table = plain_table("line", "node", "dtypes", "why", "error", left=4)
    for column in (table.columns[0], table.columns[2], table.columns[4]):
        column.no_wrap = True
    table.columns[1].max_width = max(console.width // 4, 16)
    for step in steps:
        operands = ",".join(dict.fromkeys(_SHORT.get(dtype, dtype) for dtype in step.operands))
        dtypes = Text(f"{operands}{'>' * bool(operands)}{_SHORT.get(step.dtype, step.dtype)}")
        dtypes.stylize("" if step.dtype == target else "yellow")
        why = Text(text.printable(step.reason))
        for change in (*(f"cast {cast}" for cast in step.casts), *step.literals):
            why.append(f"\n{text.printable(text.shorten_names(change))}", "cyan")
        name = Text(text.printable(text.shorten_names(step.node)))
        if not step.node.startswith(step.op) and not step.is_input:
            name.append(f" ({step.op})", "dim")
        table.add_row(str(step.line), name, dtypes, why, "" if step.error is None else text.figure(step.error))
    console.print(table)


def _print_summary(console: Console, steps: Sequence[Step], target: str) -> None:
    groups = defaultdict(list)
    for step in steps:
        groups[step.dtype, re.sub(r"line \d+", "another value", re.sub(r" at line \d+", "", step.reason))].append(step)
    table = plain_table("dtype", "why", "such as", "nodes", left=3)
    for (dtype, reason), members in sorted(groups.items(), key=lambda item: -len(item[1])):
        operations = ", ".join(list(dict.fromkeys(step.op for step in members))[:3])
        table.add_row(_SHORT.get(dtype, dtype), Text(text.printable(reason)), Text(operations), str(len(members)))
    console.print(table)
    if notable := [step for step in steps if step.casts or step.literals]:
        console.print()
        _print_table(console, notable[:_MOST_NOTABLE], target)
    shown = (
        f"{min(len(notable), _MOST_NOTABLE)} of the {len(notable)} with a cast or a new constant are shown. "
        * bool(notable)
    )
    print_wrapped(
        console, "", f"{text.plural(len(steps), 'node')}. {shown}Use --all for all, or --node NAME for one.", "dim"
    )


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
