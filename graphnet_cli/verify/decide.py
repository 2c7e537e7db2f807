"""The one decision: from what was seen of a subject to the code of its row."""

import math
from dataclasses import dataclass

from graphnet_cli.diagnostics import Code
from graphnet_cli.verify.compare import Comparison

GRAVEST_FIRST = (
    *(Code.CRASH, Code.ORIGINAL_CRASHES, Code.GRAPH_CHANGED, Code.HALF_ACCUMULATION, Code.NON_FINITE, Code.INACCURATE),
    *(Code.NOT_COMPILED, Code.ORIGINAL_NON_FINITE, Code.NO_SIGNAL, Code.NEAR_TIES, Code.CHAOTIC, Code.NOT_COMPARED),
    None,
)
_OF_A_COMPILER: dict[Code | None, Code] = {
    Code.CRASH: Code.COMPILER_CRASH,
    Code.NON_FINITE: Code.COMPILER_INACCURATE,
    Code.INACCURATE: Code.COMPILER_INACCURATE,
}


@dataclass(frozen=True)
class Evidence:
    """What was seen of one subject: its results beside the reference's, and the facts that no result shows."""

    results: tuple[Comparison, ...] = ()
    crash: str | None = None  # what the subject raised
    original_crashed: bool = False
    constants_matter: bool = False  # the original, given the conversion's constants, computes other bits
    has_long_sum: bool = False  # which CUDA would round at every step
    overflowed: bool = False  # a value on the way is inf or NaN where the original's is finite
    is_of_a_compiler: bool = False
    ran_eagerly: bool = False  # the compiler has handed the work back to eager

    @property
    def error(self) -> float:
        return max((result.error for result in self.results), default=0.0)

    @property
    def share(self) -> float:
        """The worst result's error as a share of what is allowed, its parts aside. Above 1 is a miss."""
        return max((result.share for result in self.results), default=0.0)

    def worst(self, code: Code | None) -> Comparison | None:
        """Return the result with the largest error among those that give `code`."""
        return max((item for item in self.results if code_of(item) is code), key=lambda item: item.error, default=None)


def decide(evidence: Evidence) -> Code | None:
    """Return the gravest reason why the subject has not passed, or None if it has."""
    facts = {
        Code.CRASH: evidence.crash is not None,
        Code.ORIGINAL_CRASHES: evidence.original_crashed,
        Code.GRAPH_CHANGED: evidence.constants_matter,
        Code.HALF_ACCUMULATION: evidence.has_long_sum,
        Code.NON_FINITE: evidence.overflowed,
        Code.NOT_COMPILED: evidence.ran_eagerly,
    }
    code = min((*filter(facts.get, facts), *map(code_of, evidence.results)), key=GRAVEST_FIRST.index, default=None)
    return _OF_A_COMPILER.get(code, code) if evidence.is_of_a_compiler else code


def code_of(result: Comparison) -> Code | None:
    """Return the failure code of one result, or None. Near ties or chaos, if found, replace `inaccurate`."""
    if result.mismatch:
        return Code.INACCURATE
    if result.unread:
        return Code.NOT_COMPARED
    if result.deviation is None:
        return Code.ORIGINAL_NON_FINITE
    if math.isinf(result.error):
        return Code.NON_FINITE
    if result.is_miss:
        return result.excuse or Code.INACCURATE
    return Code.NO_SIGNAL if result.is_silent else None
