"""Run converted graphs beside their original, node by node on the same values, and measure as they go.

Every figure is keyed by the original's node, and is the worst of the draws.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.ops import families
from graphnet_cli.ops.calls import Call, TensorType
from graphnet_cli.run.arguments import Arguments
from graphnet_cli.run.interpreter import Crash, Interpreter
from graphnet_cli.run.typed_sample import TypedSample
from graphnet_cli.run.values import Values
from graphnet_cli.sample.sample import arguments_of
from graphnet_cli.verify.expected import Expected, deviation, expected_of, is_continuous
from graphnet_cli.verify.pairing import PairedGraph
from graphnet_cli.verify.ruins import RuinWatch
from graphnet_cli.verify.verdict import Deviation

# Near zero these are so steep that each element of this operand needs its own digits, however small it is.
_STEEP = dict.fromkeys(families.names("sqrt rsqrt reciprocal log log2 log10 log1p"), "input") | {"div": "other"}


@dataclass
class Reference:
    """What the original did."""

    draws: Sequence[Values]
    watch: RuinWatch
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
    steep_errors: dict[Node, float] = field(default_factory=dict)  # of the worst element under a root, log or division
    outputs: list[Deviation | None] = field(default_factory=list)
    crash: Crash | None = None

    @property
    def overflow(self) -> Node | None:
        return next((node for node, error in self.errors.items() if math.isinf(error)), None)


def measure(
    original: TypedSample, pairs: Sequence[PairedGraph], draws: Sequence[Values], device: torch.device
) -> tuple[Reference, list[Comparison]]:
    reference, comparisons = Reference(draws, RuinWatch(original.typed)), [Comparison() for _ in pairs]
    for node in arguments_of(original.sample.graph):
        if original.typed.calls[node].dtype:
            reference.note(node, *draws[0].extent(original.inputs.records[str(node.target)]))
    for values in draws:
        arguments = Arguments(original, values, device)
        followers = [
            _Follower(pair, arguments.interpreter(pair.converted), comparison)
            for pair, comparison in zip(pairs, comparisons, strict=True)
        ]
        try:
            _run_side_by_side(arguments, followers, reference)
        except Crash as crash:
            reference.crash = crash
            break
    return reference, comparisons


def worst_deviations(so_far: list[Deviation | None], expected: list[Any], actual: list[Any]) -> list[Deviation | None]:
    """Adds one draw. A result that is NaN in the original has nothing to say."""
    found = [
        None if isinstance(want, Expected) and want.has_nan else deviation(want, got)
        for want, got in zip(expected, actual, strict=True)
    ]
    pairs = zip(so_far or found, found, strict=True)
    return [old.worst_with(new) if old and new else old or new for old, new in pairs]


def holds_something_new(call: Call, sample: TypedSample) -> bool:
    """False for a view of a tensor."""
    return not (call.is_view and call.view_of and isinstance(sample.typed.calls[call.view_of].result, TensorType))


def _run_side_by_side(arguments: Arguments, followers: list["_Follower"], reference: Reference) -> None:
    leader = arguments.interpreter(arguments.original)
    for call in arguments.steps():
        node, expected = call.node, None
        if not leader.vmaps:  # inside vmap no value can be read
            reference.watch.before(call, leader.value_of)
            for follower in followers if call.name in _STEEP else ():
                follower.compare_steep_operand(call, leader)
        value = leader.run_to(node)
        if is_continuous(value) and not leader.vmaps and holds_something_new(call, arguments.original):
            expected = Expected.of(value)
            reference.note(node, expected.peak, expected.rms)
            if not reference.first_non_finite and expected.has_exploded:
                reference.first_non_finite = node
        leader.release()
        for follower in followers:
            follower.compare(node, expected)
    reference.results.append([expected_of(result) for result in leader.finish()])
    for follower in followers:
        follower.compare_results(reference.results[-1])


@dataclass
class _Follower:
    pair: PairedGraph
    interpreter: Interpreter
    found: Comparison

    def compare(self, node: Node, expected: Expected | None) -> None:
        if self.found.crash or node not in self.pair.partners or node.op == "output":
            return
        try:
            actual = self.interpreter.run_to(self.pair.partners[node])
        except Crash as crash:
            self.found.crash = crash
            return
        if expected and is_continuous(actual) and node not in self.pair.incomparable:
            self.found.errors[node] = max(expected.error_of(actual), self.found.errors.get(node, 0.0))
        self.interpreter.release()

    def compare_results(self, expected: list[Any]) -> None:
        try:
            if not self.found.crash:
                self.found.outputs = worst_deviations(self.found.outputs, expected, self.interpreter.finish())
        except Crash as crash:
            self.found.crash = crash

    def compare_steep_operand(self, call: Call, leader: Interpreter) -> None:
        node, operand = call.node, call.arguments.get(_STEEP[call.name])
        if self.found.crash or node not in self.pair.partners or operand not in call.floats:
            return
        try:
            if not self.interpreter.stop_before(self.pair.partners[node]):
                return
        except Crash as crash:
            self.found.crash = crash
            return
        want, got = leader.value_of(operand), self.interpreter.value_of(dict(self.pair.operands(call))[operand])
        if want.shape == got.shape and want.numel():
            distance = want.float() + (call.name == "log1p")
            # A value that takes both signs passes through zero by chance, and no precision would help there.
            if float(distance.min()) >= 0:
                worst = float(((got.float() - want).abs() / distance).nan_to_num(0.0, 0.0).max())
                self.found.steep_errors[node] = max(worst, self.found.steep_errors.get(node, 0.0))
