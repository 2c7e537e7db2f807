"""Plain records of what a run found. `Result` is a row of the JSON report."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from graphnet_cli.diagnostics import CURES, Finding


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
    """Nodes that were kept in float32 for one measured reason."""

    reason: str
    nodes: tuple[str, ...]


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
    seconds: float | None = None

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

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> "Result":
        """The inverse of `dataclasses.asdict`. Keys added by later releases are ignored."""
        known = {key: value for key, value in row.items() if key in cls.__dataclass_fields__}
        known["verdict"] = Verdict(row["verdict"])
        known["notes"] = tuple(row.get("notes", ()))
        known["repairs"] = tuple(Repair(step["reason"], tuple(step["nodes"])) for step in row.get("repairs", ()))
        return cls(**known)

    @property
    def key(self) -> tuple[str, str]:
        return self.sample, self.dtype


@dataclass
class Report:
    """A run's results. `complete` is false if it was cut short."""

    samples: list[Result] = field(default_factory=list)
    devices: list[str] = field(default_factory=list)
    strict: bool = False
    complete: bool = True


@dataclass(frozen=True)
class Step:
    """One operation of an explained sample."""

    node: str
    op: str
    line: int | None
    source: str
    operands: tuple[str, ...]
    dtype: str
    reason: str
    casts: tuple[str, ...]
    literals: tuple[str, ...]
    error: float | None
    is_input: bool


@dataclass(frozen=True)
class Explanation:
    result: Result
    steps: tuple[Step, ...]
    sizes: tuple[str, ...]
