"""Questions to the original alone. Each reruns it with one thing changed, and tells how far its results move."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.graph.flow import sources, upstream
from graphnet_cli.inputs.arguments import Arguments, Edit
from graphnet_cli.inputs.typed_sample import TypedSample
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import Call, leaves
from graphnet_cli.run.interpreter import Crash
from graphnet_cli.run.readings import Figure, Later, Readings
from graphnet_cli.sample.sample import arguments_of, is_weight
from graphnet_cli.verify.rerun.expected import UNRELATED, Expected, real_values
from graphnet_cli.verify.rerun.measure import Deviations, Reference, worst_deviations
from graphnet_cli.verify.static.constants import Changes
from graphnet_cli.verify.verdict import Deviation

# Where one sharp softmax or one cancelling sum decides an output, a single rounding can leave it alone by luck.
# Rounding the weights at these multiples of themselves gives other errors of the same size.
_ROUNDED_AT = (1.0, 0.6, 0.7, 0.8, 0.9)


class Probes:
    def __init__(self, original: TypedSample, reference: Reference, device: torch.device) -> None:
        self.original, self.reference, self.device = original, reference, device
        self.by_weights: dict[tuple[torch.dtype, float], Deviations] = {}

    def with_rounded_weights(self, dtype: torch.dtype) -> Iterator[Deviations]:
        """The error that no conversion avoids if its matmuls are in `dtype`: the worst so far, of several roundings."""
        records, weights, worst = self.original.inputs.records, _weights_of_matmuls(self.original), Deviations()
        drawn = {name for name in weights if records[name].number("std") and records[name].fields.get("data") is None}
        for factor in _ROUNDED_AT:
            if (dtype, factor) not in self.by_weights:
                names = weights if factor == 1 else drawn  # a constant may well be exact
                self.by_weights[dtype, factor] = self._moved(partial(_rounded, names, dtype, factor), None, worst)
            worst = self.by_weights[dtype, factor]
            yield worst

    @cached_property
    def with_blank_inputs(self) -> Deviations:
        """A result that this leaves alone no longer depends on the input: the signal has died on its way."""
        kept = {str(node.target) for node in arguments_of(self.original.sample.graph) if is_weight(node)}
        return self._moved(lambda name, x: x if name in kept or not x.dim() else torch.zeros_like(x), UNRELATED, [])

    def notices(self, changes: Changes) -> bool:
        """True if these constants change any bit of any result."""
        data = {str(node.target): pairs for node, pairs in changes.items() if node.op == "placeholder"}

        def edit(name: str, tensor: torch.Tensor) -> torch.Tensor:
            for old, new in data.get(name, {}).items():
                tensor = tensor.where(tensor != old, new)
            return tensor

        readings = Readings(self.device)
        try:
            are_same = [
                readings.later(bool, _is_same(want, got))
                for expected, actual in self._runs(edit, changes)
                for want, got in zip(expected, actual, strict=True)
            ]
        except Crash:
            return True
        return not all(is_same() for is_same in are_same)

    def _moved(self, edit: Edit, if_it_raises: Deviation | None, so_far: Deviations) -> Deviations:
        readings = Readings(self.device)
        moved: Later[Deviations] = so_far.copy
        try:
            for expected, actual in self._runs(edit):
                moved = worst_deviations(moved, expected, actual, readings)
        except Crash:
            return [if_it_raises for _ in self.reference.results[0]]
        return moved()

    def _runs(self, edit: Edit, constants: Changes | None = None) -> Iterator[tuple[list[Any], list[Any]]]:
        for values, expected in zip(self.reference.draws, self.reference.results, strict=True):
            arguments = Arguments(self.original, values, self.device)
            yield expected, arguments.run_alone(arguments.interpreter(self.original, edit, constants))


def _weights_of_matmuls(original: TypedSample) -> set[str]:
    """The arguments that a matmul or a convolution multiplies: those marked as weights, if the sample marks any."""
    typed = original.typed
    factors = [node for call in typed.float_operations if call.name in families.HEAVY for node in _factors(call)]
    aliases = {node for node, call in typed.calls.items() if call.is_view or call.is_cast or node.op == "placeholder"}
    read = upstream(sources(typed), aliases.intersection(factors), aliases)
    arguments = [node for node in read if node.op == "placeholder" and typed.calls[node].dtype]
    return {str(node.target) for node in [node for node in arguments if is_weight(node)] or arguments}


def _factors(call: Call) -> list[Node]:
    given = leaves([value for name, value in call.arguments.items() if "bias" not in name and "mask" not in name])
    return [node for node in given if isinstance(node, Node) and node in call.floats]


def _rounded(names: set[str], dtype: torch.dtype, factor: float, name: str, tensor: torch.Tensor) -> torch.Tensor:
    if name not in names:
        return tensor
    # An original that is saved in a coarser type is no more exact than that type.
    coarser = max(tensor.dtype, dtype, key=lambda kind: torch.finfo(kind).eps)
    return tensor.to(coarser) if factor == 1 else (tensor.float() * factor).to(coarser).float().div_(factor)


def _is_same(want: Any, got: Any) -> Figure:
    if isinstance(want, Expected):
        other = real_values(got if isinstance(got, torch.Tensor) else torch.tensor(got, dtype=torch.float64))
        return other.shape == want.values.shape and other.isclose(want.values, 0, 0, equal_nan=True).all()
    if isinstance(want, torch.Tensor):
        return want.shape == got.shape and want.eq(got).all()
    return bool(want == got)
