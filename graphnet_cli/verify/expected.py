"""A value of the original: how large it is, and how far another is from it.

A magnitude of `INFINITE` or more stands for infinity. It counts toward no norm, and is compared by its sign.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch

from graphnet_cli.sample.infinity import INFINITE
from graphnet_cli.verify.verdict import Deviation

UNRELATED = Deviation(1.0, math.inf)
WORTH_A_PEAK = 1e3  # a norm bounds the peak, and a bound this far from any dtype's end saves a pass over the tensor
_SQUARES_FIT = (1e-15, 1e18)  # the norms that float32 can add up


@dataclass(frozen=True)
class Expected:
    """A float tensor of the original."""

    values: torch.Tensor
    is_finite: torch.Tensor | None  # None if every element is
    norm: float
    peak: float  # or a bound on it, for small values

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Expected":
        values = _real(tensor)
        values = values if values.dtype in (torch.float32, torch.float64) else values.float()
        norm = _norm(values)
        if norm < WORTH_A_PEAK:
            return cls(values, None, norm, norm)
        lowest, highest = map(float, values.aminmax())
        if lowest > -INFINITE and highest < INFINITE:
            return cls(values, None, norm, max(-lowest, highest))
        is_finite = values.abs() < INFINITE
        kept = values.where(is_finite, 0)
        return cls(values, is_finite, _norm(kept), float(kept.abs().max()))

    @property
    def rms(self) -> float:
        return self.norm / math.sqrt(max(self.values.numel(), 1))

    @property
    def has_nan(self) -> bool:
        return self.is_finite is not None and bool(self.values.isnan().any())

    @property
    def has_exploded(self) -> bool:
        """Upwards only, since minus infinity is also how a score is ruled out."""
        return self.has_nan or (self.is_finite is not None and bool(self.values.isposinf().any()))

    @property
    def is_all_zeros(self) -> bool:
        return self.is_finite is None and self.norm == 0 and self.values.numel() > 0

    def error_of(self, other: torch.Tensor) -> float:
        """The relative L2 error of the elements that are finite here. Infinite if `other` has overflowed.

        An infinity that this tensor has too, if elsewhere, is no overflow: a threshold has moved, and a fill with it.
        """
        if _real(other).shape != self.values.shape:
            return UNRELATED.error
        difference = self._difference(other)
        distance = _norm(difference)
        if not math.isfinite(distance):
            if self.is_finite is None or (not self.has_nan and bool(difference.isnan().any())):
                return math.inf
            distance = _norm(difference.nan_to_num_(0.0, 0.0, 0.0))
        return distance / self.norm if self.norm else float(distance > 0)

    def deviation_of(self, other: torch.Tensor) -> Deviation:
        if _real(other).shape != self.values.shape:
            return UNRELATED  # as when a threshold picks more elements
        if not self.values.numel():
            return Deviation()
        error, sizes = self.error_of(other), self.values.abs().add_(self.rms).clamp_(min=torch.finfo().tiny)
        worst = float(self._difference(other).abs_().div_(sizes).nan_to_num_(math.inf, math.inf).max())
        if self.is_finite is not None:
            keeps_sign = _real(other).to(self.values).sign() == self.values.sign()
            worst = worst if bool((self.is_finite | keeps_sign).all()) else math.inf
        return Deviation(error, worst)

    def _difference(self, other: torch.Tensor) -> torch.Tensor:
        difference = _real(other).to(self.values.device, self.values.dtype, copy=True).sub_(self.values)
        return difference if self.is_finite is None else difference.where(self.is_finite, 0)


def expected_of(result: Any) -> Any:
    """One of a graph's results, ready for `deviation`."""
    result = torch.tensor(result, dtype=torch.float64) if isinstance(result, float) else result
    return Expected.of(result) if is_continuous(result) else result


def deviation(expected: Any, actual: Any) -> Deviation:
    """For a result of any kind. An integer that differs is a ruined element: the next index is not a close one."""
    if isinstance(expected, Expected):
        return expected.deviation_of(torch.tensor(actual, dtype=torch.float64) if type(actual) is float else actual)
    if not isinstance(expected, torch.Tensor):
        return Deviation() if expected == actual or isinstance(expected, torch.dtype) else UNRELATED
    if expected.shape != actual.shape:
        return UNRELATED
    differing = int((expected != actual.to(expected.device)).sum())
    return Deviation(differing / expected.numel(), math.inf) if differing else Deviation()


def is_continuous(value: object) -> bool:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def _real(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _norm(values: torch.Tensor) -> float:
    norm = float(torch.linalg.vector_norm(values))
    if _SQUARES_FIT[0] < norm < _SQUARES_FIT[1] or math.isnan(norm) or (norm == 0 and not values.any()):
        return norm
    return float(torch.linalg.vector_norm(values, dtype=torch.float64))
