"""`graphnet reduce` in a terminal: its progress, and its result."""

import shlex
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from graphnet_cli.explanation import Reduction
from graphnet_cli.report import text
from graphnet_cli.report.terminal import print_commands, print_diagnosis, print_wrapped


class ReductionProgress:
    """Prints a line on standard error for each smaller result, and counts the trials."""

    def __init__(self, sample: Path) -> None:
        self.console = Console(stderr=True, highlight=False)
        columns = (SpinnerColumn("line"), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
        self.bar = Progress(*columns, console=self.console, transient=True)
        self.task = self.bar.add_task(text.printable(f"checking {sample}"), total=None)
        self.trials, self.calls = 0, -1

    def describe(self) -> str:
        return self.bar.tasks[0].description

    def show(self, code: str, calls: int) -> None:
        if calls != self.calls:
            when = f"trial {self.trials}" if self.trials else "the whole sample"
            self.console.print(Text(f"{when}: {code} with {text.plural(calls, 'call')}", "dim"))
        self.trials, self.calls = self.trials + 1, calls
        self.bar.update(self.task, description=f"trial {self.trials}; Ctrl-C keeps {text.plural(calls, 'call')}")


def print_reduction(console: Console, reduction: Reduction, command: str) -> None:
    row = reduction.result
    if reduction.script:  # the usual help is to reduce it
        row = replace(row, help="send the script to the compiler's maintainers")
    print_diagnosis(console, row)
    console.print()
    size = f"{reduction.calls:,} of {text.plural(reduction.calls_before, 'call')}"
    print_wrapped(console, "", f"Wrote {reduction.path}: {size}.", "bold")
    for note in reduction.notes:
        print_wrapped(console, "note: ", note)
    if reduction.warning:
        print_wrapped(console, "warning: ", reduction.warning, "yellow")
    if reduction.script:
        print_commands(console, "For a bug report, with nothing but torch", [shlex.join(["python", reduction.script])])
    print_commands(console, "To see the failure", [command])
