"""The verdict of a rerun, as a pure function of what was measured. There is no other route to `passed`."""

from dataclasses import dataclass

from graphnet_cli.diagnostics import Code
from graphnet_cli.options import DEFAULT_TOLERANCE
from graphnet_cli.results import Verdict

# One element may err by this many tolerances. In sound conversions of real models the worst reaches about half of it.
_ELEMENT_TOLERANCES = 3
# Activations are rounded too, which about doubles the error. So weights that take half the tolerance take too much.
_CHAOTIC_FROM = 0.5
# An error of more than this many times what rounding the weights causes has another cause.
_EXPLAINED_UP_TO = 5
# But an output that the weights' rounding moves by this share of itself is noise, as a sum is that cancels exactly.
_NOISE_FROM = 0.5

_FAILURES = (Code.CRASH, Code.GRAPH_CHANGED, Code.NON_FINITE, Code.INACCURATE)
_GRAVEST_FIRST = (Code.INACCURATE, Code.ORIGINAL_NON_FINITE, Code.NO_SIGNAL, Code.NEAR_TIES, Code.CHAOTIC, None)


@dataclass(frozen=True)
class Bounds:
    """The most that each figure of a `Deviation` may be."""

    error: float
    worst_element: float

    @classmethod
    def of(cls, tolerance: float, dtype: str) -> "Bounds":
        """The bound on elements is there to see ruins, so a tolerance below the default leaves it as it is.

        Mere rounding puts the worst of many elements at five times the error: it would halve what the user asked for.
        """
        return cls(tolerance, _ELEMENT_TOLERANCES * max(tolerance, DEFAULT_TOLERANCE.get(dtype, 0.0)))


@dataclass(frozen=True)
class Deviation:
    """How far a tensor is from the original's."""

    error: float = 0.0  # the relative L2 error; for integers, the share that differs
    worst_element: float = 0.0  # relative to that element's own size plus the tensor's root mean square

    def share_of(self, bounds: Bounds) -> float:
        return max(self.error / bounds.error, self.worst_element / bounds.worst_element)

    def worst_with(self, other: "Deviation") -> "Deviation":
        return Deviation(max(self.error, other.error), max(self.worst_element, other.worst_element))


@dataclass(frozen=True)
class OutputEvidence:
    """Of one output or written argument, at the worst of the draws. The last two are measured only if it is off."""

    deviation: Deviation | None  # None if the original's is NaN at every draw
    is_silent: bool = False  # the original's is all zeros, though it is computed from drawn values
    given_choices: Deviation | None = None  # with the original's choices, where its own differ only among near ties
    by_weights: Deviation | None = None  # how far rounding only the matmuls' weights moves the original's


@dataclass(frozen=True)
class Evidence:
    outputs: tuple[OutputEvidence, ...] = ()
    crashed: bool = False
    original_crashed: bool = False
    constants_matter: bool = False  # the original, given the conversion's constants, computes other bits
    overflowed: bool = False  # a value is inf or NaN where the original's is finite
    has_ruined_part: bool = False  # whole numbers are changed, or an addend is lost
    nodes_are_accurate: bool = False  # each node and each cast, on the original's operands
    holds_in_range: bool = False  # drawn weights take values out of the range, and it holds at another scale


def decide(evidence: Evidence, bounds: Bounds) -> Code | None:
    """Why the conversion has not passed; None if it has."""
    if evidence.crashed:
        return Code.CRASH
    if evidence.original_crashed:
        return Code.ORIGINAL_CRASHES
    if evidence.constants_matter:
        return Code.GRAPH_CHANGED
    if evidence.holds_in_range:
        return Code.OUT_OF_RANGE_WHEN_DRAWN
    if evidence.overflowed:
        return Code.NON_FINITE
    if evidence.has_ruined_part:
        return Code.INACCURATE
    codes = [decide_output(output, evidence.nodes_are_accurate, bounds) for output in evidence.outputs]
    return min(codes, key=_GRAVEST_FIRST.index, default=None)


def decide_output(output: OutputEvidence, nodes_are_accurate: bool, bounds: Bounds) -> Code | None:
    if output.deviation is None:
        return Code.ORIGINAL_NON_FINITE
    off = output.deviation.share_of(bounds)
    if off <= 1:
        return Code.NO_SIGNAL if output.is_silent else None
    if output.given_choices and output.given_choices.share_of(bounds) <= 1:
        return Code.NEAR_TIES
    return Code.CHAOTIC if nodes_are_accurate and _is_chaotic(off, output.by_weights, bounds) else Code.INACCURATE


def _is_chaotic(off: float, by_weights: Deviation | None, bounds: Bounds) -> bool:
    if by_weights is None:
        return False
    unavoidable = by_weights.share_of(bounds)
    return by_weights.error > _NOISE_FROM or (unavoidable > _CHAOTIC_FROM and off <= _EXPLAINED_UP_TO * unavoidable)


def verdict_of(code: Code | None) -> Verdict:
    return Verdict.PASSED if code is None else Verdict.FAILED if code in _FAILURES else Verdict.UNVERIFIED
