"""How the conversions do on the values of GraphNet's compiler benchmark."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from graphnet_cli.options import HALF_NAMES
from graphnet_cli.report import text
from graphnet_cli.results import Report, Result

KINDS = ("fit", "zero", "inaccurate", "non-finite", "no-reference")


@dataclass(frozen=True)
class Census:
    """How many of one dtype's conversions are of each kind."""

    dtype: str
    counts: dict[str, int]  # without `--benchmark-list`, only `zero` and `non-finite` are looked for
    fit_and_passed: int
    float32_outputs: list[str]  # the samples that have one

    @property
    def was_compared(self) -> bool:
        return any(self.counts[kind] for kind in ("fit", "inaccurate", "no-reference"))


def censuses(report: Report) -> list[Census]:
    dtypes = sorted({row.dtype for row in report.samples}.intersection(HALF_NAMES))
    return [_census(dtype, [row for row in report.samples if row.dtype == dtype]) for dtype in dtypes]


def sentences(report: Report) -> Iterator[str]:
    was_asked = any(run.options.get("benchmark") for run in report.runs)
    for census in censuses(report):
        start, counts = f"On the benchmark's values, in {census.dtype}:", census.counts
        if was_asked or census.was_compared:
            untried = sum(row.dtype == census.dtype for row in report.samples) - sum(counts.values())
            said = [f"{count:,} {kind}" for kind, count in counts.items()]
            said += [f"{untried:,} not tried"] if untried else []
            wide = f"{len(census.float32_outputs):,} with a float32 output"
            yield f"{start} {', '.join(said)}; {census.fit_and_passed:,} fit and passed; {wide}."
        elif any(counts.values()):
            words = {"zero": "zero (an output of only zeros tests no compiler)"}
            said = [f"{count:,} {words.get(kind, kind)}" for kind, count in counts.items() if count]
            yield f"{start} {', '.join(said)}."


def named(report: Report) -> dict[str, list[str]]:
    """Name the rows that a user may want to look into, under a title for each kind."""
    groups = {f"Benchmark: {kind}": [row for row in report.samples if row.benchmark == kind] for kind in KINDS[1:]}
    groups["With a float32 output"] = [row for row in report.samples if row.benchmark and has_a_float32_output(row)]
    return {title: list(map(text.label, rows)) for title, rows in groups.items() if rows}


def has_a_float32_output(row: Result) -> bool:
    """True if a conversion returns float32, which GraphNet's benchmark holds to float32's tolerance."""
    return bool(row.float32_outputs) and row.dtype in HALF_NAMES and row.verdict.is_written


def _census(dtype: str, rows: list[Result]) -> Census:
    counts = Counter(row.benchmark for row in rows)
    wide = [row.sample for row in rows if has_a_float32_output(row)]
    return Census(dtype, {kind: counts[kind] for kind in KINDS}, sum(row.is_fit_to_benchmark for row in rows), wide)
