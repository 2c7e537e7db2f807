"""The report in a terminal or a log. Everything is `Text`, so nothing from a sample is read as markup."""

import textwrap
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from graphnet_cli.report import text
from graphnet_cli.report.baseline import Changes
from graphnet_cli.results import Report, Result, Verdict

COLOURS = {Verdict.PASSED: "green", Verdict.UNVERIFIED: "yellow", Verdict.FAILED: "red", Verdict.ERROR: "magenta"}
_MOST_ROWS = 30  # of the table of samples; a longer run gets totals and causes only
_MOST_EXPLAINED = 3
_MOST_LISTED = 10
_WIDTH_OF_FIGURES = 49


def print_report(console: Console, report: Report, changes: Changes | None, everything: bool = False) -> None:
    results = report.samples
    if results and (everything or len(results) <= _MOST_ROWS):
        console.print(_sample_table(results, console.width))
    _print_notes(console, [result for result in results if result.verdict is Verdict.PASSED], everything)
    for group in text.causes(results):
        _print_cause(console, group, everything)
    print_repairs(console, results, everything)
    if changes:
        _print_changes(console, changes)
    console.print()
    console.print(_totals_table(results))
    print_wrapped(console, "", text.evidence(report))
    if not report.complete:
        print_wrapped(
            console, "", "The run was cut short, so this report is partial. Run it again to resume.", "bold yellow"
        )


def print_diagnosis(console: Console, result: Result) -> None:
    tag = f"{result.verdict}[{result.code}]: "
    line = Text(_wrap(console, "", text.shorten_names(text.headline(result)), hanging=4), "bold")
    line.stylize(COLOURS[result.verdict], 0, len(tag) - 2)
    console.print(line, soft_wrap=True)
    console.print(Text.assemble(("  --> ", "blue"), text.place(result)), soft_wrap=True)
    if result.source:
        print_wrapped(console, "      ", text.shorten_names(result.source), "cyan", hanging=10)
    for note in result.notes:
        print_wrapped(console, "      ", text.shorten_names(note), hanging=8)
    print_wrapped(console, "  help: ", result.help or "", "green")


def print_repairs(console: Console, results: Sequence[Result], everything: bool) -> None:
    repaired = [result for result in results if result.repairs]
    shown = repaired if everything else repaired[:_MOST_LISTED]
    if not shown:
        return
    console.print()
    for result in shown:
        console.print(Text.assemble(("repaired: ", "bold cyan"), text.label(result)), soft_wrap=True)
        for repair in result.repairs:
            print_wrapped(
                console, "      ", f"{text.plural(len(repair.nodes), 'node')} widened: {repair.reason}", hanging=8
            )
    _print_rest(console, len(repaired) - len(shown))
    print_wrapped(
        console, "", "To get the same files with --no-repair, put this in a --rules file that has `extends: default`:"
    )
    console.print(Text("\n".join(text.overrides(shown, console.width)), "dim"), soft_wrap=True)


def print_wrapped(console: Console, prefix: str, body: str, style: str = "", hanging: int | None = None) -> None:
    console.print(
        Text(_wrap(console, prefix, body, len(prefix) if hanging is None else hanging), style), soft_wrap=True
    )


def plain_table(*headers: str, left: int = 1) -> Table:
    """The first `left` columns hold text, and the rest figures."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, header in enumerate(headers):
        table.add_column(header, justify="left" if at < left else "right", overflow="fold")
    return table


def _wrap(console: Console, prefix: str, body: str, hanging: int) -> str:
    return textwrap.fill(
        text.printable(body),
        max(console.width, 40),
        initial_indent=prefix,
        subsequent_indent=" " * hanging,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _sample_table(results: Sequence[Result], width: int) -> Table:
    room = max(width - _WIDTH_OF_FIGURES, 20)
    table = plain_table("sample", "dtype", "verdict", "error", "low FLOPs", "casts", left=3)
    for column in table.columns[1:]:
        column.no_wrap = True
    for result in results:
        verdict = Text(result.verdict, COLOURS[result.verdict])
        figures = (
            text.figure(result.error),
            text.share(result.low_flops),
            "-" if result.casts is None else str(result.casts),
        )
        name = text.printable(result.sample)
        name = name if len(name) <= room else f"...{name[3 - room :]}"  # names differ at their end
        table.add_row(Text(name), Text(text.printable(result.dtype)), verdict, *figures)
    return table


def _totals_table(results: Sequence[Result]) -> Table:
    table = plain_table(*text.TOTALS_HEADER)
    for dtype, *cells in text.totals(results):
        counts = [
            Text(cell, "dim" if cell == "0" else COLOURS[verdict])
            for verdict, cell in zip(Verdict, cells, strict=False)
        ]
        table.add_row(Text(dtype, "bold"), *counts, *cells[len(counts) :])
    return table


def _print_notes(console: Console, passed: Sequence[Result], everything: bool) -> None:
    """What qualifies a pass, such as having been judged node by node."""
    noted: dict[str, list[Result]] = {}
    for result in passed:
        for note in result.notes:
            noted.setdefault(note, []).append(result)
    shown = list(noted) if everything else list(noted)[:_MOST_LISTED]
    if shown:
        console.print()
    for note in shown:
        first, *others = noted[note]
        who = text.label(first) + (f" and {len(others)} more" if others else "")
        print_wrapped(console, "note: ", f"{who}: {text.shorten_names(note)}")
    _print_rest(console, len(noted) - len(shown))


def _print_cause(console: Console, group: list[Result], everything: bool) -> None:
    first = group[0]
    title = text.printable(f"{first.code}{f' in {first.op}' if first.op else ''}: {len(group)} {first.verdict}")
    console.print()
    console.rule(Text(title, "bold"), align="left", style=COLOURS[first.verdict])
    explained = len(group) if everything else _MOST_EXPLAINED
    for result in group[:explained]:
        console.print(Text(text.label(result), "dim"), soft_wrap=True)
        print_diagnosis(console, result)
    for result in group[explained : explained + _MOST_LISTED]:
        console.print(Text(f"  also: {text.place(result)} ({text.printable(result.dtype)})"), soft_wrap=True)
    _print_rest(console, len(group) - explained - _MOST_LISTED)


def _print_changes(console: Console, changes: Changes) -> None:
    console.print()
    console.print(Text(f"Against the baseline: {len(changes.worse)} worse, {len(changes.better)} better", "bold"))
    for word, colour, moved in (("worse", "red", changes.worse), ("better", "green", changes.better)):
        for change in moved:
            console.print(
                Text.assemble((f"  {word}: ", colour), f"{text.label(change.result)}: {change}"), soft_wrap=True
            )


def _print_rest(console: Console, count: int) -> None:
    if count > 0:
        print_wrapped(console, "  ", f"and {count:,} more: see --json, or `graphnet report --all`", "dim")
