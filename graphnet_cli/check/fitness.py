"""Tell whether a conversion is fit for GraphNet's compiler benchmark, which reads float outputs on one fixed draw."""

import math
from collections.abc import Sequence
from enum import StrEnum

import torch

from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.inputs.benchmark import Benchmark
from graphnet_cli.run.interpreter import Crash
from graphnet_cli.run.readings import Readings
from graphnet_cli.verify.expected import Expected
from graphnet_cli.verify.static.pairing import PairedGraph
from graphnet_cli.verify.static.structure import written_arguments


class Fitness(StrEnum):
    FIT = "fit"
    NON_FINITE = "non-finite"
    ZERO = "zero"  # such a sample tests no compiler
    INACCURATE = "inaccurate"
    NO_REFERENCE = "no-reference"


class Replays:
    """Runs one original and its conversions on the benchmark's values, each at most once, and keeps their outputs."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.outputs: dict[Program, list[torch.Tensor] | None] = {}  # None for a graph that raises

    def fitness(self, pair: PairedGraph, case: Benchmark, tolerance: float) -> Fitness | None:
        """Return how fit a conversion is. Unless the case `compares`, only `non-finite` and `zero` are reported."""
        self.run([pair], case)
        actual = self.outputs[pair.converted]
        if not case.compares and _are_usable(actual):
            return None
        found = _compared(self.outputs[pair.original], actual, tolerance, Readings(self.device))
        return found if case.compares or found in (Fitness.NON_FINITE, Fitness.ZERO) else None

    def run(self, pairs: Sequence[PairedGraph], case: Benchmark) -> None:
        """Run these conversions in step, so that each tensor is drawn once. The original runs if it is needed."""
        self._run_in_step(pairs, case, with_original=case.compares)
        if not all(_are_usable(self.outputs[pair.converted]) for pair in pairs):
            self._run_in_step(pairs, case, with_original=True)

    def _run_in_step(self, pairs: Sequence[PairedGraph], case: Benchmark, with_original: bool) -> None:
        original = pairs[0].original
        arguments, partners = Arguments(original, case, self.device), {pair.converted: pair.partners for pair in pairs}
        if with_original:  # it goes first, so that its float32 weights are freed before a half matmul is emulated
            partners = {original: {node: node for node in original.typed.calls}} | partners
        running = {program: arguments.interpreter(program) for program in partners if program not in self.outputs}
        self.outputs |= dict.fromkeys(running)
        for call in arguments.steps() if running else ():
            for program, interpreter in list(running.items()):
                try:
                    if twin := partners[program].get(call.node):
                        interpreter.run_to(twin)
                        interpreter.release()
                except Crash:
                    del running[program]
        for program, interpreter in running.items():
            if not interpreter.stray_index(Readings(self.device))():
                results = interpreter.finish()
                tensors = filter(torch.is_tensor, results[: len(results) - len(written_arguments(program.typed))])
                self.outputs[program] = [tensor for tensor in tensors if tensor.is_floating_point() and tensor.numel()]


def _are_usable(outputs: list[torch.Tensor] | None) -> bool:
    """Return True if every output is finite, and none is all zeros."""
    is_usable = [output.isfinite().all() & output.any() for output in outputs or ()]
    return outputs is not None and (not is_usable or bool(torch.stack(is_usable).all()))


def _compared(
    exact: list[torch.Tensor] | None, actual: list[torch.Tensor] | None, tolerance: float, readings: Readings
) -> Fitness:
    expected = [Expected.of(want, readings) for want in exact or ()]
    if any(want.extent().has_nan for want in expected) or all(want.extent().is_all_zeros for want in expected):
        return Fitness.NO_REFERENCE
    if actual is None or len(actual) != len(expected):
        return Fitness.NON_FINITE
    errors, is_zero = [0.0], False
    for want, got in zip(expected, actual, strict=True):
        if want.is_finite is not None and want.values.shape == got.shape:
            got = got.where(want.is_finite, 0)
        error = want.error_of(got, readings)() if got.isfinite().all() else math.inf
        errors += [error] if want.extent().norm or math.isinf(error) else []
        is_zero |= want.extent().norm > 0 and not got.any()
    if math.isinf(max(errors)):
        return Fitness.NON_FINITE
    return Fitness.ZERO if is_zero else Fitness.FIT if max(errors) <= tolerance else Fitness.INACCURATE
