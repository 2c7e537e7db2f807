"""Run converted graphs beside their original, node by node on the same values, and measure as they go.

Every figure is keyed by the original's node, and is the worst of the draws. All are read back at the end, at once.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.inputs.typed_sample import TypedSample
from graphnet_cli.inputs.values import Values
from graphnet_cli.ops.calls import Call, TensorType
from graphnet_cli.run.interpreter import Crash, Interpreter
from graphnet_cli.run.readings import Later, Readings, largest
from graphnet_cli.sample.sample import arguments_of
from graphnet_cli.verify.rerun.addends import Addends
from graphnet_cli.verify.rerun.expected import Expected, Extent, deviation, expected_of, is_continuous
from graphnet_cli.verify.rerun.poles import error_toward_the_pole, steep_operand
from graphnet_cli.verify.rerun.whole_numbers import WholeNumbers
from graphnet_cli.verify.static.pairing import PairedGraph
from graphnet_cli.verify.verdict import Deviation

Deviations = list[Deviation | None]  # for each result


@dataclass(eq=False)
class Reference:
    """What the original did."""

    draws: Sequence[Values]
    whole_numbers: WholeNumbers
    addends: Addends
    results: list[list[Any]] = field(default_factory=list)  # of each draw, from `expected_of`
    peaks: dict[Node, float] = field(default_factory=dict)
    rms: dict[Node, float] = field(default_factory=dict)
    first_non_finite: Node | None = None
    crash: Crash | None = None

    def note(self, node: Node, peak: float, rms: float) -> None:
        self.peaks[node], self.rms[node] = max(peak, self.peaks.get(node, 0.0)), max(rms, self.rms.get(node, 0.0))


@dataclass
class Comparison:
    """How one conversion differed. A node's error includes all that came before it, and is infinite at an overflow."""

    errors: dict[Node, float] = field(default_factory=dict)
    steep_errors: dict[Node, float] = field(default_factory=dict)  # see `poles`
    outputs: Deviations = field(default_factory=list)
    crash: Crash | None = None

    @property
    def overflow(self) -> Node | None:
        return next((node for node, error in self.errors.items() if math.isinf(error)), None)


def measure(
    original: TypedSample, pairs: Sequence[PairedGraph], draws: Sequence[Values], device: torch.device
) -> tuple[Reference, list[Comparison]]:
    reference = Reference(draws, WholeNumbers(original.typed), Addends(original.typed))
    for node in arguments_of(original.sample.graph):
        if original.typed.calls[node].dtype:
            reference.note(node, *original.inputs.extent(str(node.target), draws[0]))
    readings = Readings(device)
    followers = [_Follower(pair, readings) for pair in pairs]
    extents: list[tuple[Node, Later[Extent]]] = []
    try:
        for values in draws:
            _run_side_by_side(Arguments(original, values, device), followers, reference, extents, readings)
    except Crash as crash:
        reference.crash = crash
    for node, extent_of in extents:
        extent = extent_of()
        reference.note(node, extent.peak, extent.rms)
        if not reference.first_non_finite and extent.has_exploded:
            reference.first_non_finite = node
    return reference, [follower.comparison() for follower in followers]


def worst_deviations(
    so_far: Later[Deviations], expected: list[Any], actual: list[Any], readings: Readings
) -> Later[Deviations]:
    """Adds one draw; the first is added to `list`. A result that is NaN in the original has nothing to say."""
    extents = [want.extent if isinstance(want, Expected) else None for want in expected]
    deviations = [deviation(want, got, readings) for want, got in zip(expected, actual, strict=True)]

    def worst() -> Deviations:
        found = [None if size and size().has_nan else item() for size, item in zip(extents, deviations, strict=True)]
        pairs = zip(so_far() or found, found, strict=True)
        return [old.worst_with(new) if old and new else old or new for old, new in pairs]

    return worst


def _holds_something_new(call: Call, sample: TypedSample) -> bool:
    """False for a view of a tensor."""
    return not (call.is_view and call.view_of and isinstance(sample.typed.calls[call.view_of].result, TensorType))


def _run_side_by_side(
    arguments: Arguments,
    followers: list["_Follower"],
    reference: Reference,
    extents: list[tuple[Node, Later[Extent]]],
    readings: Readings,
) -> None:
    leader = arguments.interpreter(arguments.original)
    for follower in followers:
        follower.start(arguments)
    for call in arguments.steps():
        node, expected = call.node, None
        if not leader.vmaps:  # inside vmap no value can be read
            reference.whole_numbers.watch(call, leader.value_of, readings)
            reference.addends.watch(call, leader.value_of, readings)
            if operand := steep_operand(call):
                for follower in followers:
                    follower.compare_operand(call, operand, leader.value_of(operand))
        value = leader.run_to(node)
        if is_continuous(value) and not leader.vmaps and _holds_something_new(call, arguments.original):
            expected = Expected.of(value, readings)
            extents.append((node, expected.extent))
        leader.release()
        for follower in followers:
            follower.compare(node, expected)
    reference.results.append([expected_of(result, readings) for result in leader.finish()])
    for follower in followers:
        follower.compare_results(reference.results[-1])


class _Follower:
    """A converted graph, kept in step with the original until it raises."""

    interpreter: Interpreter

    def __init__(self, pair: PairedGraph, readings: Readings) -> None:
        self.pair, self.readings = pair, readings
        self.errors: list[tuple[Node, Later[float]]] = []
        self.steep_errors: list[tuple[Node, Later[float]]] = []
        self.outputs: Later[Deviations] = list
        self.crash: Crash | None = None

    def start(self, arguments: Arguments) -> None:
        self.interpreter = arguments.interpreter(self.pair.converted)

    def compare(self, node: Node, expected: Expected | None) -> None:
        if self._reaches(node) and node.op != "output":
            actual = self._unless_it_raises(self.interpreter.run_to, self.pair.partners[node])
            if expected and is_continuous(actual) and node not in self.pair.incomparable:
                self.errors.append((node, expected.error_of(actual, self.readings)))
            self.interpreter.release()

    def compare_operand(self, call: Call, operand: Node, expected: torch.Tensor) -> None:
        node = call.node
        if self._reaches(node) and self._unless_it_raises(self.interpreter.stop_before, self.pair.partners[node]):
            actual = self.interpreter.value_of(dict(self.pair.operands(call))[operand])
            self.steep_errors.append((node, error_toward_the_pole(call, expected, actual, self.readings)))

    def compare_results(self, expected: list[Any]) -> None:
        if not self.crash and (actual := self._unless_it_raises(self.interpreter.finish)):
            self.outputs = worst_deviations(self.outputs, expected, actual, self.readings)

    def comparison(self) -> Comparison:
        return Comparison(largest(self.errors), largest(self.steep_errors), self.outputs(), self.crash)

    def _reaches(self, node: Node) -> bool:
        return not self.crash and node in self.pair.partners

    def _unless_it_raises(self, step: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return step(*arguments)
        except Crash as crash:
            self.crash = crash
            return None
