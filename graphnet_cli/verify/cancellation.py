"""Outputs that are a few long sums, such as the similarity of an image and a text.

Whether the terms of such a sum cancel is luck, so its relative error differs tenfold from one draw of the weights to
the next. Over many features the luck evens out, and one draw speaks for all.
"""

from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import Call, TensorType
from graphnet_cli.run.interpreter import Interpreter
from graphnet_cli.verify.signal import Signal
from graphnet_cli.verify.structure import operands_in_order

_ONE_DRAW_IN = 8  # rarer bad luck is not worth two casts a layer
_FEW_FEATURES = 4
_MOST_TRIALS = 32 * _ONE_DRAW_IN
_TRIAL_ELEMENTS = 2**27  # read in all; past it there are fewer trials
_FLAT_AT_ZERO = families.names("sigmoid softmax log_softmax exp softplus")  # a sum that cancels does them no harm


def narrow_sums(typed: TypedGraph) -> set[Node]:
    """The matmuls and convolutions with few features that reach an output with no wide one mixed in."""
    products = {node for node, call in typed.calls.items() if call.name in families.HEAVY}
    is_wide: dict[Node, bool] = {}
    for node, call in typed.calls.items():
        is_wide[node] = not _is_narrow(call) if node in products else any(map(is_wide.__getitem__, call.floats))
    leading = {node for node in typed.calls[typed.graph.output_node()].floats if not is_wide[node]}
    for node, call in reversed(typed.calls.items()):
        if node in leading and node not in products and call.name not in _FLAT_AT_ZERO:
            leading.update(call.floats)
    return {node for node in leading & products if not typed.calls[node].writes}  # a trial would write again


def unlucky_error(interpreter: Interpreter, call: Call, ours: list[Any], theirs: list[Any]) -> float:
    """The error that a narrow sum exceeds at one draw in `_ONE_DRAW_IN`, given both sides' operands.

    Shuffling its smaller factor stands for drawing it again, at no cost of rerunning what comes before.
    """
    exact, converted = (dict(zip(operands_in_order(call), side, strict=True)) for side in (ours, theirs))
    rounded = exact | {node: converted[node].to(dtype) for node, dtype in call.floats.items()}
    larger, factor, *_ = sorted(call.floats, key=lambda node: exact[node].numel(), reverse=True)
    trials = min(max(_TRIAL_ELEMENTS // max(exact[larger].numel(), 1), 1), _MOST_TRIALS)
    generator, errors = torch.Generator().manual_seed(interpreter.seed), []
    for _ in range(trials):
        order = torch.randperm(exact[factor].numel(), generator=generator).to(exact[factor].device)
        expected, actual = (
            interpreter.apply(call, (side | {factor: side[factor].take(order).view(side[factor].shape)}).__getitem__)
            for side in (exact, rounded)
        )
        errors.append(Signal.of(expected).error_of(actual))
    return sorted(errors, reverse=True)[trials // _ONE_DRAW_IN]


def describe_luck(error: float) -> str:
    return f"an output is a few sums that may cancel: 1 draw of the weights in {_ONE_DRAW_IN} errs by over {error:.2g}"


def _is_narrow(call: Call) -> bool:
    """Tokens and pixels share their weights, and with random ones are much alike, so only features count."""
    is_product = call.name in families.MATMULS or call.name in families.CONVOLUTIONS
    if not is_product or len(call.floats) < 2 or not isinstance(call.result, TensorType):
        return False
    shape = call.result.shape
    return len(shape) == 0 or shape[-1 if call.name in families.MATMULS else 1] <= _FEW_FEATURES
