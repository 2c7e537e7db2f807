"""Markdown for a CI job's summary, which GitHub cuts off at 1 MiB: so long lists are capped."""

import re
from collections.abc import Sequence

from graphnet_cli.report import census, speedups, text
from graphnet_cli.report.baseline import Change, Changes
from graphnet_cli.report.causes import causes
from graphnet_cli.report.remarks import figures, remarks, warnings
from graphnet_cli.results import Report

_MOST_ITEMS = 20
_MOST_CAUSES = 50


def to_markdown(report: Report, changes: Changes | None) -> str:
    header = text.TOTALS_HEADER
    lines = ["## graphnet", "", _row(header), _row(["---", *["---:"] * (len(header) - 1)])]
    lines += [_row([_escaped(cell) for cell in row]) for row in text.totals(report.samples)]
    for sentence in (text.evidence(report), *figures(report)):
        lines += ["", _escaped(sentence)]
    if plot := speedups.plain_plot(report.samples):
        lines += ["", *_block("\n".join(plot), "text")]
    for remark in remarks(report, changes):
        lines += ["", f"**{_escaped(remark.message)}**"]
        lines += ["", *_bullets([_code(item) for item in remark.items])] if remark.items else []
    if said := warnings(report, changes):
        lines += ["", f"### Warnings: {len(said)}", "", *_bullets([_code(warning) for warning in said])]
    for title, moved in (("Worse", changes.worse), ("Better", changes.better)) if changes else ():
        lines += ["", f"### {title} than the baseline: {len(moved)}", ""]
        lines += _bullets([f"{_code(text.label(change.result))}: {_arrow(change)}" for change in moved])
    if changes:
        lines += ["", f"### Added since the baseline: {len(changes.added)}", ""]
        lines += _bullets([_code(name) for name in changes.added])
    groups = causes(report.samples)
    for cause in groups[:_MOST_CAUSES]:
        lines += ["", f"### {cause.first.verdict}: {_code(cause.title)} ({len(cause.rows)})", ""]
        lines += [*_block(text.diagnosis(cause.first), "text"), ""]
        lines += [*_block(cause.command, "sh"), ""] if cause.command else []
        lines += _bullets([_code(text.label(result)) for result in cause.rows])
    if len(groups) > _MOST_CAUSES:
        lines += ["", f"And {len(groups) - _MOST_CAUSES} more causes, in the JSON report."]
    if repaired := [result for result in report.samples if result.repairs]:
        lines += ["", f"### Repaired: {len(repaired)}", ""]
        lines += _bullets([f"{_code(text.label(result))}: {_escaped(text.repair(result))}" for result in repaired])
    for title, labels in census.named(report).items():
        lines += ["", f"### {title} ({len(labels)})", "", *_bullets(list(map(_code, labels)))]
    return "\n".join(lines) + "\n"


def _arrow(change: Change) -> str:
    return f"{_escaped(change.before)} -> {_escaped(change.after)}"


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _bullets(items: list[str]) -> list[str]:
    rest = [f"and {len(items) - _MOST_ITEMS} more"] if len(items) > _MOST_ITEMS else []
    return [f"- {item}" for item in items[:_MOST_ITEMS] + rest]


def _escaped(plain: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~!#@$])", r"\\\1", text.printable(plain))


def _fence(content: str, least: int) -> str:
    """Return more backticks than the content has in a row, so that it cannot end the span."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", content))])


def _code(plain: str) -> str:
    content = text.printable(plain)
    fence, pad = _fence(content, 1), " " * ("`" in content)
    return f"{fence}{pad}{content}{pad}{fence}"


def _block(content: str, language: str) -> list[str]:
    fence = _fence(content, 3)
    return [fence + language, content, fence]
