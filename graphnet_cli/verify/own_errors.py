"""Is each converted node, and each cast, accurate when it is given the original's operands?

In a chaotic graph the outputs differ however good the conversion is. This tells such a graph from a bad conversion.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.ops.calls import Call, leaves, map_leaves
from graphnet_cli.run.arguments import Arguments
from graphnet_cli.run.interpreter import Interpreter
from graphnet_cli.run.values import Values
from graphnet_cli.verify.choices import is_choice
from graphnet_cli.verify.expected import Expected, is_continuous
from graphnet_cli.verify.pairing import PairedGraph, cast_chain


def own_errors(
    pair: PairedGraph, values: Values, device: torch.device, tolerance: float
) -> Iterator[tuple[Node, float]]:
    """Each node that errs beyond the tolerance, in order. Raises `Crash` if a converted call does."""
    arguments = Arguments(pair.original, values, device)
    leader = arguments.interpreter(pair.original)
    for call in arguments.steps():
        node = call.node
        is_comparable = node in pair.partners and pair.incomparable.isdisjoint((node, *call.floats))
        if not (is_comparable and call.floats) or leader.vmaps:
            leader.run_to(node)
            continue
        rounded, error = {}, 0.0
        for ours, theirs in pair.operands(call):
            chain = cast_chain(theirs, pair.converted.typed)
            rounded[ours] = _through(leader.value_of(ours), chain)
            if len(chain) > 1:
                error = max(error, _error(leader.value_of(ours), rounded[ours]))
        if call.dtype and not call.is_view and not is_choice(call) and node.op != "output":
            given = {theirs: rounded[ours] for ours, theirs in pair.operands(call)}
            actual = _apply_to_copies(leader, pair.twin(node), given)
            own = _error(leader.run_to(node), actual)
            if own > tolerance and not call.is_random:
                # A difference of near equals magnifies the rounding of its operands, which is not its own doing.
                widened = {
                    ours: _through(rounded[ours], [call.floats[ours]] if ours in call.floats else [])
                    for ours in rounded
                }
                own = min(own, _error(_apply_to_copies(leader, call, widened), actual))
            error = max(error, own)
        leader.run_to(node)
        if error > tolerance:
            yield node, error


def _through(value: Any, dtypes: list[torch.dtype]) -> Any:
    def convert(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor) and leaf.is_floating_point():
            for dtype in dtypes:
                leaf = _keeping_masks_finite(leaf, dtype)
        return leaf

    return map_leaves(value, convert)


def _keeping_masks_finite(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """The conversion has its own stand-in for a huge finite number, and `0 * -inf` would be NaN."""
    is_finite = Expected.of(tensor).is_finite if tensor.dtype != dtype else None
    if is_finite is None:
        return tensor.to(dtype)
    limit = min(torch.finfo(dtype).max / 2, torch.finfo(tensor.dtype).max)
    return tensor.where(is_finite | tensor.isinf(), tensor.clamp(-limit, limit)).to(dtype)


def _apply_to_copies(interpreter: Interpreter, call: Call, operands: dict[Node, Any]) -> Any:
    """Run a call without letting it write to `operands`. Those that bear on no value are left out."""
    return interpreter.apply(call, lambda node: operands[node].clone() if node is call.writes else operands.get(node))


def _error(expected: Any, actual: Any) -> float:
    pairs = zip(leaves(expected), leaves(actual), strict=True)
    return max((Expected.of(want).error_of(got) for want, got in pairs if is_continuous(want)), default=0.0)
