"""Describe a real tensor as a record, without giving away the content of a user's input."""

from typing import Any

import torch

from graphnet_cli.sample.records import Record
from graphnet_cli.thresholds import INFINITE

_FEW_ELEMENTS = 64
_MOST_EXACT_ELEMENTS = 2**16  # of indices and masks, which statistics cannot stand for
_TOLD_BY_STATISTICS = 2  # elements: two bounds, or a mean and a std, are as good as the values
_WEAKEST_FILL = -9984  # of an additive mask: -1e4, as bfloat16 rounds it


def record_of(name: str, value: torch.Tensor | int, is_private: bool = False) -> Record:
    """Describe a tensor by its statistics or its literal data. A private one with content gets statistics."""
    tensor = torch.as_tensor(value).detach().cpu()
    fields: dict[str, Any] = {"name": name, "shape": list(tensor.shape), "dtype": str(tensor.dtype)}
    fields |= {"device": str(getattr(value, "device", "cpu")), "mean": None, "std": None, "data": None}
    flat, is_float = tensor.flatten(), tensor.is_floating_point()
    values = flat[flat.abs() < INFINITE].double() if is_float else flat  # without mask fill
    if len(flat) > _MOST_EXACT_ELEMENTS:
        is_exact = False
    elif is_private:
        is_exact = not has_content(name, tensor)
    else:
        is_exact = len(flat) < _FEW_ELEMENTS or not is_float or len(values) < len(flat)
    is_blurred = is_private and not is_exact and len(values) <= _TOLD_BY_STATISTICS
    if is_float:
        mean, std = (float(values.mean()), float(values.std(correction=0))) if len(values) else (0.0, 0.0)
        digits = 1 if is_blurred else 4
        fields |= {"mean": float(f"{mean:.{digits}g}"), "std": float(f"{std:.{digits}g}")}
    if is_exact:
        # numpy prints the fewest digits that give the same float32.
        fields["data"] = [float(str(x)) for x in flat.numpy()] if flat.dtype == torch.float32 else flat.tolist()
    elif is_float and flat.min() >= 0:
        fields["min_val"] = 0
    elif not is_float and not flat.is_complex() and not (is_blurred and flat.dtype == torch.bool):
        low, high = (_power_of_two(int(end)) if is_blurred else int(end) for end in (flat.min(), flat.max()))
        fields |= {"min_val": low, "max_val": high}
    return Record(f"Program_weight_tensor_meta_{name}", fields)


def has_content(name: str, tensor: torch.Tensor) -> bool:
    """Return False for masks and for positions that count up, which tell no more than how long an input is."""
    if tensor.is_complex() or not tensor.numel():
        return bool(tensor.numel())
    rows = torch.atleast_1d(tensor.squeeze()).double()
    is_zero, steps = rows == 0, rows.diff()
    if (is_zero | (rows <= _WEAKEST_FILL)).all() and len(rows.unique()) <= 3:  # zero, a fill, and a sum of two
        return False
    if (is_zero | (rows == 1)).all():
        # One-hot tokens and binary features are 0 and 1 too. Padding and causal masks change at most once in a row.
        return not ("mask" in name.lower() or (steps <= 0).all() or (steps >= 0).all())
    return not (steps.numel() and (steps == 1).all() and (rows == rows.round()).all())


def _power_of_two(number: int) -> int:
    """Round toward zero to a power of two, so that an index stays within its table."""
    return number and (1 if number > 0 else -1) << (number.bit_length() - 1)
