"""What fails a run as GitHub Actions' `::error` commands, which it shows beside the lines of a pull request."""

import os
from collections import defaultdict
from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path

from graphnet_cli.report import text
from graphnet_cli.report.baseline import Changes, failing
from graphnet_cli.report.causes import Cause, causes
from graphnet_cli.report.remarks import remarks
from graphnet_cli.results import Report, Result, Verdict

_MOST_SHOWN = 10  # GitHub drops a step's further errors without a word
# As `escapeData` and `escapeProperty` do in GitHub's actions/toolkit.
_IN_A_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_A_PROPERTY = _IN_A_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def to_annotations(report: Report, changes: Changes | None, models: Mapping[str, Path], checkout: Path) -> str:
    """Annotate the gravest failures. One that names no file, such as a timeout, goes on its model.py in `models`."""
    worse = {change.result.key: change for change in changes.worse} if changes else {}
    commands = [_error(remark.message, title="graphnet") for remark in remarks(report, changes) if remark.fails_as]
    for fault in _faults(failing(report, changes)):
        row = fault.first
        lines = [text.diagnosis(row)] if row.code else []
        lines += [f"To reduce it: {fault.command}"] if fault.command else []
        lines += [f"{text.label(each)} is worse than the baseline: {worse[each.key]}" for each in fault.rows if worse]
        file = row.file or models.get(row.sample)
        place = {"file": _below(checkout, file), "line": row.line} if file else {}
        title = f"{row.sample} ({', '.join(dict.fromkeys(each.dtype for each in fault.rows))})"
        title = f"{fault.title}: {len(fault.rows)} failed" if fault.is_a_compilers else text.printable(title)
        commands.append(_error("\n".join(lines), **place, title=title))
    if len(commands) > _MOST_SHOWN:
        rest = f"And {len(commands) - _MOST_SHOWN + 1:,} more, for which GitHub has no room. The log has every cause."
        commands[_MOST_SHOWN - 1 :] = [_error(rest, title="graphnet")]
    return "".join(commands)


def _faults(rows: list[Result]) -> list[Cause]:
    """Join the rows of one compiler's bug, or of one line in all dtypes. Each cause comes once before any twice."""
    queues = []
    for cause in [*causes(rows), Cause([row for row in rows if row.verdict is Verdict.PASSED])]:
        alike = defaultdict(list)
        for row in cause.rows:
            alike[cause.is_a_compilers or (row.sample, row.file, row.line)].append(row)
        queues.append(list(map(Cause, alike.values())))
    faults = [fault for turn in zip_longest(*queues) for fault in turn if fault]
    return sorted(faults, key=lambda fault: fault.first.verdict.is_written)


def _below(checkout: Path, file: str | Path) -> str:
    """Return a file's path within the repository, which is how GitHub knows it."""
    return os.path.relpath(os.path.realpath(str(file).replace("\0", "")), checkout.resolve())


def _error(message: str, **properties: object) -> str:
    given = ",".join(f"{key}={str(value).translate(_IN_A_PROPERTY)}" for key, value in properties.items() if value)
    command = text.printable(f"::error {given}::{message.translate(_IN_A_MESSAGE)}")
    return command.replace("##[", "##\\[") + "\n"  # the older spelling of a command, which may stand anywhere in a line
