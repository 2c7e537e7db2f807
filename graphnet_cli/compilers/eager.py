"""What a compiler is held to on each call: the float32 reference, and eager on the device's own kernels.

No code of the compiler has run in this process.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from graphnet_cli.compilers.calls import ServedCall, Trait
from graphnet_cli.compilers.native import in_float32, module_of, placed_graph, results_of
from graphnet_cli.compilers.server import Results, Values
from graphnet_cli.diagnostics import Code, Finding, SampleError, first_line
from graphnet_cli.graph.flow import sources, upstream
from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.run.faults import fault_of
from graphnet_cli.run.interpreter import Crash
from graphnet_cli.run.memory import capacity, widest_point
from graphnet_cli.run.placement import HOST, settings_of
from graphnet_cli.sample.model_printer import print_model
from graphnet_cli.sample.sample import arguments_of
from graphnet_cli.verify.compare import compare_all
from graphnet_cli.verify.metric import Metric
from graphnet_cli.verify.static.structure import written_arguments


class NoYardstick(Exception):
    """Eager gives nothing to hold the compiler to."""


@dataclass(frozen=True)
class Expectation:
    call: ServedCall
    inputs: Values
    exact: Results
    eager: Results
    eager_error: float


class EagerModel:
    """`program` is what the compiler gets. `first` is a call on the values that it has passed on."""

    def __init__(
        self, original: Program, program: Program, first: ServedCall, metric: Metric, device: torch.device
    ) -> None:
        self.original, self.program, self.metric, self.device = original, program, metric, device
        self.first, typed = first, program.typed
        needed_calls = upstream(sources(typed), [typed.graph.output_node()], set(typed.calls))
        if any(typed.calls[node].is_random for node in needed_calls):
            raise NoYardstick("its results depend on random numbers, and a compiler may draw others")
        if (needed := 2 * typed.argument_bytes + widest_point(typed)[0]) > capacity(device):
            message = f"eager and the compiler each hold all weights: {needed / 1e9:,.1f} GB, more than {device} has"
            raise SampleError(Finding(Code.OUT_OF_MEMORY, message))
        self.source = print_model(placed_graph(program.typed, device))
        self.written = [str(node.target) for node in written_arguments(program.typed)]
        self.settings = frozenset(settings_of(original.typed))

    @cached_property
    def reference(self) -> Program:
        return in_float32(self.original)

    @cached_property
    def weights(self) -> Values:
        return self.values(self.first, are_weights=True)

    def values(self, call: ServedCall, are_weights: bool = False) -> Values:
        arguments, found = Arguments(self.original, call, HOST), {}
        fetch = arguments.interpreter(self.program).fetch
        for node in arguments_of(self.program.typed.graph):
            if (node.target in call.weights) == are_weights:
                found[str(node.target)] = fetch(node)
                arguments.made.clear()  # or the float32 weights would stay beside the half ones
        return Values(found, self.settings, call.layout)

    def expect(self, call: ServedCall) -> Expectation:
        """Run float32 and eager on a call, or on a milder form of it. Raises `NoYardstick` if eager always fails."""
        problem = None
        for form in _forms_of(call):
            try:
                return self._expect(form)
            except NoYardstick as reason:
                problem = reason
        raise problem or NoYardstick

    def _expect(self, call: ServedCall) -> Expectation:
        inputs, is_loud = self.values(call), call.trait is Trait.LOUD
        try:
            # The interpreter goes first, since it stops at an index that would end a GPU's context.
            exact = [] if is_loud else Arguments(self.reference, call, self.device).run_alone(self.reference)
            eager = self._run(inputs, self.values(call, True) if call.loud & call.weights else self.weights)
        except SampleError:
            raise
        except Exception as problem:
            if fault := fault_of(problem):
                raise SampleError(fault) from problem
            who = "the original" if isinstance(problem, Crash) else "eager"
            raise NoYardstick(f"{who} raises on the device's own kernels: {first_line(problem)}") from problem
        if is_loud:
            return Expectation(call, inputs, {}, eager, 0.0)
        named = dict(zip(eager, exact, strict=True))
        found = compare_all(named, {name: _like(named[name], value) for name, value in eager.items()}, self.metric)
        if worst := next((each for each in found if each.deviation is None or each.share > 1), None):
            raise NoYardstick(f"eager misses on the device's own kernels: {worst.describe(self.metric)}")
        return Expectation(call, inputs, named, eager, max((each.error for each in found), default=0.0))

    def _run(self, inputs: Values, weights: Values) -> Results:
        values = inputs.on(self.device)
        module = self._module if weights is self.weights else module_of(self.source, weights.on(self.device))
        return results_of(module(*values.values()), values, self.written)

    @cached_property
    def _module(self) -> torch.nn.Module:
        return module_of(self.source, replace(self.weights, layout=torch.detach).on(self.device))


def _forms_of(call: ServedCall) -> Iterator[ServedCall]:
    for swaps_axes in (True, False) if call.trait is Trait.STRIDED else (True,):
        for moves in (True, False) if call.moves and call.number else (call.moves,):
            yield replace(call, moves=moves, swaps_axes=swaps_axes)


def _like(exact: Any, value: Any) -> Any:
    return value.to(exact.dtype) if torch.is_tensor(exact) and torch.is_tensor(value) else value
