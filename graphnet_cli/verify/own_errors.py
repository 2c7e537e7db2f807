"""Each converted node's own error, given the original's operands.

This judges graphs whose outputs cannot: chaotic ones, those that pick a top k, and those whose signal dies out.
"""

import math
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.ops import families
from graphnet_cli.ops.calls import Call, float_dtype, leaves, map_leaves
from graphnet_cli.precision.masks import fill_thresholds
from graphnet_cli.run.interpreter import Interpreter
from graphnet_cli.run.typed_sample import TypedSample
from graphnet_cli.run.values import Values
from graphnet_cli.verify.lockstep import Arguments, PairedGraph
from graphnet_cli.verify.signal import ANY_FILL, Signal, is_continuous
from graphnet_cli.verify.structure import operands_in_order

# Here the rounding of an operand is itself the fault: it is a position.
_READS_POSITIONS = families.PERIODIC | {"grid_sample"}


def own_errors(
    original: TypedSample, side: PairedGraph, values: Values, device: torch.device, tolerance: float
) -> dict[Node, float]:
    arguments = Arguments(original, values, device)
    leader, fills = arguments.interpreter_for(), fill_thresholds(original.typed)
    errors = {}
    for node, call in original.typed.calls.items():
        if node.op == "placeholder":
            continue
        if node not in side.partners or not call.dtype or call.is_view or node.op == "output" or leader.vmaps:
            leader.run_to(node)
            continue
        twin, fill = side.subject.typed.calls[side.partners[node]], fills.get(node, ANY_FILL)
        pairs = list(zip(operands_in_order(call), operands_in_order(twin), strict=True))
        rounded = {
            theirs: _converted(
                leader.value_of(ours), float_dtype(side.subject.typed.calls[theirs].result), fills.get(ours)
            )
            for ours, theirs in pairs
        }
        actual = _apply_to_copies(leader, twin, rounded)
        expected = leader.run_to(node)
        errors[node] = _error(expected, actual, fill)
        if tolerance < errors[node] < math.inf and call.name not in _READS_POSITIONS and not call.is_random:
            # A difference of near equals magnifies the rounding of its operands, which is not its own doing.
            widened = {ours: _converted(rounded[theirs], call.floats.get(ours), None) for ours, theirs in pairs}
            errors[node] = min(errors[node], _error(_apply_to_copies(leader, call, widened), actual, fill))
        arguments.drawn.clear()
    return errors


def _converted(value: Any, dtype: torch.dtype | None, fill: float | None) -> Any:
    def convert(leaf: Any) -> Any:
        if dtype is None or not isinstance(leaf, torch.Tensor) or not leaf.is_floating_point():
            return leaf
        if fill is not None and leaf.dtype != dtype:
            limit = min(torch.finfo(dtype).max / 2, torch.finfo(leaf.dtype).max)
            leaf = leaf.where((leaf.abs() < fill) | leaf.isinf(), leaf.clamp(-limit, limit))
        return leaf.to(dtype)

    return map_leaves(value, convert)


def _apply_to_copies(interpreter: Interpreter, call: Call, operands: dict[Node, Any]) -> Any:
    """Run a call without letting it write to `operands`. Those that bear on no value are left out."""

    def value_of(node: Node) -> Any:
        return operands[node].clone() if node is call.writes else operands.get(node)

    return interpreter.apply(call, value_of)


def _error(expected: Any, actual: Any, fill: float) -> float:
    worst = 0.0
    for want, got in zip(leaves(expected), leaves(actual), strict=True):
        if is_continuous(want) and want.numel():
            # Below its smallest normal number a dtype promises an absolute error, not a relative one.
            floor = torch.finfo(got.dtype).tiny * math.sqrt(want.numel())
            worst = max(worst, Signal.of(want, fill).error_of(got, floor))
    return worst
