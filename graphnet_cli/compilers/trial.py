"""A compiler on one conversion that has passed. It can only take that pass away.

The steps are separate calls, so that whoever sees the process die or hang knows whether the compiler was at work.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import torch

from graphnet_cli.blame.choices import is_choice
from graphnet_cli.check.check import Check
from graphnet_cli.compilers.backends import load_backend
from graphnet_cli.compilers.comparison import Miss, Squares, one_rounding, type_of
from graphnet_cli.compilers.compiled import Compiled, CompilerCrash, without_caches
from graphnet_cli.compilers.native import module_of, results_of, values_for, written_places
from graphnet_cli.compilers.timing import speedup
from graphnet_cli.diagnostics import Code, Finding, SampleError, first_line
from graphnet_cli.graph.flow import sources, upstream
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.inputs.benchmark import Benchmark
from graphnet_cli.inputs.case import Case
from graphnet_cli.run.faults import fault_of
from graphnet_cli.run.interpreter import Crash
from graphnet_cli.run.memory import capacity, widest_point
from graphnet_cli.run.readings import Readings
from graphnet_cli.verify.expected import deviations, expected_of
from graphnet_cli.verify.metric import Deviation
from graphnet_cli.verify.static.structure import written_arguments

DRAWS = 12  # that a miss is confirmed on. On one draw, eager's error in a part may be small by luck
_FEWEST_CALLS = 3  # a backend may run its first call eagerly and record the second, as CUDA graphs do


class NoYardstick(Exception):
    """Eager gives nothing to hold the compiler to."""


@dataclass(frozen=True)
class Yardstick:
    """The results of the original and of eager, on a case where eager passes."""

    case: Case
    exact: list[Any]
    eager: list[Any]


class CompilerTrial:
    def __init__(self, found: Check, compiler: str, device: torch.device) -> None:
        self.pair, self.metric, self.compiler, self.device = found.pair, found.metric, compiler, device
        self.cases = [rerun.case for rerun in found.reruns if not isinstance(rerun.case, Benchmark)]
        self.eager = module_of(self.pair.converted, device)
        self.compiled: Compiled | None = None
        self.yardsticks: list[Yardstick] = []
        self.squares: dict[tuple[str, str], Squares] = {}  # by a result's name and type, over all calls
        self.misses: list[Miss | None] = []  # of each call alone
        self.error = self.eager_error = 0.0
        self.crash: CompilerCrash | None = None

    def run_eagerly(self) -> None:
        """Raises `NoYardstick`. No code of the compiler runs here."""
        typed = self.pair.converted.typed
        needed_calls = upstream(sources(typed), [typed.graph.output_node()], set(typed.calls))
        if any(typed.calls[node].is_random for node in needed_calls):
            raise NoYardstick("its results depend on random numbers, and a compiler may draw others")
        if (needed := typed.argument_bytes + widest_point(typed)[0]) > capacity(self.device):
            message = f"a compiler takes all weights at once: about {needed / 1e9:,.1f} GB, more than {self.device} has"
            raise SampleError(Finding(Code.OUT_OF_MEMORY, message))
        self.yardsticks = [self._yardstick(case) for case in self.cases]
        self.eager_error = max(self._deviation(each.exact, each.eager).error for each in self.yardsticks)

    def compile(self) -> None:
        """And compare, on the cases that the conversion passed on."""
        # A module of its own, which the compiler may change without changing eager.
        module = module_of(self.pair.converted, self.device)
        self.compiled = Compiled(module, load_backend(self.compiler), self.device)
        try:
            with without_caches():
                for yardstick in islice(cycle(self.yardsticks), max(len(self.yardsticks), _FEWEST_CALLS)):
                    self.error = max(self.error, self._compare(yardstick))
        except CompilerCrash as crash:
            self.crash = crash

    def confirm(self) -> None:
        """Add fresh draws to those of a miss. A fault stays as large over all of them, and luck averages out."""
        try:
            with without_caches():  # a value that is read out of a tensor may make Dynamo compile again
                for case in self._fresh_draws():
                    with suppress(NoYardstick):
                        self._compare(self._yardstick(case))
        except CompilerCrash as crash:
            self.crash = crash

    def speedup(self) -> float | None:
        """At the sizes of `--dim`, if it gave any. None if the compiled graph crashes now."""
        assert self.compiled
        program = self.pair.converted
        values = values_for(program, Arguments(self.pair.original, self.cases[-1], self.device))
        written = written_places(program)

        def fresh_values() -> list[Any]:
            return [value.clone() if at in written else value for at, value in enumerate(values)]

        try:
            with self.compiled.blamed():
                return speedup(self.eager, self.compiled.unwatched, fresh_values, self.device)
        except CompilerCrash as crash:
            self.crash = crash
            return None

    @property
    def finding(self) -> Finding | None:
        """It names no line: only the results of a compiled graph can be seen."""
        if self.crash:
            return Finding(Code.COMPILER_CRASH, str(self.crash))
        rounding = one_rounding(self.metric.dtype)
        pooled = (squares.miss(name, rounding) for (name, _), squares in self.squares.items())
        alone = [miss for miss in self.misses if miss]
        if not (worst := _worst([*pooled, *(miss for miss in alone if math.isinf(miss.share))])):
            return None
        note = f"{len(alone)} of {len(self.misses)} calls of the compiled graph miss; they are judged together"
        # After a `topk` or a threshold, the smallest difference picks another element, and all that follows differs.
        makes_choices = any(map(is_choice, self.pair.original.typed.float_operations))
        is_finite = all(squares.compiled.isfinite().all() for squares in self.squares.values())
        if makes_choices and is_finite and 2 * len(alone) < len(self.misses):
            return Finding(Code.NEAR_TIES, f"{worst.message}, which a choice among near ties may cause", notes=(note,))
        return Finding(Code.COMPILER_INACCURATE, worst.message, notes=(note,))

    def _fresh_draws(self) -> Iterator[Case]:
        for dims in dict.fromkeys(case.dims for case in self.cases):
            cases = [case for case in self.cases if case.dims == dims]
            yield from filter(None, (cases[0].varied(cases[0].scale, number) for number in range(len(cases), DRAWS)))

    def _yardstick(self, case: Case) -> Yardstick:
        """The verdict so far is our interpreter's, which on a CPU emulates a GPU. A compiler has the real kernels."""
        original = self.pair.original
        try:
            exact = Arguments(original, case, self.device).run_alone(original)
            eager = results_of(self.eager, self.pair.converted, Arguments(original, case, self.device))
        except SampleError:
            raise
        except Exception as problem:
            if fault := fault_of(problem):
                raise SampleError(fault) from problem
            who = "the original" if isinstance(problem, Crash) else "eager"
            raise NoYardstick(f"{who} raises on the device's own kernels: {first_line(problem)}") from problem
        if self.metric.share(off := self._deviation(exact, eager)) > 1:
            raise NoYardstick(f"eager misses on the device's own kernels, with a relative error of {off.error:.2g}")
        return Yardstick(case, exact, eager)

    def _compare(self, yardstick: Yardstick) -> float:
        """Call the compiled graph once. Returns its relative error."""
        assert self.compiled
        program, exact, eager = self.pair.converted, yardstick.exact, yardstick.eager
        actual = results_of(self.compiled, program, Arguments(self.pair.original, yardstick.case, self.device))
        written = [f"argument {node.target}" for node in written_arguments(program.typed)]
        names = [*(f"output {at}" for at in range(len(eager) - len(written))), *written]
        if mismatch := _mismatch(names, eager, actual):
            self.misses.append(Miss(math.inf, mismatch))
            return math.inf
        misses = []
        for name, *results in zip(names, exact, eager, actual, strict=True):
            if isinstance(results[0], torch.Tensor | int | float):
                squares, key = Squares.of(*results), (name, type_of(results[0]))
                self.squares[key] = self.squares[key] + squares if key in self.squares else squares
                misses.append(squares.miss(name, one_rounding(self.metric.dtype)))
        self.misses.append(_worst(misses))
        return self._deviation(exact, actual).error

    def _deviation(self, exact: list[Any], actual: list[Any]) -> Deviation:
        readings, worst = Readings(self.device), Deviation()
        for found in filter(None, deviations([expected_of(each, readings) for each in exact], actual, readings)):
            worst = worst.worst_with(found)
        return worst


def _mismatch(names: list[str], eager: list[Any], actual: list[Any]) -> str | None:
    if len(actual) != len(eager):
        return f"it gives {len(actual)} results, and eager {len(eager)}"
    for name, want, got in zip(names, map(type_of, eager), map(type_of, actual), strict=True):
        if want != got:
            return f"{name} is {got}, and eager's is {want}"
    return None


def _worst(misses: list[Miss | None]) -> Miss | None:
    return max(filter(None, misses), key=lambda miss: miss.share, default=None)
