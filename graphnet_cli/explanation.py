"""Plain records of what `graphnet explain` and `graphnet reduce` show."""

from dataclasses import dataclass

from graphnet_cli.diagnostics import Finding, rounded
from graphnet_cli.results import Result


@dataclass(frozen=True)
class Peak:
    """The largest finite magnitude in a value of the original."""

    size: float
    room: float  # how many times it fits into the target dtype's range
    is_bound: bool  # the value may be smaller
    is_rounded: bool  # false if the conversion keeps the value wide

    @property
    def figure(self) -> str:
        """Give the size to three digits, or to as many as show on which side of the range's end it lies."""
        return f"{rounded(self.size, self.size * self.room, digits=3):g}"


@dataclass(frozen=True)
class Step:
    """One operation of an explained sample. Its error and peak are None where no rerun measured them."""

    node: str
    op: str
    line: int | None
    source: str
    operands: tuple[str, ...]
    dtype: str
    reason: str
    casts: tuple[str, ...]
    literals: tuple[str, ...]
    is_input: bool
    module: str | None  # its path; or "after" and a path, if the graph names none for this step
    layer: str  # the same for the steps that repeat one layer
    error: float | None = None
    share: float = 0.0  # of the outputs' error, that this step adds or magnifies
    peak: Peak | None = None


@dataclass(frozen=True)
class Overflow:
    """The first value that is inf or NaN where the original's is finite."""

    node: str
    finding: Finding
    is_repaired: bool


@dataclass(frozen=True)
class Timing:
    """The seconds that each graph took for its first `calls`, which are fewer than `all_calls` if time ran out."""

    device: str
    original: float
    converted: float
    calls: int
    all_calls: int
    has_half_arithmetic: bool


@dataclass(frozen=True)
class Explanation:
    result: Result
    steps: tuple[Step, ...]
    sizes: tuple[str, ...]
    overflow: Overflow | None = None
    timing: Timing | str | None = None  # a string says why nothing was timed


@dataclass(frozen=True)
class Reduction:
    path: str
    result: Result
    calls_before: int
    calls: int
    is_cut: bool  # false if the whole sample was written
    notes: tuple[str, ...]
    warning: str | None
    script: str | None = None  # the path of one that shows a compiler's failure
