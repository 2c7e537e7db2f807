"""Progress on standard error: a bar in a terminal, and a line once a minute in a log."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.text import Text

from graphnet_cli.report.text import printable
from graphnet_cli.results import Result

_SECONDS_BETWEEN_LINES = 60


@contextmanager
def heartbeat(describe: Callable[[], str], bar: Progress | None = None) -> Iterator[None]:
    """Show `bar` in a terminal. In a log, print `describe()` once a minute, since CI services end a silent job."""
    console, has_ended = Console(stderr=True, highlight=False), threading.Event()

    def beat() -> None:
        while not console.is_terminal and not has_ended.wait(_SECONDS_BETWEEN_LINES):
            console.print(Text(printable(describe())), soft_wrap=True)

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        if bar and console.is_terminal:
            bar.start()
        yield
    finally:
        has_ended.set()
        thread.join()
        if bar and console.is_terminal:
            bar.stop()


class Tracker:
    """Counts the jobs of a run that are done, and knows those that are running."""

    def __init__(self, verb: str, total: int) -> None:
        self.console = Console(stderr=True, highlight=False)
        columns = (TextColumn(verb), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn())
        trouble = TextColumn("{task.fields[trouble]}", style="red")
        self.bar = Progress(*columns, trouble, console=self.console, transient=True, refresh_per_second=4)
        self.task = self.bar.add_task(verb, total=total, trouble="")
        self.verb, self.total, self.done, self.failing = verb, total, 0, 0
        self.running: dict[str, float] = {}  # when each began
        self.said: set[str] = set()

    def say(self, news: str) -> None:
        """Print news once, however many workers have it."""
        if news not in self.said:
            self.said.add(news)
            self.console.print(Text(printable(news)), soft_wrap=True)

    @contextmanager
    def working_on(self, label: str) -> Iterator[None]:
        self.running[label] = monotonic()
        try:
            yield
        finally:
            del self.running[label]

    def advance(self, results: Sequence[Result]) -> None:
        self.done += 1
        self.failing += not all(result.verdict.is_written for result in results)
        self.bar.update(self.task, completed=self.done, trouble=f"{self.failing} failing" if self.failing else "")

    def describe(self) -> str:
        running = [f"{label} ({monotonic() - began:,.0f} s)" for label, began in self.running.copy().items()]
        now = f"running {', '.join(running)}" if running else "waiting for a worker"
        return f"{self.verb}: {self.done}/{self.total} done, {self.failing} failing; {now}"
