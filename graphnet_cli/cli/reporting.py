"""The end of every run: print the report, write its files, and choose the exit status."""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rich.console import Console

from graphnet_cli.cli.status import Status
from graphnet_cli.cli.streams import LogStream
from graphnet_cli.diagnostics import Code, UsageError
from graphnet_cli.files.disk import replace_file
from graphnet_cli.report.annotations import to_annotations
from graphnet_cli.report.baseline import Changes, compare, failing
from graphnet_cli.report.html import to_html
from graphnet_cli.report.json_format import read_report, to_json
from graphnet_cli.report.junit import to_junit
from graphnet_cli.report.markdown import to_markdown
from graphnet_cli.report.remarks import remarks
from graphnet_cli.report.terminal import print_report
from graphnet_cli.results import Report

_FORMATS: dict[str, Callable[[Report, Changes | None], str]] = {
    "json": lambda report, _: to_json(report),
    "junit": to_junit,
    "markdown": to_markdown,
    "html": to_html,
}


class Reporter:
    """Made before the run, so that a bad baseline or destination does not cost one."""

    def __init__(self, flags: dict[str, Any], models: Mapping[str, Path]) -> None:
        """`models` has the model.py of each sample, as far as it is known."""
        self.models, self.fail_on = models, flags["fail_on"]
        self.baseline = read_report(flags["baseline"]) if flags["baseline"] else None
        self.paths: dict[str, Path] = {kind: flags[kind] for kind in _FORMATS if flags[kind]}
        self.console = Console(highlight=False)
        for path in self.paths.values():
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
            except OSError as problem:
                raise UsageError(f"cannot write {path}: {problem.strerror}") from problem

    def deliver(self, report: Report, everything: bool = False, stands_for_all_shards: bool = False) -> Status:
        report.fail_on = sorted({*report.fail_on, *self.fail_on})
        changes = compare(report, self.baseline, stands_for_all_shards) if self.baseline else None
        try:
            for kind, path in self.paths.items():
                _write(path, _FORMATS[kind](report, changes))
        finally:
            print_report(self.console, report, changes, everything)
        if os.environ.get("GITHUB_ACTIONS") == "true" and isinstance(sys.stdout, LogStream):
            checkout = Path(os.environ.get("GITHUB_WORKSPACE", "."))
            sys.stdout.write_command(to_annotations(report, changes, self.models, checkout))
        failures = failing(report, changes)
        if any(result.code == Code.INTERNAL_ERROR for result in failures):
            return Status.BUG
        falls_short = any(remark.fails_as for remark in remarks(report, changes))
        return Status.FAILURES if failures or falls_short else Status.OK


def _write(path: Path, content: str) -> None:
    try:
        replace_file(path, content)
    except OSError as problem:
        raise UsageError(f"cannot write {path}: {problem.strerror}") from problem
