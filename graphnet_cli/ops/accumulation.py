"""Sums that CUDA rounds to half at every step, where a CPU keeps float32. A rerun on a CPU cannot show their error.

They are the running sums (`native/cuda/ScanUtils.cuh`) and the atomic adds into buckets (`cuda/Atomic.cuh`).
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch.fx import Node

from graphnet_cli.ops.calls import Call, TensorType, leaves
from graphnet_cli.ops.families import names

_RUNNING = names("cumsum cumprod logcumsumexp")
_BUCKETED = names("scatter scatter_add scatter_reduce index_add index_reduce index_put put")
# A sum stops growing at 2 / eps equal terms: 256 in bfloat16. Up to a quarter of that, it loses about one digit.
_SHORT_SUM = 1 / 4


class Terms(NamedTuple):
    """Bounds on how many terms go into the fullest element. They differ where an index's values are not known."""

    fewest: int
    most: int


def terms_of(call: Call, known: Mapping[Node, torch.Tensor]) -> Terms | None:
    """None unless the call is such a sum."""
    if not (call.name in _RUNNING or call.name in _BUCKETED) or not call.dtype:
        return None
    if call.name in _RUNNING:
        length = _length(call.result, call.value("dim"))
        return Terms(length, length)
    adds = call.name.endswith("_add") or call.value("accumulate") or call.value("reduce") not in (None, "amax", "amin")
    return _bucket_terms(call, known) if adds else None


def is_long(terms: int, dtype: torch.dtype) -> bool:
    return terms > _SHORT_SUM * _terms_until_stuck(dtype)


def rounding_error(terms: int, dtype: torch.dtype) -> float:
    """The relative error to expect of a sum of positive terms of one size that is rounded at every step."""
    stuck = _terms_until_stuck(dtype)
    # Each step errs by about a third of the unit roundoff, 1 / stuck, and such errors add as a random walk does.
    return max(math.sqrt(terms) / (3 * stuck), 1 - stuck / max(terms, 1))


def _terms_until_stuck(dtype: torch.dtype) -> float:
    return 2 / torch.finfo(dtype).eps


def _length(tensor: TensorType, axis: int) -> int:
    return tensor.shape[axis] if tensor.shape else 1


def _bucket_terms(call: Call, known: Mapping[Node, torch.Tensor]) -> Terms | None:
    parameter = "indices" if call.name == "index_put" else "index"
    given = zip(leaves(call.arguments.get(parameter)), leaves(call.value(parameter)), strict=False)
    # A boolean mask names each element at most once.
    indices = {node: index for node, index in given if isinstance(index, TensorType) and index.dtype != torch.bool}
    if not indices:
        return None
    axis, is_scatter = call.value("dim"), call.name.startswith("scatter")
    entries = TensorType(tuple(torch.broadcast_shapes(*(index.shape for index in indices.values()))), torch.int64)
    count = _length(entries, axis) if is_scatter else entries.numel
    if entries.numel and all(node in known for node in indices):
        columns = torch.broadcast_tensors(*(known[node] for node in indices))
        if is_scatter:  # entries meet only if they also agree along every other axis
            rows = columns[0].movedim(axis, -1).reshape(-1, count)
            columns = (rows, torch.arange(len(rows))[:, None].expand_as(rows))
        buckets = torch.stack([column.flatten().long() for column in columns])
        fullest = int(buckets.unique(dim=1, return_counts=True)[1].max())
        return Terms(fullest, fullest)
    size = call.result.numel if axis is None else _length(call.result, axis)
    return Terms(math.ceil(count / max(size, 1)), count)
