"""What one rerun shows, as a pure function of what was measured."""

from dataclasses import dataclass

from graphnet_cli.diagnostics import Code
from graphnet_cli.verify.metric import Deviation, Metric

# Rounding activations too about doubles the error, so none passes if the weights alone take half the tolerance.
_CHAOTIC_FROM = 0.5
# An error of more than this many times what rounding the weights causes has another cause.
_EXPLAINED_UP_TO = 5
# But an output that the weights' rounding moves by this share of itself is noise, as a sum is that cancels exactly.
_NOISE_FROM = 0.5
# Other values give other errors, so repair also acts on one above this share of what is allowed.
NEAR_MISS = 0.7
_FAR_ABOVE_THE_FLOOR = 15

GRAVEST_FIRST = (
    *(Code.CRASH, Code.ORIGINAL_CRASHES, Code.GRAPH_CHANGED, Code.HALF_ACCUMULATION, Code.NON_FINITE, Code.INACCURATE),
    *(Code.ORIGINAL_NON_FINITE, Code.NO_SIGNAL, Code.NEAR_TIES, Code.CHAOTIC, None),
)


@dataclass(frozen=True)
class Part:
    """The worst part of one result: a row, a column, the change made to an argument, or the whole."""

    name: str = ""
    share: float = 0.0  # of the error that would ruin it
    error: float = 0.0  # relative to its own spread
    over_floor: float = 0.0  # the most times that any part errs more than it would with the tail in float32

    @property
    def is_near_ruin(self) -> bool:
        """Or so far above the floor that a few casts are well spent, though it is within the tolerance.

        A box of 12 pixels at x = 900 is 4 pixels off in bfloat16, and 0.05 off if its anchor is added in float32.
        """
        return self.share > NEAR_MISS or self.over_floor > _FAR_ABOVE_THE_FLOOR


@dataclass(frozen=True)
class OutputEvidence:
    """Of one output or written argument. The last two are measured only if it is off."""

    deviation: Deviation | None  # None if the original's is NaN
    part: Part = Part()
    cast_back: Part = Part()  # the same, had the tail run in float32 and only its result been rounded
    is_silent: bool = False  # the original's is all zeros, though it is computed from drawn values
    given_choices: Deviation | None = None  # with the original's choices, where its own differ only among near ties
    by_weights: Deviation | None = None  # how far rounding only the matmuls' weights moves the original's


@dataclass(frozen=True)
class Evidence:
    outputs: tuple[OutputEvidence, ...] = ()
    crashed: bool = False
    original_crashed: bool = False
    constants_matter: bool = False  # the original, given the conversion's constants, computes other bits
    has_long_sum: bool = False  # which CUDA would round at every step
    overflowed: bool = False  # a value is inf or NaN where the original's is finite
    nodes_are_accurate: bool = False  # each node and each cast, on the original's operands


def decide(evidence: Evidence, metric: Metric) -> Code | None:
    """Why the conversion has not held; None if it has."""
    facts = {
        Code.CRASH: evidence.crashed,
        Code.ORIGINAL_CRASHES: evidence.original_crashed,
        Code.GRAPH_CHANGED: evidence.constants_matter,
        Code.HALF_ACCUMULATION: evidence.has_long_sum,
        Code.NON_FINITE: evidence.overflowed,
    }
    codes = [decide_output(output, evidence.nodes_are_accurate, metric) for output in evidence.outputs]
    return min((*filter(facts.get, facts), *codes), key=GRAVEST_FIRST.index, default=None)


def decide_output(output: OutputEvidence, nodes_are_accurate: bool, metric: Metric) -> Code | None:
    if output.deviation is None:
        return Code.ORIGINAL_NON_FINITE
    off = metric.share(output.deviation)
    if off <= 1:
        return Code.INACCURATE if output.part.share > 1 else Code.NO_SIGNAL if output.is_silent else None
    if output.given_choices and metric.share(output.given_choices) <= 1:
        return Code.NEAR_TIES
    return Code.CHAOTIC if nodes_are_accurate and _is_chaotic(off, output.by_weights, metric) else Code.INACCURATE


def _is_chaotic(off: float, by_weights: Deviation | None, metric: Metric) -> bool:
    if by_weights is None:
        return False
    unavoidable = metric.share(by_weights)
    return by_weights.error > _NOISE_FROM or (unavoidable > _CHAOTIC_FROM and off <= _EXPLAINED_UP_TO * unavoidable)
