"""Evaluate one call on meta tensors, to learn its result's type, what it aliases or writes, its kernels and FLOPs."""

import operator
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from graphnet_cli.diagnostics import SampleError
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import HALF_DTYPES, SEQUENCES, Call, TensorType, float_dtype, leaves, map_leaves
from graphnet_cli.ops.invoke import invoke
from graphnet_cli.ops.kernels import KernelTrace, has_tag, is_described
from graphnet_cli.torch_private.kernels import OpOverload, memory_id, version_of

META = torch.device("meta")
CPU = torch.device("cpu")
_LARGEST_STAND_IN = 2**26
# Like the pointwise functions, these compare their operands' sizes with one another and compute nothing from them.
_SIZE_BLIND = families.names("softmax log_softmax dropout hardswish batch_norm layer_norm linear matmul bmm")
_PLAIN_TYPES = (TensorType, int, float, bool)
_CACHE_ENTRIES = 200_000


@dataclass(frozen=True)
class Effect:
    """What one call does. `aliased` and `written` are positions in `node.all_input_nodes`."""

    result: Any
    aliased: int | None = None
    written: tuple[int, ...] = ()
    flops: int = 0
    kernels: frozenset[OpOverload] = frozenset()

    @cached_property
    def may_draw(self) -> bool:
        return any(torch.Tag.nondeterministic_seeded in kernel.tags for kernel in self.kernels)

    @cached_property
    def largest(self) -> int:
        """Count the elements of the largest tensor in the result."""
        return max((leaf.numel for leaf in leaves(self.result) if isinstance(leaf, TensorType)), default=0)


# Layers repeat within a graph and across graphs, and a meta kernel written in Python takes up to a millisecond.
_effects: dict[Any, Effect] = {}


def evaluate(node: Node, name: str, types: dict[Node, Any], known: dict[Node, torch.Tensor]) -> Effect:
    """Return what a call does with operands of these types. If it fails on real tensors too, its error is raised."""
    if name in _BATCHING:
        return Effect(_BATCHING[name](*map_arg(node.args, types.__getitem__)), aliased=0)
    if node.target is operator.getitem and (picked := _pick(node, types)):
        return picked
    key = _call_key(node, types)
    if effect := _effects.get(key):
        return effect
    operands = {operand: types[operand] for operand in node.all_input_nodes}

    def attempt(device: torch.device, blank: Callable[..., torch.Tensor], real: dict[Node, torch.Tensor]) -> Effect:
        def make(leaf: Any) -> Any:
            return blank(leaf.shape, dtype=leaf.dtype, device=device) if isinstance(leaf, TensorType) else leaf

        values = {item: real[item].clone() if item in real else map_leaves(types[item], make) for item in operands}
        return _observe(node, name, values, device)

    try:
        shortcuts = (_as_in_float32, _at_small_sizes, _on_no_images, _as_in_bfloat16)
        effects = (shortcut(node, name, operands) for shortcut in shortcuts)
        effect = next(filter(None, effects), None) or attempt(META, torch.empty, {})
    except SampleError:
        raise
    except Exception as problem:
        return _evaluate_on_values(attempt, problem, operands, known)
    if len(_effects) >= _CACHE_ENTRIES:
        _effects.clear()
    _effects[key] = effect
    return effect


def evaluate_as(call: Call, dtypes: Mapping[Node, torch.dtype], calls: Mapping[Node, Call]) -> Effect | None:
    """Return what the call would do with its float operands in other dtypes, or None if only values could tell."""

    def retyped(operand: Node) -> Any:
        result = calls[operand].result
        return TensorType(result.shape, dtypes[operand]) if operand in dtypes and type(result) is TensorType else result

    with suppress(Exception), torch.inference_mode(False):  # in that mode, no version counter would show a write
        return evaluate(call.node, call.name, {operand: retyped(operand) for operand in call.node.all_input_nodes}, {})
    return None


def _pick(node: Node, types: dict[Node, Any]) -> Effect | None:
    """Evaluate `parts[3]` without a look at the other parts. There may be thousands of parts, and as many picks."""
    source, index = node.args
    parts = types[source] if type(source) is Node else None
    if not isinstance(parts, SEQUENCES) or type(index) is not int:
        return None
    part = parts[index] if -len(parts) <= index < len(parts) else None
    return Effect(part, aliased=0 if type(part) is TensorType else None) if type(part) in _PLAIN_TYPES else None


def _as_in_float32(node: Node, name: str, operands: dict[Node, Any]) -> Effect | None:
    """Reuse what a call did in float32 when it is given one half type, unless the call sets a dtype itself."""
    dtypes = {float_dtype(value) for value in operands.values()} - {None}
    if len(dtypes) != 1 or dtypes.isdisjoint(HALF_DTYPES) or name in families.CASTS or name in families.FACTORIES:
        return None
    if any(isinstance(leaf, torch.dtype) for leaf in _literals(node)):
        return None
    widened = {
        operand: TensorType(value.shape, torch.float32)
        for operand, value in operands.items()
        if isinstance(value, TensorType) and value.dtype in HALF_DTYPES
    }
    wide = _effects.get(_call_key(node, operands | widened))
    if not wide or not all(map(is_described, wide.kernels)):
        return None
    if isinstance(wide.result, TensorType) and wide.result.dtype == torch.float32:
        return replace(wide, result=TensorType(wide.result.shape, dtypes.pop() or torch.float32))
    return None


def _at_small_sizes(node: Node, name: str, operands: dict[Node, Any]) -> Effect | None:
    """Evaluate `(197, 768) + (768,)` as `(2, 3) + (3,)`, so that one cached result serves every such pair of sizes."""
    is_size_blind = name in _SIZE_BLIND or has_tag(name, torch.Tag.pointwise)
    if not is_size_blind or not all(type(value) in _PLAIN_TYPES for value in operands.values()):
        return None
    # A size that is also written in the call, as `layer_norm`'s is, has to stay what it is.
    kept = {0, 1, *(leaf for leaf in (*_literals(node), *operands.values()) if type(leaf) is int)}
    sizes = dict.fromkeys(size for value in operands.values() if type(value) is TensorType for size in value.shape)
    fresh = (size for size in count(2) if size not in kept)
    small = {size: size if size in kept else next(fresh) for size in sizes}
    if all(size == renamed for size, renamed in small.items()):
        return None
    with suppress(Exception):  # a message should speak of the true sizes
        effect = evaluate(node, name, {operand: _resized(value, small) for operand, value in operands.items()}, {})
        if type(effect.result) is TensorType:
            result, flops = _resized(effect.result, {new: old for old, new in small.items()}), effect.flops
            if flops:  # each element of a matmul is a sum over its first operand's last axis
                first: Any = node.args[0] if node.args else node.kwargs["input"]
                terms = operands[first].shape[-1]
                flops = flops * result.numel * terms // (effect.result.numel * small[terms])
            return replace(effect, result=result, flops=flops)
    return None


def _on_no_images(node: Node, name: str, operands: dict[Node, Any]) -> Effect | None:
    """Resample an empty batch on the CPU, since the meta kernels that resample images take ten milliseconds."""
    images = {operand: value for operand, value in operands.items() if type(value) is TensorType}
    batches = {value.shape[:1] for value in images.values()}
    if name not in ("interpolate", "grid_sample") or len(batches) != 1 or () in batches:
        return None
    empty = {item: torch.empty(0, *value.shape[1:], dtype=value.dtype, device=CPU) for item, value in images.items()}
    with suppress(Exception):
        effect = _observe(node, name, operands | empty, CPU)
        return replace(effect, result=TensorType(batches.pop() + effect.result.shape[1:], effect.result.dtype))
    return None


def _as_in_bfloat16(node: Node, name: str, operands: dict[Node, Any]) -> Effect | None:
    """Evaluate a grouped matmul in bfloat16. Its meta kernel refuses float32 and float16, which real kernels take."""
    floats = {operand: value for operand, value in operands.items() if name == "grouped_mm" and float_dtype(value)}
    dtypes = {value.dtype for value in floats.values()}
    if len(dtypes) != 1 or torch.bfloat16 in dtypes:
        return None
    low = {operand: TensorType(value.shape, torch.bfloat16) for operand, value in floats.items()}
    effect = evaluate(node, name, operands | low, {})
    return replace(effect, result=TensorType(effect.result.shape, dtypes.pop()))


def _resized(value: Any, sizes: dict[int, int]) -> Any:
    return TensorType(tuple([sizes[size] for size in value.shape]), value.dtype) if type(value) is TensorType else value


def _literals(node: Node) -> list[Any]:
    return leaves((node.args, tuple(node.kwargs.values())))


def _evaluate_on_values(
    attempt: Callable[..., Effect],
    problem: Exception,
    operands: dict[Node, Any],
    known: dict[Node, torch.Tensor],
) -> Effect:
    """Evaluate a call that needs values, such as `.item()`: first on the known ones, then with ones or zeros added."""
    unknown = leaves([value for operand, value in operands.items() if operand not in known])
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
    versions = [list(map(version_of, group)) for group in tensors]
    args, kwargs = map_arg(node.args, values.__getitem__), dict(map_arg(node.kwargs, values.__getitem__))
    with device if name in families.FACTORIES or not any(tensors) else nullcontext(), KernelTrace() as trace:
        result = invoke(node, args, kwargs, device)
    memory = {memory_id(leaf) for leaf in leaves(result) if isinstance(leaf, torch.Tensor)}
    aliased = [at for at, group in enumerate(tensors) if not memory.isdisjoint(map(memory_id, group))]
    written = [at for at, group in enumerate(tensors) if list(map(version_of, group)) != versions[at]]
    return Effect(
        map_leaves(result, type_of),
        aliased[0] if len(aliased) == 1 or (aliased and written) else None,
        tuple(written),
        trace.flops if name in families.HEAVY else 0,
        frozenset(trace.kernels),
    )


def type_of(value: Any) -> Any:
    return TensorType(tuple(value.shape), value.dtype) if isinstance(value, torch.Tensor) else value


def _call_key(node: Node, types: dict[Node, Any]) -> Any:
    kwargs = node.kwargs
    return node.target, _key((*node.args, *kwargs.values()), {}, types), *kwargs


def _key(values: Iterable[Any], positions: dict[Node, int], types: dict[Node, Any]) -> tuple[Any, ...]:
    """Describe arguments for the cache. `positions` numbers the operands, so that `x + x` differs from `x + y`."""
    key: list[Any] = []
    for value in values:
        kind = type(value)
        if kind is int or value is None:
            key.append(value)
        elif kind is Node:
            held = types[value]
            described = (held.shape, held.dtype) if type(held) is TensorType else _key([held], positions, types)
            key.append((positions.setdefault(value, len(positions)), described))
        elif kind is slice:
            key.append((slice, _key((value.start, value.stop, value.step), positions, types)))
        elif isinstance(value, SEQUENCES):
            key.append((kind, _key(value, positions, types)))
        else:
            key.append((kind, value))  # 1, 1.0 and True are equal, but promote differently
    return tuple(key)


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
