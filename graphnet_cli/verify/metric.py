"""How far a result is from the original's, and how far it may be."""

from dataclasses import dataclass

import torch

from graphnet_cli.options import DEFAULT_TOLERANCE, dtype_name

# One element may err by this many tolerances. In sound conversions of real models the worst reaches about half of it.
_ELEMENT_TOLERANCES = 3


@dataclass(frozen=True)
class Deviation:
    error: float = 0.0  # the relative L2 error; for integers, the share that differs
    worst_element: float = 0.0  # relative to that element's own size plus the tensor's root mean square

    def worst_with(self, other: "Deviation") -> "Deviation":
        return Deviation(max(self.error, other.error), max(self.worst_element, other.worst_element))


@dataclass(frozen=True)
class Metric:
    """What a conversion is held to."""

    dtype: torch.dtype
    tolerance: float
    may_stay_wide: bool = False  # it does not claim to be in `dtype`, or the user's own rules keep it wide

    @property
    def ruin_tolerance(self) -> float:
        """For elements and parts. These bounds are there to see ruins, so a tolerance below the default leaves them.

        Mere rounding puts the worst of many elements at five times the error: it would halve what the user asked for.
        """
        return max(self.tolerance, DEFAULT_TOLERANCE.get(dtype_name(self.dtype), 0.0))

    @property
    def worst_element(self) -> float:
        return _ELEMENT_TOLERANCES * self.ruin_tolerance

    def share(self, deviation: Deviation) -> float:
        """How much of what is allowed it takes. Above 1 is a miss."""
        return max(deviation.error / self.tolerance, deviation.worst_element / self.worst_element)
