"""The record that describes a real tensor."""

from typing import Any

import torch

from graphnet_cli.sample.infinity import INFINITE
from graphnet_cli.sample.records import Record

_FEW_ELEMENTS = 64
_MOST_EXACT_ELEMENTS = 2**16  # of tokens, indices and masks, which statistics cannot stand for


def record_of(name: str, value: torch.Tensor | int) -> Record:
    tensor = torch.as_tensor(value).detach()
    fields: dict[str, Any] = {"name": name, "shape": list(tensor.shape), "dtype": str(tensor.dtype)}
    fields |= {"device": str(tensor.device), "mean": None, "std": None, "data": None}
    flat = tensor.flatten().cpu()
    is_exact = not flat.is_floating_point()
    if flat.is_floating_point():
        values = flat[flat.abs() < INFINITE].double()  # without mask fill
        is_exact = len(values) < len(flat)
        mean, std = (float(values.mean()), float(values.std(correction=0))) if len(values) else (0.0, 0.0)
        fields |= {"mean": float(f"{mean:.4g}"), "std": float(f"{std:.4g}")}
    if len(flat) < _FEW_ELEMENTS or (is_exact and len(flat) <= _MOST_EXACT_ELEMENTS):
        # numpy prints the fewest digits that give the same float32.
        fields["data"] = [float(str(x)) for x in flat.numpy()] if flat.dtype == torch.float32 else flat.tolist()
    elif flat.is_floating_point() and flat.min() >= 0:
        fields["min_val"] = 0
    elif not flat.is_floating_point() and not flat.is_complex():
        fields |= {"min_val": int(flat.min()), "max_val": int(flat.max())}
    return Record(f"Program_weight_tensor_meta_{name}", fields)
