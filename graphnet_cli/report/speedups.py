"""What a report says of each compiler: a summary for each dtype, and a plot of speedup against error."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from graphnet_cli.diagnostics import Code
from graphnet_cli.report import text
from graphnet_cli.results import Report, Result, Verdict

_LEAST, _MOST = 1e-7, 1e7  # a figure beyond these stretches no axis, and is drawn at its edge, as an error of 0 is
_MOST_TICKS = 6
_COLUMNS, _LINES = 56, 9  # of the plot in plain text
_NOT_THE_SCORE = (
    "A compiler's speedup is the geometric mean of the rows that it passed. It is not GraphNet's ES(t), which counts "
    "failures too: for that, run GraphNet's test_compiler on the converted samples, and then its analysis of the log."
)


@dataclass(frozen=True)
class Summary:
    """How one compiler did in one dtype. It is an entry of `compilers` in the JSON report."""

    name: str
    version: str | None  # merged reports may hold several, with semicolons between them
    dtype: str
    compiled: int
    passed: int
    inaccurate: int
    crashed: int
    timed: int  # only rows that passed count, since a wrong result earns no speedup
    speedup: float | None  # the geometric mean of those

    def __str__(self) -> str:
        name = f"{self.name} ({self.version})" if self.version else self.name
        counts = (
            f"{self.passed:,} of {self.compiled:,} passed, {self.inaccurate:,} inaccurate, {self.crashed:,} crashed"
        )
        mean = f" Speedup over eager: {text.times(self.speedup)}, the geometric mean of {self.timed:,} that passed."
        return text.printable(f"{name} in {self.dtype}: {counts}.{mean if self.timed else ''}")


def summary(suite: Sequence[Result]) -> Summary | None:
    """Sum up rows of one compiler and dtype. Return None if none of them got as far as the compiler."""
    if not (rows := [row for row in suite if row.compiler]):
        return None
    codes, passed = Counter(row.code for row in rows), [row for row in rows if row.verdict is Verdict.PASSED]
    speedups = list(filter(None, map(_speedup, passed)))
    version = "; ".join(sorted({row.compiler.version for row in rows if row.compiler and row.compiler.version}))
    counts = len(rows), len(passed), codes[Code.COMPILER_INACCURATE], codes[Code.COMPILER_CRASH], len(speedups)
    mean = round(geometric_mean(speedups), 4) if speedups else None
    return Summary(rows[0].compiler_name, version or None, rows[0].dtype, *counts, mean)


def summaries(report: Report) -> list[Summary]:
    return list(filter(None, map(summary, text.suites([row for row in report.samples if row.compiler]).values())))


def sentences(report: Report) -> Iterator[str]:
    yield from map(str, found := summaries(report))
    if report.compilers and (rest := sum(not row.compiler for row in report.samples)):
        yield f"No verdict on the compiler for {text.plural(rest, 'row')}; each says why."
    if any(each.timed for each in found):
        yield _NOT_THE_SCORE


@dataclass(frozen=True)
class Axis:
    """A logarithmic axis, from one power of its base to another."""

    base: int
    low: int
    high: int

    @classmethod
    def holding(cls, values: Iterable[float], base: int) -> "Axis":
        powers = [math.log(value, base) for value in values if _LEAST < value < _MOST] or [0.0]
        return cls(base, math.ceil(min(powers)) - 1, math.floor(max(powers)) + 1)

    def place(self, value: float) -> float:
        """Return how far along the axis a value lies, from 0 to 1."""
        power = math.log(value, self.base) if value > 0 else self.low
        return min(max((power - self.low) / (self.high - self.low), 0.0), 1.0)

    @property
    def ticks(self) -> list[float]:
        step = math.ceil((self.high - self.low) / _MOST_TICKS)
        return [float(self.base) ** power for power in range(self.low, self.high + 1) if power % step == 0]


@dataclass(frozen=True)
class Plot:
    errors: Axis
    speedups: Axis
    points: list[tuple[Result, float, float]]  # each with its places on the two axes


def plot_of(rows: Sequence[Result]) -> Plot | None:
    found = [(row, x, y) for row in rows if (x := text.error_of(row)) is not None and (y := _speedup(row))]
    errors, speedups = Axis.holding([x for _, x, _ in found], 10), Axis.holding([1, *(y for _, _, y in found)], 2)
    return Plot(errors, speedups, [(row, errors.place(x), speedups.place(y)) for row, x, y in found]) if found else None


def plain_plot(rows: Sequence[Result]) -> list[str]:
    """Draw the plot in ASCII, if it has two points or more. Where there are several compilers, each has a letter."""
    if not (plot := plot_of(rows)) or len(plot.points) < 2:
        return []

    def line_of(place: float) -> int:
        return round((1 - place) * (_LINES - 1))

    names = sorted({row.compiler_name for row, _, _ in plot.points})
    marks = {name: chr(ord("a") + at) + chr(ord("A") + at) if names[1:] else "ox" for at, name in enumerate(names)}
    key = [f"{marks[name][0]} {short}" for name, short in zip(names, text.short_names(names), strict=True)]
    grid = [["." if line == line_of(plot.speedups.place(1)) else " "] * _COLUMNS for line in range(_LINES)]
    for row, x, y in sorted(plot.points, key=lambda point: point[0].verdict is not Verdict.PASSED):  # failures on top
        grid[line_of(y)][round(x * (_COLUMNS - 1))] = marks[row.compiler_name][row.verdict is not Verdict.PASSED]
    labels = {line_of(plot.speedups.place(tick)): f"{tick:g}x" for tick in (*plot.speedups.ticks, 1)}
    scale = ""
    for tick in plot.errors.ticks:
        scale = scale.ljust(round(plot.errors.place(tick) * (_COLUMNS - 1))) + f"{tick:g}"
    return [
        f"Speedup against error ({', '.join(key) + '; a capital did not pass' if key[1:] else 'o passed, x did not'})",
        *(f"{labels.get(at, ''):>8} |{''.join(cells)}".rstrip() for at, cells in enumerate(grid)),
        f"{'':>8} +{'-' * _COLUMNS}",
        f"{'':>10}{scale}",
    ]


def _speedup(row: Result) -> float | None:
    return row.compiler.speedup if row.compiler else None
