"""Run converted graphs beside their original, node by node on the same values, and measure as they go.

On a GPU no figure is read until all cases have run, so `measure` returns a function that reads them.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from torch.fx import Node

from graphnet_cli.blame.checkpoint import Checkpoint, KeptValues
from graphnet_cli.blame.choices import is_choice
from graphnet_cli.blame.floor import Floor
from graphnet_cli.blame.outputs import JudgedOutput, judge_outputs
from graphnet_cli.blame.record import Reference, Rerun
from graphnet_cli.blame.sampled import sampled_error
from graphnet_cli.diagnostics import Finding
from graphnet_cli.graph.tail import tail_of
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.ops.calls import Call, TensorType
from graphnet_cli.run.interpreter import Crash, Interpreter
from graphnet_cli.run.masked_rows import masks_of, may_mask_a_row
from graphnet_cli.run.readings import Later, Readings
from graphnet_cli.sample.sample import arguments_of
from graphnet_cli.verify.decide import Evidence
from graphnet_cli.verify.expected import Expected, Extent, expected_of, is_continuous
from graphnet_cli.verify.metric import Metric
from graphnet_cli.verify.parts import Part, worst_of, worst_part
from graphnet_cli.verify.static.accumulation import overlong_sum
from graphnet_cli.verify.static.pairing import PairedGraph


def measure(
    arguments: Arguments,
    pairs: Mapping[PairedGraph, Metric],
    readings: Readings,
    may_sample: bool,
    earlier: Rerun | None = None,
) -> Later[list[Rerun]]:
    """Rerun the pairs on one case. After an `earlier` rerun with a checkpoint, run only what follows that."""
    typed, reference = arguments.original.typed, Reference(arguments.case, arguments.arithmetic.empties_masked_rows)
    leader = arguments.interpreter(arguments.original)
    choices = [call.node for call in typed.float_operations if is_choice(call)]
    tail = tail_of(typed) | tail_of(typed, choices) if typed.flops else None
    followers = [_Follower(pair, metric, arguments, tail, readings) for pair, metric in pairs.items()]
    extents: dict[Node, Later[Extent]] = {}
    masks_a_row: dict[Node, Later[bool]] = {}
    done = set[Node]()
    if earlier and (start := earlier.checkpoint):
        done = start.head
        leader.start_from({node: sides.original for node, sides in start.values.items()}, done)
        for follower in followers:
            follower.resume(earlier, start)
    try:
        for call in (call for call in arguments.steps() if call.node not in done):
            for follower in followers if not leader.vmaps else ():
                follower.compare_operands(call, leader.value_of)
            if not leader.vmaps and (masks := masks_of(call)):
                masks_a_row[call.node] = readings.later(bool, may_mask_a_row(list(map(leader.value_of, masks))))
            value, expected = leader.run_to(call.node), None
            if is_continuous(value) and not leader.vmaps and not _is_a_view(call, leader):  # in vmap, none can be read
                expected = Expected.of(value, readings)
                extents[call.node] = expected.extent
            leader.release()
            for follower in followers:
                follower.compare(call.node, value, expected, may_sample and readings.are_free)
        reference.results = [expected_of(result, readings) for result in leader.finish()]
        for follower in followers:
            follower.compare_results(reference.results)
    except Crash as crash:
        reference.crash = crash
    stray_index = leader.stray_index(readings)

    def read() -> list[Rerun]:
        reference.crash = stray_index() or reference.crash
        reference.masked_rows = [node for node, is_masked in masks_a_row.items() if is_masked()]
        for node in arguments_of(typed.graph):
            if typed.calls[node].dtype:
                reference.peaks[node], reference.rms[node] = reference.case.extent(str(node.target))
        for node, extent in ((node, extent_of()) for node, extent_of in extents.items()):
            reference.peaks[node], reference.rms[node] = extent.peak, extent.rms
            reference.first_non_finite = reference.first_non_finite or (node if extent.has_exploded else None)
        return [follower.rerun(reference) for follower in followers]

    return read


def _is_a_view(call: Call, leader: Interpreter) -> bool:
    return bool(call.is_view and call.view_of and isinstance(leader.typed.calls[call.view_of].result, TensorType))


class _Follower:
    """A converted graph, kept in step with the original until it raises. One that has no original is the leader."""

    def __init__(
        self, pair: PairedGraph, metric: Metric, arguments: Arguments, tail: set[Node] | None, readings: Readings
    ) -> None:
        self.pair, self.metric, self.arguments, self.readings = pair, metric, arguments, readings
        self.interpreter = arguments.interpreter(pair.converted) if pair.has_original else None
        self.floor = Floor(arguments, tail) if tail is not None and pair.has_original else None
        self.errors: dict[Node, Later[float]] = {}
        self.long_sums: dict[Node, Finding] = {}
        self.choices: dict[Node, list[Later[Part]]] = {}
        self.outputs: list[JudgedOutput] = []
        self.crash: Crash | None = None
        self.is_sampled = False
        self.stray_index: Later[Crash | None] = lambda: None
        self.checkpoint = Checkpoint.of(pair)

    def resume(self, earlier: Rerun, start: Checkpoint) -> None:
        assert self.interpreter and self.floor
        partners, head, values = self.pair.partners, start.head, start.values.items()
        done = filter(None, map(partners.get, head))
        self.interpreter.start_from({partners[node]: sides.converted for node, sides in values}, done)
        self.floor.start_from({node: sides.floor for node, sides in values}, head)
        self.errors = {node: partial(float, error) for node, error in earlier.errors.items() if node in head}
        self.long_sums = {node: found for node, found in earlier.long_sums.items() if node in head}
        self.choices = {node: [partial(replace, part)] for node, part in earlier.ruined_choices.items() if node in head}
        self.is_sampled, self.checkpoint = earlier.is_sampled, None

    def compare_operands(self, call: Call, value_of: Callable[[Node], Any]) -> None:
        """Before the call runs, count the terms of a sum, and judge the values that a choice is made from."""
        twin = self.pair.partners.get(call.node)
        if twin and (found := overlong_sum(self.pair.twin(call.node), call, value_of, self.metric.tolerance)):
            self.long_sums[call.node] = found
        interpreter, floor, metric = self.interpreter, self.floor, self.metric
        if not (twin and interpreter and floor and call.node in floor.tail and is_choice(call)):
            return
        if not self.crash and self._unless_it_raises(partial(interpreter.stop_before, twin)):
            self.choices[call.node] = [
                worst_part(value_of(ours), interpreter.value_of(theirs), floor.value_of(ours), metric, self.readings)
                for ours, theirs in self.pair.operands(call)
                if ours in call.floats and ours not in self.pair.incomparable and is_continuous(value_of(ours))
            ]

    def compare(self, node: Node, exact: Any, expected: Expected | None, may_sample: bool) -> None:
        if not self.interpreter or self.crash or node.op == "output":
            return
        twin = self.pair.partners.get(node)
        actual: Any = self._unless_it_raises(partial(self.interpreter.run_to, twin)) if twin else None
        if expected and is_continuous(actual) and node not in self.pair.incomparable:
            error = sampled_error(expected, actual, self.metric.tolerance) if may_sample else None
            self.errors[node] = expected.error_of(actual, self.readings) if error is None else partial(float, error)
            self.is_sampled |= error is not None
        try:
            if self.floor:
                self.floor.follow(node, exact, actual)
        except Crash:  # a threshold has picked another number of elements. The original then stands for the floor
            self.floor = self.checkpoint = None
        if self.checkpoint and self.floor and node in self.checkpoint.border:
            self.checkpoint.values[node] = KeptValues(exact, actual, self.floor.values.get(node))
        self.interpreter.release()

    def compare_results(self, expected: list[Any]) -> None:
        actual = self._unless_it_raises(self.interpreter.finish) if self.interpreter and not self.crash else None
        floor = None
        with suppress(Crash):
            floor = self.floor.finish() if self.floor and not self.crash else None
        if not self.crash:
            judged = judge_outputs(self.pair, self.metric, self.arguments, expected, actual, floor, self.readings)
            self.outputs = list(judged)
        if self.interpreter:
            self.stray_index = self.interpreter.stray_index(self.readings)
        self.interpreter = self.floor = None  # with their results, which may be large

    def rerun(self, reference: Reference) -> Rerun:
        self.crash = (None if reference.crash else self.stray_index()) or self.crash
        errors = {node: self.errors[node]() for node in self.pair.original.typed.calls if node in self.errors}
        outputs = [] if self.crash or reference.crash else self.outputs
        results = tuple(output.as_it_is() for output in outputs)
        overflowed = math.inf in (*errors.values(), *(result.error for result in results))
        evidence = Evidence(
            results,
            crash=str(self.crash) if self.crash and not overflowed else None,  # a NaN made into an index also raises
            original_crashed=bool(reference.crash) and not self.crash,
            has_long_sum=bool(self.long_sums),
            overflowed=overflowed,
        )
        ruined = {node: part for node, parts in self.choices.items() if (part := worst_of(parts)).share > 1}
        cast_back = tuple(output.cast_back() for output in outputs if output.cast_back)
        may_get_a_wide_tail = any(result.part.is_near_ruin for result in results) or (results and ruined)
        hints = self.long_sums, ruined, cast_back, self.is_sampled, self.checkpoint if may_get_a_wide_tail else None
        return Rerun(self.pair, self.metric, reference, evidence, errors, self.crash, *hints)

    def _unless_it_raises(self, step: Callable[[], Any]) -> Any:
        try:
            return step()
        except Crash as crash:
            self.crash = crash
            return None
