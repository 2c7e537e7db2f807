"""How far one value that a module gives is from the model's own, in figures and in words."""

import math
from dataclasses import dataclass

from graphnet_cli.verify.expected import UNRELATED
from graphnet_cli.verify.metric import Deviation, Metric


@dataclass(frozen=True)
class Comparison:
    name: str  # such as `result['logits'] of example 1`
    deviation: Deviation | None  # None if the model's own is NaN
    mismatch: str = ""  # of dtype or shape

    @property
    def judged(self) -> Deviation | None:
        """A value of another dtype is a miss, however near it is."""
        return UNRELATED if self.mismatch else self.deviation


def worst_error(comparisons: list[Comparison]) -> float:
    return max((item.deviation.error for item in comparisons if item.deviation), default=0.0)


def worst_of(comparisons: list[Comparison], metric: Metric) -> Comparison:
    return max(comparisons, key=lambda item: metric.share(item.judged or Deviation()), default=Comparison("", None))


def describe(found: Comparison, metric: Metric) -> str:
    off = found.deviation or Deviation()
    if found.mismatch:
        return f"{found.name} {found.mismatch}"
    if off.error > metric.tolerance:
        return f"the error of {found.name} is {off.error:.2g}; the tolerance is {metric.tolerance:.2g}"
    if math.isinf(off.worst_element):
        return f"some elements of {found.name} are not the model's own"
    return (
        f"an element of {found.name} errs by {off.worst_element:.2g} of its size; {metric.worst_element:.2g} is allowed"
    )
