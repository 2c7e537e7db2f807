"""Evaluate one call on meta tensors: its result's type, what it aliases, what it writes, and its FLOPs."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg
from torch.utils.flop_counter import FlopCounterMode

from graphnet_cli.diagnostics import SampleError
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import HALF_DTYPES, TensorType, float_dtype, leaves, map_leaves
from graphnet_cli.ops.invoke import invoke

META = torch.device("meta")
CPU = torch.device("cpu")
_LARGEST_STAND_IN = 2**26
_FOLLOWING = families.FOLLOWING | families.HEAVY
_CACHE_ENTRIES = 200_000


@dataclass(frozen=True, slots=True)
class Effect:
    """`aliased` and `written` are positions in `node.all_input_nodes`."""

    result: Any
    aliased: int | None = None
    written: int | None = None
    flops: int = 0


# Layers repeat within a graph and across graphs, and a meta kernel written in Python takes up to a millisecond.
_effects: dict[Any, Effect] = {}


def evaluate(node: Node, name: str, types: dict[Node, Any], known: dict[Node, torch.Tensor]) -> Effect:
    """Raises what the call raises, if it fails on real tensors too."""
    operands = node.all_input_nodes
    if name in _BATCHING:
        return Effect(_BATCHING[name](*map_arg(node.args, types.__getitem__)), aliased=0)
    key = _call_key(node, types)
    if effect := _effects.get(key):
        return effect

    def attempt(device: torch.device, blank: Callable[..., torch.Tensor], real: dict[Node, torch.Tensor]) -> Effect:
        def make(leaf: Any) -> Any:
            return blank(leaf.shape, dtype=leaf.dtype, device=device) if isinstance(leaf, TensorType) else leaf

        values = {item: real[item].clone() if item in real else map_leaves(types[item], make) for item in operands}
        return _observe(node, name, values, device)

    try:
        effect = _as_in_float32(node, name, types) or attempt(META, torch.empty, {})
    except SampleError:
        raise
    except Exception as problem:
        return _evaluate_on_values(attempt, problem, operands, types, known)
    if len(_effects) >= _CACHE_ENTRIES:
        _effects.clear()
    _effects[key] = effect
    return effect


def _as_in_float32(node: Node, name: str, types: dict[Node, Any]) -> Effect | None:
    """A call on one half type does what the original's did in float32, if the function just follows its operands."""
    operands = {operand: types[operand] for operand in node.all_input_nodes}
    dtypes = {float_dtype(value) for value in operands.values()} - {None}
    literals = leaves((node.args, tuple(node.kwargs.values())))
    if name not in _FOLLOWING or len(dtypes) != 1 or any(isinstance(leaf, torch.dtype) for leaf in literals):
        return None
    for operand, value in operands.items():
        if isinstance(value, TensorType) and value.dtype in HALF_DTYPES:
            operands[operand] = TensorType(value.shape, torch.float32)
    wide = _effects.get(_call_key(node, operands))
    if wide and isinstance(wide.result, TensorType) and wide.result.dtype == torch.float32:
        return replace(wide, result=TensorType(wide.result.shape, dtypes.pop() or torch.float32))
    return None


def _evaluate_on_values(
    attempt: Callable[..., Effect],
    problem: Exception,
    operands: list[Node],
    types: dict[Node, Any],
    known: dict[Node, torch.Tensor],
) -> Effect:
    """For `.item()`, boolean indexing and missing meta kernels: the values we know, then stand-ins for the rest."""
    unknown = leaves([types[operand] for operand in operands if operand not in known])
    attempts: list[tuple[torch.device, Any]] = [(META, torch.empty)]
    if operands and sum(leaf.numel for leaf in unknown if isinstance(leaf, TensorType)) <= _LARGEST_STAND_IN:
        attempts += [(CPU, torch.ones), (CPU, torch.zeros)]
    for device, blank in attempts:
        try:
            return attempt(device, blank, known)
        except Exception as latest:
            problem = latest
    raise problem


def _observe(node: Node, name: str, values: dict[Node, Any], device: torch.device) -> Effect:
    tensors = [[leaf for leaf in leaves(value) if isinstance(leaf, torch.Tensor)] for value in values.values()]
    versions = [[tensor._version for tensor in group] for group in tensors]
    args, kwargs = map_arg(node.args, values.__getitem__), dict(map_arg(node.kwargs, values.__getitem__))
    counter = FlopCounterMode(display=False) if name in families.HEAVY else None
    with device if name in families.FACTORIES or not any(tensors) else nullcontext(), counter or nullcontext():
        result = invoke(node, args, kwargs, device)
    memory = {leaf.untyped_storage()._cdata for leaf in leaves(result) if isinstance(leaf, torch.Tensor)}
    aliased = [at for at, group in enumerate(tensors) if any(t.untyped_storage()._cdata in memory for t in group)]
    written = [at for at, group in enumerate(tensors) if [tensor._version for tensor in group] != versions[at]]
    return Effect(
        map_leaves(result, type_of),
        aliased[0] if len(aliased) == 1 else None,
        written[0] if written else None,
        counter.get_total_flops() if counter else 0,
    )


def type_of(value: Any) -> Any:
    return TensorType(tuple(value.shape), value.dtype) if isinstance(value, torch.Tensor) else value


def _call_key(node: Node, types: dict[Node, Any]) -> Any:
    operands = node.all_input_nodes
    return node.target, _key(node.args, operands, types), _key(tuple(node.kwargs.items()), operands, types)


def _key(value: Any, operands: list[Node], types: dict[Node, Any]) -> Any:
    if type(value) is int:
        return value
    if isinstance(value, Node):
        held = types[value]
        described = (held.shape, held.dtype) if type(held) is TensorType else _key(held, operands, types)
        return operands.index(value), described
    if isinstance(value, list | tuple):
        return type(value), *[_key(item, operands, types) for item in value]
    if isinstance(value, slice):
        return slice, _key((value.start, value.stop, value.step), operands, types)
    return type(value), value  # 1, 1.0 and True are equal, but promote differently


def _add_batch_dim(tensor: TensorType, axis: int, level: int) -> TensorType:
    shape = list(tensor.shape)
    del shape[axis]
    return TensorType(tuple(shape), tensor.dtype)


def _remove_batch_dim(tensor: TensorType, level: int, size: int, axis: int) -> TensorType:
    axis %= len(tensor.shape) + 1
    return TensorType((*tensor.shape[:axis], size, *tensor.shape[axis:]), tensor.dtype)


# Inside vmap a tensor looks as if it lacked the batch axis, so types need none of vmap's global state.
_BATCHING: dict[str, Callable[..., TensorType]] = {
    "add_batch_dim": _add_batch_dim,
    "remove_batch_dim": _remove_batch_dim,
}
