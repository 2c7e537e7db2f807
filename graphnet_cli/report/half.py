"""`graphnet half` in a terminal: its progress, what a plain cast does, the cure, and the figures side by side."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from graphnet_cli.report import text
from graphnet_cli.report.progress import heartbeat
from graphnet_cli.report.terminal import plain_table, print_commands, print_diagnosis, print_repairs, print_wrapped
from graphnet_cli.results import Result, Verdict


class HalfProgress:
    """Shows the steps on standard error: with a spinner in a terminal, and with a line each in a log."""

    def __init__(self) -> None:
        self.console, self.trials = Console(stderr=True, highlight=False), 0

    @contextmanager
    def step(self, description: str) -> Iterator[None]:
        if not self.console.is_terminal:
            self.console.print(Text(description))
        columns = (SpinnerColumn("line"), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
        bar = Progress(*columns, console=self.console, transient=True)
        bar.add_task(description, total=None)
        with heartbeat(lambda: f"still {description}", bar):
            yield

    def show_trial(self, error: float) -> None:
        self.trials += 1
        self.console.print(Text(f"trial {self.trials}: error {_figure(error)}", "dim"))


def plain_cast(dtype: str) -> str:
    return "model.half()" if dtype == "float16" else "model.bfloat16()"


def print_plain_cast(console: Console, result: Result) -> None:
    if result.verdict is Verdict.PASSED:
        holds = f"{plain_cast(result.dtype)} holds on these examples, with an error of {_figure(result.error)}."
        print_wrapped(console, "", holds, "bold")
        gain = (
            "You may not need graphnet: that also halves activations and any KV cache, and our copy only the weights."
        )
        print_wrapped(console, "", gain)
    else:
        print_wrapped(console, "", f"{plain_cast(result.dtype)} fails.", "bold")
        print_diagnosis(console, replace(result, help="keep part of the model in float32; a cure is sought next"))


def print_cure(console: Console, result: Result, others: Mapping[str, Result], warnings: list[str]) -> None:
    """Print the repairs and verdict of a halved model, and a table that sets it beside the rows of `others`."""
    print_repairs(console, result)
    console.print()
    if result.verdict is Verdict.PASSED:
        needs = "" if result.repairs else ", and needs no repair"
        print_wrapped(console, "", f"The copy passed on these examples, on the {_device(result)}{needs}.", "bold green")
        for note in result.notes:
            print_wrapped(console, "note: ", note)
    else:
        print_diagnosis(console, result)
    table = plain_table("", "error", "weights, MB", "peak, MB", "low FLOPs")
    for name, row in {**others, "graphnet": result}.items():
        error = {"crash": "raises", "non-finite": "NaN"}.get(row.code or "", _figure(row.error))
        table.add_row(name, error, _megabytes(row.bytes), _megabytes(row.peak_memory), text.share(row.share_of_flops))
    console.print()
    console.print(table)
    for warning in warnings:
        print_wrapped(console, "warning: ", warning, "yellow")


def print_saved(console: Console, path: Path, dtype: str) -> None:
    console.print()
    call = f'half, _ = api.half(model, [], "{text.short_dtype(dtype)}", rules={str(path)!r})'
    print_commands(console, f"Wrote {path}. To apply it", ["from graphnet_cli import api", call])


def _figure(error: float | None) -> str:
    return "NaN" if error is not None and math.isinf(error) else text.figure(error)


def _megabytes(count: int | None) -> str:
    return "-" if count is None else f"{count / 1e6:{'.3g' if count < 1e8 else ',.0f'}}"


def _device(result: Result) -> str:
    return "CPU" if result.evidence == "cpu" else "GPU"
