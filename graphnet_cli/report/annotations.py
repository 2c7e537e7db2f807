"""What fails a run as GitHub Actions' `::error` commands, which it shows beside the lines of a pull request."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from graphnet_cli.report import text
from graphnet_cli.report.baseline import Changes, failing
from graphnet_cli.report.remarks import remarks
from graphnet_cli.results import Report, Result

# As `escapeData` and `escapeProperty` do in GitHub's actions/toolkit.
_IN_A_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_A_PROPERTY = _IN_A_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def to_annotations(report: Report, changes: Changes | None, models: Mapping[str, Path], checkout: Path) -> str:
    """A row that names no file, such as a timeout's, is put on its sample's model.py in `models`."""
    worse = {change.result.key: change for change in changes.worse} if changes else {}
    alike: dict[tuple[object, ...], list[Result]] = defaultdict(list)  # a fault in two dtypes is shown once
    for row in failing(report, changes):
        alike[row.sample, row.file, row.line, row.code].append(row)
    commands = [_error(remark.message, title="graphnet") for remark in remarks(report, changes) if remark.fails_as]
    for rows in alike.values():
        row = rows[0]
        lines = [text.diagnosis(row)] if row.code else []
        lines += [f"{text.label(each)} is worse than the baseline: {worse[each.key]}" for each in rows if worse]
        file = row.file or models.get(row.sample)
        place = {"file": _below(checkout, file), "line": row.line} if file else {}
        title = text.printable(f"{row.sample} ({', '.join(each.dtype for each in rows)})")
        commands.append(_error("\n".join(lines), **place, title=title))
    return "".join(commands)


def _below(checkout: Path, file: str | Path) -> str:
    """GitHub knows a file by its path in the repository, whichever folder the step ran in."""
    return os.path.relpath(os.path.realpath(str(file).replace("\0", "")), checkout.resolve())


def _error(message: str, **properties: object) -> str:
    given = ",".join(f"{key}={str(value).translate(_IN_A_PROPERTY)}" for key, value in properties.items() if value)
    command = text.printable(f"::error {given}::{message.translate(_IN_A_MESSAGE)}")
    return command.replace("##[", "##\\[") + "\n"  # the older spelling of a command, which may stand anywhere in a line
