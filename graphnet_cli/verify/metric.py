"""How far a result is from the reference's, and how far it may be."""

import math
from dataclasses import dataclass

import torch

from graphnet_cli.options import dtype_name
from graphnet_cli.thresholds import DEFAULT_TOLERANCE, ELEMENT_TOLERANCES, OVER_AUTOCAST, OVER_EAGER, OVER_FLOOR


@dataclass(frozen=True)
class Deviation:
    error: float = 0.0  # the relative L2 error; for integers, the share that differs
    worst_element: float = 0.0  # relative to that element's own size plus the tensor's root mean square

    def worst_with(self, other: "Deviation") -> "Deviation":
        return Deviation(max(self.error, other.error), max(self.worst_element, other.worst_element))

    def share_of(self, allowed: "Deviation") -> float:
        """Return how much of `allowed` this takes. Above 1 is a miss."""
        return max(self.error / allowed.error, self.worst_element / allowed.worst_element)


@dataclass(frozen=True)
class Yardstick:
    """Another way to compute the same results, with the multiples of its error that a subject may have."""

    name: str
    whole: float
    element: float
    part: float
    # True holds a part to the tolerance of its spread. False holds it to the error that the whole result may have.
    by_spread: bool = True


# The floor is the subject itself but for its tail, so it says nothing of the error of a whole result.
FLOOR = Yardstick("the floor", whole=0, element=0, part=OVER_FLOOR)
EAGER = Yardstick("eager", whole=OVER_EAGER, element=OVER_EAGER, part=OVER_EAGER, by_spread=False)
AUTOCAST = Yardstick("autocast", whole=OVER_AUTOCAST, element=OVER_EAGER, part=OVER_FLOOR)


@dataclass(frozen=True)
class Metric:
    """What a subject's results are held to."""

    dtype: torch.dtype
    tolerance: float
    may_stay_wide: bool = False  # it does not claim to be in `dtype`, or the user's own rules keep it wide
    yardstick: Yardstick = FLOOR

    @property
    def ruin_tolerance(self) -> float:
        """The tolerance for elements and parts. Those bounds look for ruins, so they never fall below the default.

        Mere rounding puts the worst of many elements at five times the error: it would halve what the user asked for.
        """
        return max(self.tolerance, DEFAULT_TOLERANCE.get(dtype_name(self.dtype), 0.0))

    @property
    def worst_element(self) -> float:
        return ELEMENT_TOLERANCES * self.ruin_tolerance

    def allowed(self, of_yardstick: Deviation | None = None) -> Deviation:
        """Return the largest deviation that holds. A yardstick that has overflowed allows nothing more."""
        seen = of_yardstick or Deviation()
        error, element = (figure if math.isfinite(figure) else 0.0 for figure in (seen.error, seen.worst_element))
        return Deviation(
            max(self.tolerance, self.yardstick.whole * error), max(self.worst_element, self.yardstick.element * element)
        )

    def share(self, deviation: Deviation) -> float:
        """Return how much of the tolerance a deviation takes, with no yardstick. Above 1 is a miss."""
        return deviation.share_of(self.allowed())
