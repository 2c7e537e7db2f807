"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import time
from collections.abc import Sequence
from types import TracebackType

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.text import Text

from graphnet_cli.report.text import printable
from graphnet_cli.results import Result

_SECONDS_BETWEEN_LINES = 15


class Tracker:
    def __init__(self, verb: str, total: int) -> None:
        self.console = Console(stderr=True, highlight=False)
        columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn())
        self.bar = Progress(
            TextColumn(verb),
            *columns,
            TextColumn("{task.fields[trouble]}", style="red"),
            console=self.console,
            transient=True,
            refresh_per_second=4,
            disable=not self.console.is_terminal,
        )
        self.task = self.bar.add_task(verb, total=total, trouble="")
        self.verb, self.total, self.done, self.not_written = verb, total, 0, 0
        self.last_line = time.monotonic()
        self.said: set[str] = set()

    def __enter__(self) -> "Tracker":
        self.bar.start()
        return self

    def __exit__(self, kind: type | None, problem: BaseException | None, traceback: TracebackType | None) -> None:
        if self.console.is_terminal:
            self.bar.stop()

    def say(self, news: str) -> None:
        """Once, however many workers have the same news."""
        if news not in self.said:
            self.said.add(news)
            self.console.print(Text(printable(news)), soft_wrap=True)

    def advance(self, results: Sequence[Result]) -> None:
        self.done += 1
        self.not_written += not all(result.verdict.is_written for result in results)
        trouble = f"{self.not_written} failing" if self.not_written else ""
        self.bar.update(self.task, completed=self.done, trouble=trouble)
        if not self.console.is_terminal and time.monotonic() - self.last_line > _SECONDS_BETWEEN_LINES:
            self.last_line = time.monotonic()
            self.console.print(f"{self.verb} {self.done}/{self.total} {trouble}".rstrip())
