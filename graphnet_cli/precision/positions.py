"""Find position arithmetic: bfloat16 cannot tell 256 from 257, so an angle or an index must not pass through it.

A path starts at `arange`, `linspace`, `cumsum` or an integer, goes through plain arithmetic and thin matmuls, and
ends in a periodic function, a sampling grid, an index, or a difference or comparison of positions.
"""

from enum import IntEnum

import torch
from torch.fx import Node

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import Call, TensorType

# A matmul of coordinates and frequencies adds at most this many terms for an element; a network's layer adds more.
_WIDEST_COORDINATES = 8


class _Kind(IntEnum):
    CONSTANT = 1  # arguments, factories and arithmetic on them: a table of frequencies, say
    POSITION = 2
    SHIFTED = 3  # a position with an activation added, as in deformable attention


def position_paths(typed: TypedGraph) -> dict[Node, Node]:
    """Map each node on a path of position arithmetic to the call that ends the path."""
    kinds: dict[Node, _Kind | None] = dict.fromkeys(typed.graph.find_nodes(op="placeholder"), _Kind.CONSTANT)
    last_write: dict[Node, Node] = {}
    ends: list[tuple[Node, list[Node]]] = []
    for call in typed.float_operations:
        node = call.node
        operands = {operand: kinds.get(last_write.get(typed.root[operand], operand)) for operand in call.floats}
        kinds[node] = _kind(call, set(operands.values()))
        for operand in call.written:
            last_write[typed.root[operand]] = node
        if sensitive := _sensitive_operands(call, operands):
            ends.append((node, sensitive))

    paths: dict[Node, Node] = {}
    visited: set[Node] = set()
    writers = dict(typed.writers)
    for end, pending in ends:
        paths.setdefault(end, end)
        while pending:
            node = pending.pop()
            if node not in visited:
                visited.add(node)
                pending += writers.pop(typed.root[node], ())
                if kinds.get(node):
                    paths.setdefault(node, end)
                    pending += typed.calls[node].floats
    return paths


def _kind(call: Call, operands: set[_Kind | None]) -> _Kind | None:
    if call.name in families.POSITION_ORIGINS or _computes_with_integers(call):
        operands = operands | {_Kind.POSITION}
    elif not call.floats:
        return _Kind.CONSTANT
    elif not (call.is_view or call.is_cast or call.name in families.ARITHMETIC or _is_thin_matmul(call)):
        return None
    kind = max(filter(None, operands), default=None)
    if None not in operands:
        return kind
    return None if kind in (None, _Kind.CONSTANT) or call.name in families.MATMULS else _Kind.SHIFTED


def _computes_with_integers(call: Call) -> bool:
    if call.name in families.REARRANGING - {"cat", "stack", "copy"}:
        return call.name == "setitem" and _is_integer(call.value("value"))
    if call.is_cast or call.name == "div":  # an integer divisor, as in a mean, is a count and no position
        return _is_integer(call.value("input"))
    return call.name in families.ARITHMETIC and any(map(_is_integer, call.types.values()))


def _is_integer(value: object) -> bool:
    return isinstance(value, TensorType) and not value.dtype.is_floating_point and value.dtype != torch.bool


def _is_thin_matmul(call: Call) -> bool:
    return (
        call.name in families.MATMULS
        and isinstance(call.result, TensorType)
        and call.flops <= 2 * _WIDEST_COORDINATES * call.result.numel
    )


def _sensitive_operands(call: Call, operands: dict[Node, _Kind | None]) -> list[Node]:
    """List the operands through which a path of position arithmetic ends at this call."""
    computed = [operand for operand, kind in operands.items() if kind]
    if call.name == "grid_sample":
        return [operand for operand in computed if operand is call.arguments.get("grid")]
    rounds = call.name in families.ROUNDING or call.types.get("rounding_mode")
    if rounds or call.name in families.PERIODIC or call.name == "polar" or (call.is_cast and _is_integer(call.result)):
        return computed
    if call.name in ("sub", "diff") or call.name in families.COMPARISONS:
        positions = sum(kind is _Kind.POSITION for kind in operands.values())
        integers = sum(map(_is_integer, call.types.values()))
        # `mask == 0` and `1 - mask` are exact in any dtype; `position - 2900` is not.
        others = integers + (call.name == "diff") + any(1 < abs(number) < 1e9 for number in call.numbers())
        if call.name not in ("sub", "diff"):
            others += len(operands) - positions
        if positions and positions + others >= 2:
            return computed
    return []
