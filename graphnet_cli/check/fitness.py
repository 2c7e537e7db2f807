"""Is a conversion fit for GraphNet's compiler benchmark? That looks only at the float outputs, on one fixed draw."""

import math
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
    """Each graph is run alone and once, and the original only if there is something to ask of it."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.outputs: dict[Program, list[torch.Tensor] | None] = {}

    def fitness(self, pair: PairedGraph, case: Benchmark, tolerance: float) -> Fitness | None:
        """Unless the case `compares`, None for all but `non-finite` and `zero`."""
        actual = self._outputs(pair, pair.converted, case)
        is_usable = [got.isfinite().all() & got.any() for got in actual or ()]
        if not case.compares and actual is not None and (not is_usable or torch.stack(is_usable).all()):
            return None
        found = _compared(self._outputs(pair, pair.original, case), actual, tolerance, Readings(self.device))
        return found if case.compares or found in (Fitness.NON_FINITE, Fitness.ZERO) else None

    def _outputs(self, pair: PairedGraph, program: Program, case: Benchmark) -> list[torch.Tensor] | None:
        """None if it raises."""
        if program not in self.outputs:
            try:
                results = Arguments(pair.original, case, self.device).run_alone(program)
                tensors = filter(torch.is_tensor, results[: len(results) - len(written_arguments(program.typed))])
                self.outputs[program] = [tensor for tensor in tensors if tensor.is_floating_point() and tensor.numel()]
            except Crash:
                self.outputs[program] = None
        return self.outputs[program]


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
