"""How large a value is, and how far another is from it. Mask fill is no part of either, and is compared by sign."""

import math
from dataclasses import dataclass

import torch

ANY_FILL = 1e30
_SMALLEST_FILL = 1e4
_UNMISTAKABLE_FILL = 1e8  # below this a positive element is a value, since masks are negative
_WORTH_A_PEAK = 1e3  # a norm bounds the peak, and below this the bound is enough for every use


@dataclass(frozen=True)
class Signal:
    """A float value of the original."""

    values: torch.Tensor
    is_value: torch.Tensor | None  # None where every element is finite and none is fill
    norm: float
    peak: float  # or a bound on it, for small values

    @classmethod
    def of(cls, tensor: torch.Tensor, fill: float = ANY_FILL) -> "Signal":
        values = _real(tensor)
        fill, norm = min(fill, ANY_FILL), _norm(values)
        if norm < _WORTH_A_PEAK:
            return cls(values, None, norm, norm)
        lowest, highest = map(float, values.aminmax())
        top = fill if fill >= _UNMISTAKABLE_FILL else ANY_FILL
        if -fill < lowest and highest < top:
            return cls(values, None, norm, max(-lowest, highest))
        is_value = (values > -fill) & (values < top)
        kept = values.where(is_value, 0)
        return cls(values, is_value, _norm(kept), float(kept.abs().max()))

    @property
    def rms(self) -> float:
        return self.norm / math.sqrt(max(self.values.numel(), 1))

    @property
    def has_nan(self) -> bool:
        return self.is_value is not None and bool(self.values.isnan().any())

    @property
    def overflows(self) -> bool:
        return self.is_value is not None and bool(self.values.isposinf().any())

    def error_of(self, other: torch.Tensor, floor: float = 1e-30) -> float:
        """The relative L2 error, against a norm of at least `floor`. Infinite where finiteness or fill is lost."""
        other = torch.view_as_real(other.resolve_conj()) if other.is_complex() else other
        if other.shape != self.values.shape:
            return math.inf
        difference = other.to(self.values.device, self.values.dtype, copy=True).sub_(self.values)
        if self.is_value is not None:
            holds_fill = other.to(self.values) * self.values.sign() >= _SMALLEST_FILL
            if not (self.is_value | holds_fill | self.values.isnan()).all():
                return math.inf
            difference = difference.where(self.is_value, 0)
        error = _norm(difference) / max(self.norm, floor)
        return error if math.isfinite(error) else math.inf


def error_where_masks_agree(signal: Signal, other: torch.Tensor) -> float:
    """A mask made by a threshold moves with rounding, which is an error but no overflow."""
    values, other = signal.values, other.to(signal.values)
    is_number = other.isfinite() | other.isneginf()
    is_fill = torch.zeros_like(is_number) if signal.is_value is None else ~signal.is_value
    gained = (other.abs() >= _SMALLEST_FILL) & (values.abs() < _SMALLEST_FILL / 2)
    moved = gained | (is_fill & (other.sign() != values.sign()))
    agreed = torch.where((moved | is_fill) & is_number, values, other)
    return max(signal.error_of(agreed), float(moved.sum()) / max(moved.numel(), 1))


def share_that_differs(expected: torch.Tensor, actual: torch.Tensor) -> float:
    """The error of an integer or boolean value."""
    if expected.shape != actual.shape:
        return 1.0
    return float((expected != actual.to(expected.device)).sum()) / max(expected.numel(), 1)


def is_continuous(value: object) -> bool:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def _real(tensor: torch.Tensor) -> torch.Tensor:
    values = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    return values if values.dtype in (torch.float32, torch.float64) else values.float()


def _norm(values: torch.Tensor) -> float:
    norm = float(torch.linalg.vector_norm(values))
    return float(torch.linalg.vector_norm(values, dtype=torch.float64)) if math.isinf(norm) else norm
