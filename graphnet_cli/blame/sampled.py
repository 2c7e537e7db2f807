"""Estimate the error of a large value between the layers from a few thousand of its elements.

Such an error only shares out the blame, and is shown to two digits. Finiteness stays exact, and so do the results'
errors and any other that is large enough to matter.
"""

import math

import torch

from graphnet_cli.verify.expected import Expected

WORTH_ALL_ELEMENTS = 0.5  # of the tolerance
_LARGE = 2**16
_PICKED = 2**12
_SAMPLED = (torch.float32, torch.bfloat16, torch.float16)


def sampled_error(expected: Expected, other: torch.Tensor, tolerance: float) -> float | None:
    """Estimate the error, or return None where all elements should be compared. On a GPU this would wait."""
    values, count = expected.values, expected.values.numel()
    if count < _LARGE or expected.is_finite is not None or other.shape != values.shape or other.dtype not in _SAMPLED:
        return None
    stride = count // _PICKED
    while math.gcd(stride, count) > 1:  # or the picks would all fall into a few columns
        stride += 1
    places = torch.arange(0, count, stride, device=values.device)
    picked = values.take(places).double()
    size = float(picked.norm())
    is_typical = 0.8 * expected.norm < size * math.sqrt(stride) < 1.25 * expected.norm  # no outliers carry the norm
    error = float(picked.sub_(other.take(places)).norm()) / size if is_typical else math.inf
    return error if error < WORTH_ALL_ELEMENTS * tolerance and _is_finite(other) else None


def _is_finite(tensor: torch.Tensor) -> bool:
    """True if all elements are finite. A sum is the quickest test, but in float16 it may overflow by itself."""
    return math.isfinite(tensor.sum()) or all(map(math.isfinite, tensor.aminmax()))
