"""What `graphnet explain` leads with: the first overflow, where the error arises, the largest values, and the time."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from graphnet_cli.explanation import Overflow, Peak, Step, Timing
from graphnet_cli.report import text
from graphnet_cli.report.terminal import plain_table, print_wrapped

_LEAST_SHARE = 0.01
_AMPLE_ROOM = 50  # values with more are not worth a table


def print_timing(console: Console, timing: Timing | str | None, dtype: str) -> None:
    if isinstance(timing, str):
        print_title(console, f"Not timed: {timing}")
    elif timing:
        print_title(console, f"Time on {timing.device}, call by call")
        times = f"original {timing.original * 1e3:,.2f} ms, {dtype} {timing.converted * 1e3:,.2f} ms"
        print_wrapped(console, "  ", f"{times}: {timing.converted / timing.original:.2f} times as long")
        if timing.calls < timing.all_calls:
            part = f"the first {timing.calls:,} of {text.plural(timing.all_calls, 'call')}"
            print_wrapped(console, "  note: ", f"only {part} are timed, since all would take too long")
        if not timing.has_half_arithmetic:
            lack = f"this device has no {dtype} arithmetic, so the time says nothing of one that has"
            print_wrapped(console, "  note: ", lack, "yellow")


def folded(steps: Iterable[Step], alike: Callable[[Step], Hashable] = lambda step: None) -> list[list[Step]]:
    """Group the steps that repeat one layer, in the order given."""
    groups = defaultdict(list)
    for step in steps:
        groups[step.layer, alike(step)].append(step)
    return list(groups.values())


def times(group: Sequence[Step]) -> str:
    return f" and {len(group) - 1} like it" if group[1:] else ""


def room_of(peak: Peak) -> str:
    room = f"{'>' * peak.is_bound}{float(f'{peak.room:.2g}'):g}x" if peak.room >= 1 else "none"
    return room if peak.is_rounded else f"{room}, wide"


def print_overflow(console: Console, overflow: Overflow | None, lines_of_source: int | None) -> None:
    if not overflow:
        return
    finding = overflow.finding
    place = f" at line {finding.location.line}" if finding.location else ""
    title = f"First overflow{', which repair has cured' * overflow.is_repaired}: {overflow.node}{place}"
    print_title(console, text.shorten_names(title), "bold" if overflow.is_repaired else "bold red")
    print_wrapped(
        console,
        "  ",
        text.cut(finding.source or "", lines_of_source and lines_of_source * console.width),
        "cyan",
        hanging=6,
    )
    for note in finding.notes or (finding.message,):
        print_wrapped(console, "  ", text.shorten_names(note), hanging=4)


def print_shares(console: Console, steps: Sequence[Step], most: int | None) -> None:
    groups = folded(sorted((step for step in steps if step.share), key=lambda step: -step.share))
    ranked = sorted(((sum(step.share for step in group), group) for group in groups), key=lambda item: -item[0])
    shown = [(share, group) for at, (share, group) in enumerate(ranked[:most]) if share >= _LEAST_SHARE or not at]
    if shown:
        print_title(console, "Where the outputs' error arises (estimated)")
        rows = [(group, f"{share:.0%}", text.figure(group[0].error)) for share, group in shown]
        console.print(_table(rows, "share", "error"))


def print_peaks(console: Console, steps: Sequence[Step], dtype: str, most: int | None) -> None:
    peaks = {step: step.peak for step in steps if step.peak}
    largest = sorted(peaks, key=lambda step: peaks[step].room)
    if tight := folded((step for step in largest if peaks[step].room < _AMPLE_ROOM), lambda step: step.dtype):
        print_title(console, f"The largest values, and their room in {dtype}")
        rows = [(group, _size(peaks[group[0]]), room_of(peaks[group[0]])) for group in tight[:most]]
        console.print(_table(rows, "peak", "room"))
    elif largest:
        peak = peaks[largest[0]]
        console.print()
        print_wrapped(console, "", f"No value exceeds {peak.figure}; {dtype} reaches {peak.room:.2g} times as far.")


def _size(peak: Peak) -> str:
    return f"{'<' * peak.is_bound}{peak.figure}"


def _table(rows: Sequence[tuple[list[Step], str, str]], *headers: str) -> Table:
    """Make a table in which each row names the first step of its group, and the modules of all."""
    table = plain_table("line", "node", *headers, left=2)
    for column in (table.columns[0], *table.columns[2:]):
        column.no_wrap = True
    for group, *figures in rows:
        step = group[0]
        op = "" if step.is_input or step.node.startswith(step.op) else f" ({step.op})"
        name = Text.assemble(text.printable(text.shorten_names(step.node)), (op + times(group), "dim"))
        if step.module:
            name.append(f"\n  {text.printable(_modules(group))}", "blue")
        table.add_row(str(step.line), name, *figures)
    return table


def _modules(group: Sequence[Step]) -> str:
    """Name the modules of some steps in one path, with a star for each part that differs."""
    paths = [(step.module or "").removeprefix("after ").split(".") for step in group]
    path = ".".join(parts[0] if len(set(parts)) == 1 else "*" for parts in zip(*paths, strict=False))
    return f"{'after' if (group[0].module or '').startswith('after ') else 'in'} {path}"


def print_title(console: Console, title: str, style: str = "bold") -> None:
    console.print()
    print_wrapped(console, "", title, style)
