"""The JSON report: write it, and read it back."""

import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from graphnet_cli import __version__
from graphnet_cli.diagnostics import UsageError
from graphnet_cli.report.census import censuses
from graphnet_cli.report.speedups import summaries
from graphnet_cli.results import UNREADABLE, Report, Run, parse_record

SCHEMA = 1
_LIST_OF_NUMBERS = re.compile(r'\[\n[^"\[\]{]*\]')  # no string holds a raw line break, so this never matches in one


@dataclass(frozen=True)
class _RequiredKeys:
    schema: Any
    samples: Any


def to_json(report: Report) -> str:
    """Indent the report, but keep each list of numbers on one line: spread out, they would be most of the file."""
    derived = {"census": list(map(asdict, censuses(report))), "compilers": list(map(asdict, summaries(report)))}
    content = {"schema": SCHEMA, "version": __version__, **derived, **asdict(report)}
    del content["is_whole"]  # that is for each reader to say
    indented = json.dumps(content, indent=1, allow_nan=False)
    return _LIST_OF_NUMBERS.sub(lambda numbers: "".join(numbers[0].split()), indented) + "\n"


def read_report(path: Path) -> Report:
    try:
        content = path.read_bytes()
        if (schema := parse_record(content, _RequiredKeys).schema) != SCHEMA:
            raise UsageError(f"{path} has schema {schema!r}; this release reads schema {SCHEMA}")
        report = parse_record(content, Report)
    except OSError as problem:
        raise UsageError(f"cannot read {path}: {problem.strerror}") from problem
    except UNREADABLE as problem:
        raise UsageError(f"{path} is not a graphnet report: {problem}") from problem
    if len(report.runs) <= 1:  # earlier releases recorded none
        report.runs = [replace(run, finished=report.complete) for run in report.runs or [Run()]]
    # Earlier releases named the compiler only in the rows that were compiled.
    if len(compilers := report.compilers) == 1 and all(run.compilers for run in report.runs):
        report.samples = [replace(row, asked_compiler=compilers[0]) for row in report.samples]
    return report
