"""Measure how large a value of the reference is, and how far another value is from it.

A magnitude of `INFINITE` or more stands for infinity. It counts toward no norm, and is compared by its sign.
Each measure has a general form that reads nothing back. Where readings are free, one number often spares the rest.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch

from graphnet_cli.run.readings import Figure, Later, Readings
from graphnet_cli.thresholds import HUGE, INFINITE
from graphnet_cli.verify.metric import Deviation

UNRELATED = Deviation(1.0, math.inf)
WORTH_A_PEAK = 1e3  # a norm bounds the peak, and a bound this far from any dtype's end saves a pass over the tensor
_SQUARES_FIT = (1e-15, 1e18)  # the norms that float32 can add up


class Extent(NamedTuple):
    """How large a tensor is."""

    elements: int
    norm: float
    peak: float  # or a bound on it, for small values
    has_non_finite: float = False  # not `is_finite`: a device that computes nothing must read as all zeros
    highest: float = 0.0  # where some are not finite, the largest of all elements; NaN if any is

    @property
    def rms(self) -> float:
        return self.norm / math.sqrt(max(self.elements, 1))

    @property
    def has_nan(self) -> bool:
        return math.isnan(self.highest)

    @property
    def has_exploded(self) -> bool:
        """True if an element is NaN or plus infinity. Minus infinity is also how a score is ruled out."""
        return not self.highest < math.inf

    @property
    def is_all_zeros(self) -> bool:
        return not self.has_non_finite and self.norm == 0 and self.elements > 0


@dataclass(frozen=True)
class Expected:
    """A float tensor of the original."""

    values: torch.Tensor
    is_finite: torch.Tensor | None  # None if every element is known to be
    norm: Figure
    extent: Later[Extent]

    @classmethod
    def of(cls, tensor: torch.Tensor, readings: Readings) -> "Expected":
        values = real_values(tensor)
        extent = partial(Extent, values.numel())
        if not values.numel():
            return cls(values, None, 0.0, partial(extent, 0.0, 0.0))
        if readings.are_free:
            norm = peak = float(_norm(values, readings))
            if not norm < WORTH_A_PEAK:
                lowest, highest = map(float, values.aminmax())
                peak = max(-lowest, highest)
            if peak < INFINITE:
                return cls(values, None, norm, partial(extent, norm, peak))
        is_finite = values.abs() < INFINITE
        kept = values.where(is_finite, 0)
        size = _norm(kept, readings)
        figures = size, kept.abs_().max(), (~is_finite).any(), values.max()
        return cls(values, is_finite, size, readings.later(extent, *figures))

    def error_of(self, other: torch.Tensor, readings: Readings) -> Later[float]:
        """Return the relative L2 error of the elements that are finite here. It is infinite if `other` overflowed."""
        if _real(other).shape != self.values.shape:
            return lambda: UNRELATED.error
        difference = self._difference(other)
        distance = finite_distance = _norm(difference, readings)
        if not (readings.are_free and math.isfinite(distance)):
            finite_distance = _norm(difference.nan_to_num_(0.0, 0.0, 0.0), readings)
        return readings.later(partial(_relative_error, self.extent), distance, finite_distance)

    def deviation_of(self, other: torch.Tensor, readings: Readings, rival: Any = None) -> Later[Deviation]:
        """Measure how far `other` is. A mask's fill must keep its sign, and stay huge where the `rival`'s does."""
        if _real(other).shape != self.values.shape:
            return lambda: UNRELATED  # as when a threshold picks more elements
        if not self.values.numel():
            return Deviation
        error, rms = self.error_of(other, readings), self.norm / math.sqrt(self.values.numel())
        sizes = self.values.abs().add_(rms).clamp_(min=torch.finfo().tiny)
        off = self._difference(other).abs_().div_(sizes).nan_to_num_(math.inf, math.inf)
        if self.is_finite is not None:
            given = _real(other).to(self.values)
            is_lost = given.sign() != self.values.sign()
            if is_continuous(rival) and rival.shape == other.shape:
                is_lost |= 2 * given.abs() < _real(rival).to(given).abs().clamp(max=HUGE)
            off.masked_fill_(is_lost & ~self.is_finite, math.inf)
        return readings.later(lambda worst: Deviation(error(), worst), off.max())

    def _difference(self, other: torch.Tensor) -> torch.Tensor:
        difference = _real(other).to(self.values.device, self.values.dtype, copy=True).sub_(self.values)
        return difference if self.is_finite is None else difference.where(self.is_finite, 0)


def _relative_error(extent_of: Later[Extent], distance: float, finite_distance: float) -> float:
    """Return the distance relative to the norm, or infinity at an overflow.

    Where the original has infinities too, one in another place is no overflow: a threshold has tipped, and a mask has
    filled another element.
    """
    extent = extent_of()
    if not math.isfinite(distance) and (not extent.has_non_finite or (math.isnan(distance) and not extent.has_nan)):
        return math.inf
    return finite_distance / extent.norm if extent.norm else float(finite_distance > 0)


def expected_of(result: Any, readings: Readings) -> Any:
    """Make one of the reference's results ready for `deviation`."""
    result = torch.tensor(result, dtype=torch.float64) if isinstance(result, float) else result
    return Expected.of(result, readings) if is_continuous(result) else result


def deviation(expected: Any, actual: Any, readings: Readings, rival: Any = None) -> Later[Deviation]:
    """Measure a result of any kind. An integer that differs is a ruined element: the next index is no close one."""
    if isinstance(expected, Expected):
        actual = torch.tensor(actual, dtype=torch.float64) if type(actual) is float else actual
        return expected.deviation_of(actual, readings, rival)
    if not isinstance(expected, torch.Tensor):
        return Deviation if expected == actual or isinstance(expected, torch.dtype) else lambda: UNRELATED
    if expected.shape != actual.shape:
        return lambda: UNRELATED
    count, differing = expected.numel(), (expected != actual.to(expected.device)).sum()
    return readings.later(lambda wrong: Deviation(wrong / count, math.inf) if wrong else Deviation(), differing)


def deviations(expected: list[Any], actual: list[Any], readings: Readings) -> list[Deviation | None]:
    """Measure each of a graph's results. One that is NaN in the original has nothing to say, and gives None."""
    found = [deviation(want, got, readings) for want, got in zip(expected, actual, strict=True)]
    has_nan = (isinstance(want, Expected) and want.extent().has_nan for want in expected)
    return [None if is_nan else off() for is_nan, off in zip(has_nan, found, strict=True)]


def is_continuous(value: object) -> bool:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def real_values(tensor: torch.Tensor) -> torch.Tensor:
    """Return the values in float32 or wider, with each complex number as two."""
    values = _real(tensor)
    return values if values.dtype in (torch.float32, torch.float64) else values.float()


def _real(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _norm(values: torch.Tensor, readings: Readings) -> Figure:
    if readings.are_free:
        flat = values.view(-1) if values.is_contiguous() else None  # `dot` takes half the time of a norm
        norm = float(torch.linalg.vector_norm(values)) if flat is None else math.sqrt(flat.dot(flat))
        if _SQUARES_FIT[0] < norm < _SQUARES_FIT[1] or math.isnan(norm) or (norm == 0 and not values.any()):
            return norm
    wide: torch.Tensor = torch.linalg.vector_norm(values, dtype=torch.float64)
    return float(wide) if readings.are_free else wide
