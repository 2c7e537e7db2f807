"""What a report says of a compiler: a summary for each dtype, and the layout of a plot of speedup against error."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from graphnet_cli.diagnostics import Code
from graphnet_cli.report import text
from graphnet_cli.results import Report, Result, Verdict

_LEAST, _MOST = 1e-7, 1e7  # a figure beyond these stretches no axis, and is drawn at its edge, as an error of 0 is
_MOST_TICKS = 6
_COLUMNS, _LINES = 56, 9  # of the plot in plain text


@dataclass(frozen=True)
class Summary:
    name: str
    dtype: str
    compiled: int
    passed: int
    inaccurate: int
    crashed: int
    timed: int  # of those that passed: a wrong result earns no speedup
    speedup: float | None  # their geometric mean


def summaries(report: Report) -> list[Summary]:
    groups = defaultdict(list)
    for row in report.samples:
        if row.compiler:
            groups[row.compiler.name, row.dtype].append(row)
    return [_summary(name, dtype, rows) for (name, dtype), rows in sorted(groups.items())]


def has_a_compiler(report: Report) -> bool:
    return any(run.options.get("compiler") for run in report.runs) or any(row.compiler for row in report.samples)


def sentences(report: Report) -> Iterator[str]:
    for each in summaries(report):
        counts = (
            f"{each.passed:,} of {each.compiled:,} passed, {each.inaccurate:,} inaccurate, {each.crashed:,} crashed"
        )
        mean = f" Speedup over eager: {text.times(each.speedup)}, the geometric mean of {each.timed:,} that passed."
        yield text.printable(f"{each.name} in {each.dtype}: {counts}.{mean if each.timed else ''}")
    if has_a_compiler(report) and (rest := sum(not row.compiler for row in report.samples)):
        yield f"No verdict on the compiler for {text.plural(rest, 'row')}; each says why."


@dataclass(frozen=True)
class Axis:
    """Logarithmic, from one power of its base to another."""

    base: int
    low: int
    high: int

    @classmethod
    def holding(cls, values: Iterable[float], base: int) -> "Axis":
        powers = [math.log(value, base) for value in values if _LEAST < value < _MOST] or [0.0]
        return cls(base, math.ceil(min(powers)) - 1, math.floor(max(powers)) + 1)

    def place(self, value: float) -> float:
        """From 0 to 1."""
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
    """None if no row has both figures."""
    found = [(row, row.error, speedup) for row in rows if row.error is not None and (speedup := speedup_of(row))]
    if not found:
        return None
    errors = Axis.holding([error for _, error, _ in found], 10)
    speedups = Axis.holding([1.0, *(speedup for _, _, speedup in found)], 2)
    return Plot(errors, speedups, [(row, errors.place(x), speedups.place(y)) for row, x, y in found])


def plain_plot(rows: Sequence[Result]) -> list[str]:
    """The lines of the plot in ASCII; none for fewer than two points."""
    if not (plot := plot_of(rows)) or len(plot.points) < 2:
        return []

    def line_of(place: float) -> int:
        return round((1 - place) * (_LINES - 1))

    level = line_of(plot.speedups.place(1))
    grid = [["." if line == level else " "] * _COLUMNS for line in range(_LINES)]
    for row, x, y in sorted(plot.points, key=lambda point: point[0].verdict is not Verdict.PASSED):  # failures on top
        grid[line_of(y)][round(x * (_COLUMNS - 1))] = "o" if row.verdict is Verdict.PASSED else "x"
    labels = {line_of(plot.speedups.place(tick)): f"{tick:g}x" for tick in (*plot.speedups.ticks, 1)}
    scale = ""
    for tick in plot.errors.ticks:
        scale = scale.ljust(round(plot.errors.place(tick) * (_COLUMNS - 1))) + f"{tick:g}"
    return [
        "Speedup against error (o passed, x did not)",
        *(f"{labels.get(at, ''):>8} |{''.join(cells)}".rstrip() for at, cells in enumerate(grid)),
        f"{'':>8} +{'-' * _COLUMNS}",
        f"{'':>10}{scale}",
    ]


def speedup_of(row: Result) -> float | None:
    return row.compiler.speedup if row.compiler else None


def _summary(name: str, dtype: str, rows: list[Result]) -> Summary:
    codes, passed = Counter(row.code for row in rows), [row for row in rows if row.verdict is Verdict.PASSED]
    speedups = list(filter(None, map(speedup_of, passed)))
    counts = len(rows), len(passed), codes[Code.COMPILER_INACCURATE], codes[Code.COMPILER_CRASH], len(speedups)
    return Summary(name, dtype, *counts, round(geometric_mean(speedups), 4) if speedups else None)
