"""The end of every run: print the report, write its files, and choose the exit status."""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rich.console import Console

from graphnet_cli.cli.status import Status
from graphnet_cli.cli.streams import LogStream, without_commands
from graphnet_cli.diagnostics import Code
from graphnet_cli.files.disk import is_same_file, replace_file, stream_to, writing
from graphnet_cli.report.annotations import to_annotations
from graphnet_cli.report.baseline import Changes, compare, failing
from graphnet_cli.report.html import to_html
from graphnet_cli.report.json_format import read_report, to_json
from graphnet_cli.report.junit import to_junit
from graphnet_cli.report.markdown import to_markdown
from graphnet_cli.report.remarks import Remark, remarks
from graphnet_cli.report.terminal import print_report, print_wrapped
from graphnet_cli.results import Report, Result

_FORMATS: dict[str, Callable[[Report, Changes | None], str]] = {
    "json": lambda report, _: to_json(report),
    "junit": to_junit,
    "markdown": to_markdown,
    "html": to_html,
}


class Reporter:
    """Delivers a report. Make it before the run, so that a damaged baseline does not cost one."""

    def __init__(self, flags: dict[str, Any], models: Mapping[str, Path]) -> None:
        """`models` has the model.py of each sample, as far as it is known."""
        self.models, self.fail_on = models, flags["fail_on"]
        self.baseline = read_report(flags["baseline"]) if flags["baseline"] else None
        self.paths: dict[str, Path] = {kind: flags[kind] for kind in _FORMATS if flags[kind]}
        self.refreshes = bool(self.baseline and flags["json"] and is_same_file(flags["json"], flags["baseline"]))
        self.console = Console(highlight=False)
        self.failures: list[Result] = []  # the rows that fail the run, once it is delivered

    def deliver(self, report: Report, everything: bool = False) -> Status:
        report.fail_on = sorted({*report.fail_on, *self.fail_on})
        changes = compare(report, self.baseline) if self.baseline else None
        self.failures = failing(report, changes)
        status, is_github = _status(self.failures, remarks(report, changes)), os.environ.get("GITHUB_ACTIONS") == "true"
        reason = self._reason_to_keep_the_baseline(report, changes, status)
        try:
            for kind, path in self.paths.items():
                if not (reason and kind == "json"):
                    content = _FORMATS[kind](report, changes)
                    with writing(path):
                        replace_file(path, without_commands(content) if is_github and stream_to(path) else content)
        finally:
            print_report(self.console, report, changes, everything)
        if reason:
            print_wrapped(self.console, "", f"The baseline {self.paths['json']} is left as it was: {reason}.", "yellow")
        if is_github and isinstance(sys.stdout, LogStream):
            checkout = Path(os.environ.get("GITHUB_WORKSPACE", "."))
            sys.stdout.write_command(to_annotations(report, changes, self.models, checkout))
        return status

    def _reason_to_keep_the_baseline(self, report: Report, changes: Changes | None, status: Status) -> str | None:
        if not (self.refreshes and self.baseline and changes):
            return None
        if status is not Status.OK:
            return "this run fails. To accept its results, run it again without --baseline"
        lacking = {row.key for row in self.baseline.samples} - {row.key for row in (*report.samples, *changes.missing)}
        return f"this run was not asked for {len(lacking):,} of its rows" if lacking else None


def _status(failures: list[Result], of_the_run: list[Remark]) -> Status:
    if any(result.code == Code.INTERNAL_ERROR for result in failures):
        return Status.BUG
    return Status.FAILURES if failures or any(remark.fails_as for remark in of_the_run) else Status.OK
