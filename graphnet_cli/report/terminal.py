"""The report in a terminal or a log. Everything is `Text`, so nothing from a sample is read as markup.

A short run is shown in full. A long one gets a screenful: every cause is named, and the gravest are explained for as
long as there is room.
"""

import math
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from graphnet_cli.report import census, speedups, text
from graphnet_cli.report.baseline import Changes
from graphnet_cli.report.causes import Cause, causes
from graphnet_cli.report.remarks import figures, remarks, warnings
from graphnet_cli.results import Report, Result, Verdict

COLOURS = {Verdict.PASSED: "green", Verdict.UNVERIFIED: "yellow", Verdict.FAILED: "red", Verdict.ERROR: "magenta"}
_STYLES = {"place": "blue", "source": "cyan", "note": "", "help": "green", "rule": "cyan"}
_MOST_ROWS = 30  # of the table of samples; a longer run gets totals and causes only
_MOST_LISTED = 10
_LINES_OF_FINDINGS = 49  # in a long run, which with the totals makes 60
_WIDTH_OF_FIGURES = 49
_WIDTH_OF_A_CELL = 12
_BLANK = Text()

Lines = list[Text]


@dataclass(frozen=True)
class _Detail:
    """How many lines of each kind a report shows. None shows all."""

    notes: int | None = None
    repairs: int | None = None
    explained: int | None = None  # of each cause
    named: int | None = None  # of each cause, beyond those explained


_SHORT_RUN = _Detail(notes=_MOST_LISTED, repairs=_MOST_LISTED, explained=3, named=_MOST_LISTED)
_LONG_RUN = _Detail(notes=2, repairs=2)


def print_report(console: Console, report: Report, changes: Changes | None, everything: bool = False) -> None:
    results, most = report.samples, None if everything else _MOST_LISTED
    is_short = everything or len(results) <= _MOST_ROWS
    if len(report.compilers) > 1:
        _print_matrix(console, report, None if everything else _MOST_ROWS)
    elif results and is_short:
        console.print(_sample_table(results, console.width, bool(report.compilers)))
    if is_short:
        detail = _Detail() if everything else _SHORT_RUN
        _print(console, _findings(console, results, detail, [_cause(console, c, detail) for c in causes(results)]))
    else:
        _print(console, _screenful(console, results))
    _print(console, _changes(changes, most) if changes else [])
    for title, labels in census.named(report).items() if everything else ():
        _print(console, [_BLANK, Text(title, "bold"), *(Text(f"  {label}") for label in labels)])
    if plot := speedups.plain_plot(results):
        _print(console, [_BLANK, *map(Text, plot)])
    console.print()
    console.print(_totals_table(results))
    for sentence in (text.evidence(report), *figures(report)):
        print_wrapped(console, "", sentence)
    lines = _capped([_wrapped(console, "warning: ", said, "yellow") for said in warnings(report, changes)], most)
    for remark in remarks(report, changes):
        lines.append(_wrapped(console, "", remark.message, "bold red" if remark.fails_as else "bold yellow"))
        lines += _capped([Text(f"  {text.printable(item)}") for item in remark.items], most)
    _print(console, lines)


def print_diagnosis(console: Console, result: Result) -> None:
    _print(console, _diagnosis(console, result))


def print_repairs(console: Console, result: Result) -> None:
    """Print each step of a repair, with its nodes."""
    for repair in result.repairs:
        console.print()
        print_wrapped(console, "repaired: ", repair.reason, "cyan")
        if repair.widened:
            names = text.shorten_names(", ".join(repair.nodes))
            print_wrapped(console, f"  {text.widened(repair)}: ", names, hanging=4)


def print_wrapped(console: Console, prefix: str, body: str, style: str = "", hanging: int | None = None) -> None:
    _print(console, [_wrapped(console, prefix, body, style, hanging)])


def print_commands(console: Console, purpose: str, commands: Sequence[str]) -> None:
    """Print each command on one line however long, so that it can be copied."""
    print_wrapped(console, "", f"{purpose}:")
    _print(console, [Text(f"  {text.printable(command)}", "cyan") for command in commands])


def plain_table(*headers: str, left: int = 1) -> Table:
    """Make a table whose first `left` columns hold text, and the rest figures."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, header in enumerate(headers):
        table.add_column(Text(header), justify="left" if at < left else "right", overflow="fold")
    return table


def _print(console: Console, lines: Lines) -> None:
    for line in lines:
        console.print(line, soft_wrap=True)


def _wrapped(console: Console, prefix: str, body: str, style: str = "", hanging: int | None = None) -> Text:
    filled = textwrap.fill(
        text.printable(body),
        max(console.width, 40),
        initial_indent=prefix,
        subsequent_indent=" " * (len(prefix) if hanging is None else hanging),
        break_on_hyphens=False,
        break_long_words=False,
    )
    return Text(filled, style)


def _capped(lines: Lines, most: int | None) -> Lines:
    if most is None or len(lines) <= most:
        return lines
    return [*lines[:most], _more(len(lines) - most)]


def _more(count: int) -> Text:
    return Text(f"  and {count:,} more: see --json, or `graphnet report --all`", "dim")


def _screenful(console: Console, results: Sequence[Result]) -> Lines:
    groups = causes(results, by_operation=False)
    blocks = [_briefly(console, cause) for cause in groups]

    def height(lines: Lines) -> int:
        rows = (row for line in lines for row in line.plain.split("\n"))
        return sum(max(math.ceil(len(row) / console.width), 1) for row in rows)

    room = _LINES_OF_FINDINGS - height(_findings(console, results, _LONG_RUN, blocks))
    # One example of each failure, then the other samples' names, then more examples, and only then the unverified.
    failures = [at for at, group in enumerate(groups) if not group.first.verdict.is_written]
    one, named = _Detail(explained=1, named=0), _Detail(explained=1, named=_MOST_LISTED)
    steps = [(at, detail) for detail in (one, named, _SHORT_RUN) for at in failures]
    for at, detail in steps + [(at, one) for at in range(len(failures), len(groups))]:
        fuller = _cause(console, groups[at], detail)
        if (growth := height(fuller) - height(blocks[at])) <= room:
            blocks[at], room = fuller, room - growth
    return _findings(console, results, _LONG_RUN, blocks)


def _findings(console: Console, results: Sequence[Result], detail: _Detail, blocks: list[Lines]) -> Lines:
    notes = _capped(_notes(console, results, merge_alike=detail.notes is not None), detail.notes)
    repaired = [result for result in results if result.repairs]
    repairs = [
        _repair(console, result, is_brief=detail.repairs is not None)
        for result in sorted(repaired, key=lambda result: result.low_flops or 0.0)  # the costliest first
    ]
    sections = [notes, *blocks, _capped(repairs, detail.repairs)]
    if detail is _LONG_RUN:  # the titles are enough to part the causes
        sections[1:-1] = [[line for block in blocks for line in block]]
    return [line for section in sections if section for line in (_BLANK, *section)]


def _repair(console: Console, result: Result, is_brief: bool) -> Text:
    prefix, label = "repaired: ", text.label(result)
    label = ending(label, console.width - len(prefix) - 1) if is_brief else label
    line = _wrapped(console, prefix, f"{label}: {text.repair(result)}", hanging=4)
    line.stylize("bold cyan", 0, len(prefix))
    return line


def _notes(console: Console, results: Sequence[Result], merge_alike: bool) -> Lines:
    """List the notes of rows that passed, the commonest first. Notes that differ only in figures are alike."""
    noted: dict[str, list[tuple[Result, str]]] = {}
    for result in results:
        for note in result.notes if result.verdict is Verdict.PASSED else ():
            noted.setdefault(text.without_figures(note) if merge_alike else note, []).append((result, note))
    lines = []
    for (first, note), *others in sorted(noted.values(), key=len, reverse=True):
        who = text.label(first) + (f" and {len(others)} more" if others else "")
        is_exact = all(other == note for _, other in others)
        lines.append(_wrapped(console, "note: ", f"{who}{'' if is_exact else ' like it'}: {text.shorten_names(note)}"))
    return lines


def _cause(console: Console, cause: Cause, detail: _Detail) -> Lines:
    # A compiler's rows of one cause all read alike, so one is enough.
    explained = cause.rows[: 1 if cause.is_a_compilers and detail.explained else detail.explained]
    lines = [_title(console, cause)]
    for result in explained:
        lines += [Text(text.label(result), "dim"), *_diagnosis(console, result)]
    others = [Text(f"  also: {text.place(r)} ({text.printable(r.dtype)})") for r in cause.rows[len(explained) :]]
    return lines + _capped(others, detail.named) + _command(cause)


def _briefly(console: Console, cause: Cause) -> Lines:
    """Name a cause and one of its samples. However long the run, a compiler's gets its telling line and command."""
    others = f" and {len(cause.rows) - 1} more" if cause.rows[1:] else ""
    label = text.printable(f"{cause.first.sample} ({cause.first.dtype})")
    example = Text(f"  {ending(label, console.width - len(others) - 2)}{others}")
    headline = _diagnosis(console, cause.first)[:1] if cause.is_a_compilers else []
    return [_title(console, cause), *headline, example, *_command(cause)]


def _command(cause: Cause) -> Lines:
    return [Text(f"  {cause.command}", "cyan")] if cause.command else []


def _title(console: Console, cause: Cause) -> Text:
    title = Text(f"{cause.title}: {len(cause.rows)} {cause.first.verdict} ", "bold")
    rule = ("-" if console.options.ascii_only else "─") * (console.width - title.cell_len)
    return Text.assemble(title, (rule, COLOURS[cause.first.verdict]))


def ending(name: str, room: int) -> str:
    """Cut a name to `room` columns from its start, since names differ at their end."""
    room = max(room, 20)
    if cell_len(name) <= room:
        return name
    tails = (f"...{name[-count:]}" for count in range(room - 3, 0, -1))  # a Chinese letter takes two columns
    return next(tail for tail in tails if cell_len(tail) <= room)


def _diagnosis(console: Console, result: Result) -> Lines:
    headline = _wrapped(console, "", text.shorten_names(text.headline(result)), "bold", hanging=4)
    headline.stylize(COLOURS[result.verdict], 0, len(f"{result.verdict}[{result.code}]"))
    return [headline] + [
        Text.assemble((line.prefix, _STYLES[line.kind]), line.body)  # whole, to be clicked or copied
        if line.kind in ("place", "rule")
        else _wrapped(console, line.prefix, text.shorten_names(line.body), _STYLES[line.kind], line.hanging)
        for line in text.details(result)
    ]


def _changes(changes: Changes, most: int | None) -> Lines:
    worse, better = (
        [Text.assemble((f"  {word}: ", colour), f"{text.label(change.result)}: {change}") for change in moved]
        for word, colour, moved in (("worse", "red", changes.worse), ("better", "green", changes.better))
    )
    added = text.plural(len(changes.added), "sample")
    title = Text(f"Against the baseline: {len(worse)} worse, {len(better)} better, {added} added", "bold")
    return [_BLANK, title, *worse, *_capped(better, most)]


def _sample_table(results: Sequence[Result], width: int, has_a_compiler: bool) -> Table:
    last = ("eager's", "speedup") if has_a_compiler else ("low FLOPs", "casts")
    table = plain_table("sample", "dtype", "verdict", "error", *last, left=3)
    for column in table.columns[1:]:
        column.no_wrap = True
    for result in results:
        verdict = Text(result.verdict, COLOURS[result.verdict])
        of_conversion = text.share(result.share_of_flops), "-" if result.casts is None else str(result.casts)
        cells = text.compiler_figures(result) if has_a_compiler else of_conversion
        name = ending(text.printable(result.sample), width - _WIDTH_OF_FIGURES)
        table.add_row(
            Text(name), Text(text.printable(result.dtype)), verdict, text.figure(text.error_of(result)), *cells
        )
    return table


def _print_matrix(console: Console, report: Report, most: int | None) -> None:
    """Print samples by compilers. Where there is no room for all, those that the most compilers fail come first."""
    lines, compilers = list(text.matrix(report.samples).items()), report.compilers
    if most and len(lines) > most:
        lines.sort(key=lambda line: -sum(not row.verdict.is_written for row in line[1].values()))
    table = plain_table("sample", "dtype", *text.short_names(compilers), left=2)
    for (sample, dtype), rows in lines[:most]:
        cells = (Text(text.cell(row), COLOURS[row.verdict]) if row else "-" for row in map(rows.get, compilers))
        name = ending(text.printable(sample), max(console.width - _WIDTH_OF_A_CELL * (len(compilers) + 1), 30))
        table.add_row(Text(name), Text(text.printable(text.short_dtype(dtype))), *cells)
    # Many compilers do not fit a narrow window, and whole lines read better than cells that are folded.
    table.width = console.measure(table, options=console.options.update_width(sys.maxsize)).maximum
    console.print(table, crop=False)
    _print(console, [_more(len(lines) - most)] if most and len(lines) > most else [])


def _totals_table(results: Sequence[Result]) -> Table:
    table = plain_table(*text.TOTALS_HEADER)
    for dtype, *cells in text.totals(results):
        counts = [
            Text(cell, "dim" if cell == "0" else COLOURS[verdict])
            for verdict, cell in zip(Verdict, cells, strict=False)
        ]
        table.add_row(Text(dtype, "bold"), *counts, *cells[len(counts) :])
    return table
