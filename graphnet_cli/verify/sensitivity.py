"""The error that rounding a sample's tensors alone causes, which no conversion can avoid."""

import math

import torch

from graphnet_cli.ops.calls import HALF_DTYPES
from graphnet_cli.run.typed_sample import TypedSample
from graphnet_cli.run.values import Values
from graphnet_cli.verify.lockstep import PairedGraph, run_beside

_DITHERS = (0.6, 0.7, 0.8, 0.9)


def rounding_error(original: TypedSample, converted: TypedSample, values: Values, device: torch.device) -> float:
    """With the tensors rounded as `converted` stores them."""
    return _probe(original, _stored_low(converted), 1.0, values, device)


def worst_rounding_error(original: TypedSample, converted: TypedSample, values: Values, device: torch.device) -> float:
    """Over several other roundings: where a near tie decides the outputs, a single one may leave it alone by luck.

    An original that is saved in a coarser type than the conversion is no more exact than that type.
    """
    records = original.inputs.records
    rounding = {
        name: max(dtype, records[name].dtype, key=lambda dtype: torch.finfo(dtype).eps)
        for name, dtype in _stored_low(converted).items()
        if records[name].number("std")  # a constant is the same at every draw, and may well be exact
    }
    return max(_probe(original, rounding, dither, values, device) for dither in _DITHERS)


def _stored_low(converted: TypedSample) -> dict[str, torch.dtype]:
    return {name: record.dtype for name, record in converted.inputs.records.items() if record.dtype in HALF_DTYPES}


def _probe(
    original: TypedSample, rounding: dict[str, torch.dtype], dither: float, values: Values, device: torch.device
) -> float:
    probe = PairedGraph(original, {node: node for node in original.typed.calls}, rounding, dither)
    _, (comparison,) = run_beside(original, [probe], values, device)
    return comparison.output_error if math.isfinite(comparison.output_error) else 0.0
