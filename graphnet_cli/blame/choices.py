"""Give a conversion the original's choices, and compare the rest.

After a `topk`, an `argmax` or a threshold, the smallest error can pick another element, and all that follows differs.
A choice differs only among near ties if the values that it is made from are themselves within the tolerance.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.blame.record import Rerun
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import Call, TensorType, leaves
from graphnet_cli.run.readings import Figure, Later, Readings, largest
from graphnet_cli.verify.expected import deviation, deviations, expected_of, is_continuous
from graphnet_cli.verify.metric import Deviation, Metric

_STEPS = families.names("floor ceil round trunc floor_divide sign sgn heaviside")
# Continuous but for their jumps. With no integer to share, the whole result is.
_JUMPS = _STEPS | families.names("remainder fmod frac threshold hardshrink threshold_backward")


@dataclass(frozen=True)
class _Choice:
    node: Node
    share_that_differs: Later[float]
    skips_a_step: Later[bool]
    operands: list[Later[Deviation]]

    def is_near_tie(self, metric: Metric) -> bool:
        return not self.skips_a_step() and all(metric.share(operand()) <= 1 for operand in self.operands)


def is_choice(call: Call) -> bool:
    types = [leaf for leaf in leaves(call.result) if isinstance(leaf, TensorType)]
    is_discrete = any(not (leaf.dtype.is_floating_point or leaf.dtype.is_complex) for leaf in types)
    jumps = call.name in _JUMPS or bool(call.types.get("rounding_mode"))
    return bool(call.floats) and not call.is_view and (is_discrete or jumps)


def share_choices(rerun: Rerun, arguments: Arguments) -> tuple[list[Deviation | None] | None, dict[Node, float]]:
    """Rerun with the original's choices. Return the results' errors, and how much of each choice had differed.

    The errors are None unless the choices differ only among near ties. Raises `Crash` if the conversion does.
    """
    pair, readings, choices = rerun.pair, Readings(arguments.device), list[_Choice]()
    leader, follower = arguments.interpreter(pair.original), arguments.interpreter(pair.converted)
    for call in arguments.steps():
        twin = pair.partners.get(call.node)
        if not (twin and is_choice(call) and not leader.vmaps and follower.stop_before(twin)):
            leader.run_to(call.node)
            if twin:
                follower.run_to(twin)
            continue
        operands = [
            deviation(expected_of(want, readings), got, readings)
            for ours, theirs in pair.operands(call)
            if ours in call.floats and ours not in pair.incomparable
            for want, got in zip(leaves(leader.value_of(ours)), leaves(follower.value_of(theirs)), strict=True)
        ]
        chosen, own = leader.run_to(call.node), follower.run_to(twin)
        for want, got in zip(leaves(chosen), leaves(own), strict=True):
            if _is_chosen(want, chosen):
                skips = readings.later(bool, _skips_a_step(call, want, got))
                choices.append(
                    _Choice(call.node, _overrule(want, got, rerun.metric.tolerance, readings), skips, operands)
                )
    outputs = deviations(rerun.reference.results, follower.finish(), readings)
    differing = [choice for choice in choices if choice.share_that_differs()]
    are_near_ties = differing and all(choice.is_near_tie(rerun.metric) for choice in differing)
    return outputs if are_near_ties else None, largest((choice.node, choice.share_that_differs) for choice in differing)


def _is_chosen(leaf: Any, result: Any) -> bool:
    """True for a choice itself. The values beside a `topk`'s indices move as its operand does, and are compared."""
    return isinstance(leaf, torch.Tensor) and (leaf is result or not is_continuous(leaf))


def _overrule(want: torch.Tensor, got: torch.Tensor, tolerance: float, readings: Readings) -> Later[float]:
    """Overwrite `got` with `want` if any element differs, and return the share of the elements that do."""
    if want.shape != got.shape:
        got.resize_(want.shape).copy_(want)
        return lambda: 1.0
    differs = ~torch.isclose(got.to(want.dtype), want, tolerance, 0.0) if is_continuous(want) else got != want
    count, differing = max(want.numel(), 1), differs.sum()
    if readings.are_free and not differing:
        return lambda: 0.0
    got.copy_(want.to(got.dtype).where(differing > 0, got))
    return readings.later(lambda number: number / count, differing)


def _skips_a_step(call: Call, want: torch.Tensor, got: torch.Tensor) -> Figure:
    """True if a rounding to integers is off by more than 1. That is no tie: the operand has too few digits."""
    rounds = (call.is_cast or call.name in _STEPS) and call.name not in ("sign", "sgn")
    return rounds and want.shape == got.shape and want.numel() > 0 and (got.double() - want.double()).abs().max() > 1
