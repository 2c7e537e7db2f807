"""Count the terms of sums that CUDA rounds to half at every step. A CPU adds in float32, so no rerun shows this error.

They are the running sums (`native/cuda/ScanUtils.cuh`) and the atomic adds into buckets (`cuda/Atomic.cuh`).
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from graphnet_cli.ops.calls import Call, TensorType, leaves
from graphnet_cli.ops.families import names
from graphnet_cli.ops.names import function_name

_RUNNING = names("cumsum cumprod logcumsumexp")
_BUCKETED = names("scatter scatter_add scatter_reduce index_add index_reduce index_put put")
# A sum stops growing at 2 / eps equal terms: 256 in bfloat16. Up to a quarter of that, it loses about one digit.
_SHORT_SUM = 1 / 4


class Terms(NamedTuple):
    """Bounds on how many terms go into one element of a sum. The bounds differ if an index's values are not known."""

    fewest: int
    most: int


def terms_of(call: Call, known: Mapping[Node, torch.Tensor]) -> Terms | None:
    """Return how many terms a running sum or a scatter adds into one element, or None for any other call."""
    if not (call.name in _RUNNING or call.name in _BUCKETED) or not call.dtype:
        return None
    if call.name in _RUNNING:
        length = _length(call.result, _axis_of(call))
        return Terms(length, length)
    adds = call.name.endswith("_add") or call.value("accumulate") or call.value("reduce") not in (None, "amax", "amin")
    return _bucket_terms(call, known) if adds else None


def is_long(terms: int, dtype: torch.dtype) -> bool:
    return terms > _SHORT_SUM * _terms_until_stuck(dtype)


def rounding_error(terms: int, dtype: torch.dtype) -> float:
    """Return the relative error to expect of a sum of equal, positive terms that is rounded at every step."""
    stuck = _terms_until_stuck(dtype)
    # Each step errs by about a third of the unit roundoff, 1 / stuck, and such errors add as a random walk does.
    return max(math.sqrt(terms) / (3 * stuck), 1 - stuck / max(terms, 1))


def _terms_until_stuck(dtype: torch.dtype) -> float:
    return 2 / torch.finfo(dtype).eps


def _axis_of(call: Call) -> Any:
    """Return the call's `dim`. If that is a tensor, whose value may be unknown, the longest axis stands for it."""
    axis, shape = call.value("dim"), call.result.shape
    return max(range(len(shape)), key=shape.__getitem__, default=0) if isinstance(axis, TensorType) else axis


def _length(tensor: TensorType, axis: int) -> int:
    return tensor.shape[axis] if tensor.shape else 1


def _bucket_terms(call: Call, known: Mapping[Node, torch.Tensor]) -> Terms | None:
    parameter = "indices" if call.name == "index_put" else "index"
    given = zip(leaves(call.arguments.get(parameter)), leaves(call.value(parameter)), strict=False)
    # A boolean mask names each element at most once.
    indices = {node: index for node, index in given if isinstance(index, TensorType) and index.dtype != torch.bool}
    if not indices or not all(index.numel for index in indices.values()):
        return None
    axis = _axis_of(call)
    if call.name.startswith("scatter"):
        ((node, index),) = indices.items()
        entries, buckets = _length(index, axis), _scatter_buckets(node, index, axis, known)
    else:
        entries = math.prod(torch.broadcast_shapes(*(index.shape for index in indices.values())))
        buckets = [known[node] for node in indices] if known.keys() >= indices.keys() else []
    if buckets:
        coordinates = torch.stack([part.flatten().long() for part in torch.broadcast_tensors(*buckets)])
        fullest = int(coordinates.unique(dim=1, return_counts=True)[1].max())
        return Terms(fullest, fullest)
    places = call.result.numel if axis is None else _length(call.result, axis)
    return Terms(math.ceil(entries / max(places, 1)), entries)


def _scatter_buckets(
    node: Node, index: TensorType, axis: int, known: Mapping[Node, torch.Tensor]
) -> list[torch.Tensor]:
    """Return each entry's index and its row, since entries meet only within a row, or [] if the index is unknown."""
    # An index is often expanded over the features, and so too large to be known, though its rows only repeat.
    if node not in known and function_name(node.target) in ("expand", "expand_as", "broadcast_to"):
        node = node.all_input_nodes[0]
    length = _length(index, axis)
    if (
        node not in known
        or known[node].dim() != len(index.shape)
        or not index.shape
        or known[node].size(axis) != length
    ):
        return []
    rows = known[node].movedim(axis, -1).reshape(-1, length)
    return [rows, torch.arange(len(rows))[:, None]]
