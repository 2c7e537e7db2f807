"""Check each converted node, and each cast, by itself on the original's operands.

In a chaotic graph the outputs differ however good the conversion is. This tells such a graph from a bad conversion.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.blame.choices import is_choice
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.ops.calls import Call, leaves, map_leaves
from graphnet_cli.run.interpreter import Interpreter
from graphnet_cli.run.readings import Later, Readings
from graphnet_cli.verify.expected import Expected, is_continuous
from graphnet_cli.verify.static.pairing import PairedGraph, cast_chain


def first_inaccurate(pair: PairedGraph, arguments: Arguments, tolerance: float) -> tuple[Node, float] | None:
    """Return the first node that errs beyond the tolerance, with its error. Raise `Crash` if a converted call does."""
    readings = Readings(arguments.device)
    errors = _own_errors(pair, arguments, tolerance, readings)
    in_order = errors if readings.are_free else list(errors)  # to stop early, each would have to be waited for
    return next(((node, error()) for node, error in in_order if error() > tolerance), None)


def _own_errors(
    pair: PairedGraph, arguments: Arguments, tolerance: float, readings: Readings
) -> Iterator[tuple[Node, Later[float]]]:
    leader = arguments.interpreter(pair.original)
    for call in arguments.steps():
        node = call.node
        is_comparable = node in pair.partners and pair.incomparable.isdisjoint((node, *call.floats))
        if not (is_comparable and call.floats) or leader.vmaps:
            leader.run_to(node)
            continue
        rounded, errors = {}, []
        for ours, theirs in pair.operands(call):
            chain = cast_chain(theirs, pair.converted.typed)
            rounded[ours] = _through(leader.value_of(ours), chain, readings)
            if len(chain) > 1:
                errors.append(_error(leader.value_of(ours), rounded[ours], readings))
        if call.dtype and not call.is_view and not is_choice(call) and node.op != "output":
            given = {theirs: rounded[ours] for ours, theirs in pair.operands(call)}
            actual = _apply_to_copies(leader, pair.twin(node), given)
            own = [_error(leader.run_to(node), actual, readings)]
            if not call.is_random and not (readings.are_free and own[0]() <= tolerance):
                # A difference of near equals magnifies the rounding of its operands, which is not its own doing.
                widened = {
                    ours: _through(rounded[ours], [call.floats[ours]] if ours in call.floats else [], readings)
                    for ours in rounded
                }
                own.append(_error(_apply_to_copies(leader, call, widened), actual, readings))
            errors.append(partial(_of_all, min, own))
        leader.run_to(node)
        yield node, partial(_of_all, max, errors)


def _of_all(pick: Callable[..., float], errors: list[Later[float]]) -> float:
    return pick((error() for error in errors), default=0.0)


def _through(value: Any, dtypes: list[torch.dtype], readings: Readings) -> Any:
    def convert(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor) and leaf.is_floating_point():
            for dtype in dtypes:
                leaf = _keeping_masks_finite(leaf, dtype, readings)
        return leaf

    return map_leaves(value, convert)


def _keeping_masks_finite(tensor: torch.Tensor, dtype: torch.dtype, readings: Readings) -> torch.Tensor:
    """Cast so that a mask's huge fill stays finite, as in the conversion. `0 * -inf` would be NaN."""
    may_be_a_mask = tensor.dtype != dtype and tensor.dtype.itemsize > 1  # float8 has no kernel to clamp it
    is_finite = Expected.of(tensor, readings).is_finite if may_be_a_mask else None
    if is_finite is None:
        return tensor.to(dtype)
    limit = min(torch.finfo(dtype).max / 2, torch.finfo(tensor.dtype).max)
    return tensor.where(is_finite | tensor.isinf(), tensor.clamp(-limit, limit)).to(dtype)


def _apply_to_copies(interpreter: Interpreter, call: Call, operands: dict[Node, Any]) -> Any:
    """Run a call without letting it write to `operands`. Those that bear on no value are left out."""
    return interpreter.apply(call, lambda node: operands[node].clone() if node in call.written else operands.get(node))


def _error(expected: Any, actual: Any, readings: Readings) -> Later[float]:
    pairs = zip(leaves(expected), leaves(actual), strict=True)
    errors = [Expected.of(want, readings).error_of(got, readings) for want, got in pairs if is_continuous(want)]
    return partial(_of_all, max, errors)
