"""Plain records of what a run found. `Result` is a row of the JSON report."""

import json
import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypeVar

import msgspec

from graphnet_cli.diagnostics import CURES, Finding

Record = TypeVar("Record")
UNKNOWN_DTYPE = "unknown"  # of a row of `validate` that ended in an error
UNREADABLE = (ValueError, RecursionError, msgspec.ValidationError)


def parse_record(content: bytes, kind: type[Record]) -> Record:
    """Read JSON as one of our dataclasses, or raise one of `UNREADABLE`. Keys of later releases are ignored."""

    def finite(number: str) -> str:
        if not math.isfinite(float(number)):
            raise ValueError(f"it holds {number[:20]}{'...' * (len(number) > 20)}, which is not a finite number")
        return number

    def real(number: str) -> float:
        return float(finite(number))

    parsed = json.loads(content, parse_float=real, parse_constant=real, parse_int=lambda number: int(finite(number)))
    return msgspec.convert(parsed, kind)


class Verdict(StrEnum):
    PASSED = "passed"
    UNVERIFIED = "unverified"
    FAILED = "failed"
    ERROR = "error"

    @property
    def is_written(self) -> bool:
        return self in (Verdict.PASSED, Verdict.UNVERIFIED)

    def fails_run(self, strict: bool) -> bool:
        return not self.is_written or (strict and self is Verdict.UNVERIFIED)


@dataclass(frozen=True)
class Repair:
    """One step of a repair: it keeps some nodes in float32 for a measured reason, or casts the outputs back."""

    reason: str
    nodes: tuple[str, ...]
    precision: str = "float32"  # as an override spells it
    line: int | None = None  # of its first call

    @property
    def widened(self) -> tuple[str, ...]:
        return self.nodes if self.precision == "float32" else ()


@dataclass(frozen=True)
class Profile:
    """Error and range along a graph. Its arguments and calls are cut into stretches, each given at its worst."""

    calls: int
    tolerance: float
    exact_above: float  # a peak up to this is only an upper bound
    lines: tuple[int, ...]  # where each stretch starts
    errors: tuple[float | None, ...]  # the finite ones; None where there is none
    peaks: tuple[float | None, ...]  # in the original, of the values that the conversion rounds
    non_finite: tuple[int, ...] = ()  # the stretches with inf or NaN where the original is finite
    blamed: int | None = None  # the stretch that holds the row's `source`
    arguments: int = 0  # how many the first stretch holds; with none, it holds calls like the others

    def __post_init__(self) -> None:
        if not 0 < len(self.lines) == len(self.errors) == len(self.peaks):
            raise ValueError("a profile needs as many lines as errors and peaks, and at least one")


@dataclass(frozen=True)
class Compilation:
    """What a compiler made of a conversion. The row's `error` is then the compiled graph's."""

    name: str
    eager_error: float | None = None
    speedup: float | None = field(default=None, compare=False)
    compile_seconds: float | None = field(default=None, compare=False)
    version: str | None = None
    seconds: float | None = field(default=None, compare=False)  # of one call of the compiled graph
    eager_seconds: float | None = field(default=None, compare=False)
    traceback: str | None = field(default=None, compare=False)
    cause: str | None = None  # equal for rows that fail for the same reason
    in_float32: bool | None = None  # whether the float32 original fails in the same way; None unless the row failed
    calls: int | None = None  # in the sample's graph

    def __post_init__(self) -> None:
        if self.speedup is not None and self.speedup <= 0:
            raise ValueError("a speedup is a ratio of two times, and so above 0")


@dataclass(frozen=True)
class Result:
    """The verdict on one sample in one dtype."""

    sample: str
    dtype: str
    verdict: Verdict
    evidence: str = "static"
    error: float | None = None
    low_flops: float | None = None
    casts: int | None = None
    device: str | None = None
    peak_memory: int | None = None
    code: str | None = None
    message: str | None = None
    op: str | None = None
    file: str | None = None
    line: int | None = None
    source: str | None = None
    help: str | None = None
    notes: tuple[str, ...] = ()
    repairs: tuple[Repair, ...] = ()
    values: str | None = None
    scale: float | None = None
    flops: int | None = None
    low_values: float | None = None
    bytes: int | None = None
    original_bytes: int | None = None
    float32_outputs: int | None = None
    benchmark: str | None = None
    compiler: Compilation | None = None
    seconds: float | None = field(default=None, compare=False)
    profile: Profile | None = field(default=None, repr=False)
    rule: str | None = None  # a rules file that `help` speaks of
    commands: tuple[str, ...] = ()  # to look into this row; only the command line knows them
    cure: str | None = None  # from `api.half`: the text of a rules file that gives the same copy again
    asked_compiler: str | None = None  # the `--compiler` of this row, even if the sample never got that far

    @classmethod
    def of(
        cls,
        sample: str,
        dtype: str,
        verdict: Verdict,
        finding: Finding | None,
        notes: tuple[str, ...] = (),
        **figures: Any,
    ) -> "Result":
        if finding is None:
            return cls(sample, dtype, verdict, notes=notes, **figures)
        file, line = finding.location or (None, None)
        return cls(
            sample,
            dtype,
            verdict,
            code=finding.code.value,
            message=finding.message,
            op=finding.op,
            file=file,
            line=line,
            source=finding.source,
            help=CURES[finding.code],
            notes=finding.notes + notes,
            **figures,
        )

    @property
    def share_of_flops(self) -> float | None:
        """Return `low_flops`, unless the graph has no FLOPs or is a float32 copy."""
        return None if self.flops == 0 or self.dtype == "float32" else self.low_flops

    @property
    def is_fit_to_benchmark(self) -> bool:
        return self.verdict is Verdict.PASSED and self.benchmark == "fit"

    @property
    def compiler_name(self) -> str:
        return self.compiler.name if self.compiler else self.asked_compiler or ""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.sample, self.dtype, self.compiler_name


@dataclass(frozen=True)
class Shard:
    """Every `count`-th sample by name, from the `index`-th on. Neighbours are alike in size, so the work spreads."""

    index: int
    count: int

    def __post_init__(self) -> None:
        if not 1 <= self.index <= self.count:
            raise ValueError(f"{self} is not I/N with I from 1 to N, such as 1/4")

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"

    def takes(self, position: int) -> bool:
        return position % self.count == self.index - 1


@dataclass(frozen=True)
class Run:
    """What one command was asked to do. `command` is None in the report of a release that did not record it."""

    command: str | None = None
    dtypes: tuple[str, ...] = ()
    shard: Shard | None = None
    listed: bool = False  # a list, or git, picked its samples
    rules: str | None = None  # a digest
    options: dict[str, Any] = field(default_factory=dict)
    finished: bool = True
    idle_patterns: tuple[str, ...] = ()  # warnings that hold unless the pattern matched in another shard
    changed_since: str | None = None
    is_resumable: bool = False  # the same command would skip what this one has done

    @property
    def compilers(self) -> tuple[str, ...]:
        asked = self.options.get("compiler") or []
        return tuple(map(str, asked if isinstance(asked, list) else [asked]))


@dataclass
class Report:
    """The results of a run, or of several merged. `complete` is false if one was cut short, or a shard is absent."""

    samples: list[Result] = field(default_factory=list)
    devices: list[str] = field(default_factory=list)
    strict: bool = False
    complete: bool = True
    runs: list[Run] = field(default_factory=list)
    elsewhere: list[str] = field(default_factory=list)  # samples that were found, but left to other shards
    unconverted: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)  # samples that are gone since a run's `changed_since`
    fail_on: list[str] = field(default_factory=list)  # the codes that fail the run though they are only unverified
    torch: str | None = None  # its version, or several with commas between them
    is_whole: bool = False  # `graphnet report` takes it for all shards, and not for one of them

    @property
    def compilers(self) -> list[str]:
        asked = {name for run in self.runs for name in run.compilers}
        return sorted(asked.union(row.compiler_name for row in self.samples) - {""})

    @property
    def shards(self) -> set[Shard | None]:
        return {run.shard for run in self.runs}

    def is_failed_by(self, row: Result) -> bool:
        """Tell whether a row fails the run if no baseline excuses it."""
        return row.verdict.fails_run(self.strict) or row.code in self.fail_on
