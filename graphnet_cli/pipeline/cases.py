"""Make the cases that a command's options ask for, with the notes that its row gives on them."""

import math
from collections.abc import Sequence

import torch

from graphnet_cli.diagnostics import Finding
from graphnet_cli.inputs.benchmark import Benchmark
from graphnet_cli.inputs.case import Case
from graphnet_cli.inputs.cases import cases_of
from graphnet_cli.inputs.typed_sample import TypedSample, resize
from graphnet_cli.options import HALF_NAMES, Options
from graphnet_cli.run.memory import check_fits
from graphnet_cli.sample.sample import ParsedSample
from graphnet_cli.sample.stored import Tensors
from graphnet_cli.thresholds import MOST_BENCHMARK_PARAMETERS


def cases_for(
    recorded: TypedSample, options: Options, device: torch.device, converted_values: Tensors | None = None
) -> tuple[list[Case], Finding | None, tuple[str, ...]]:
    """Return the cases at the recorded sizes and at those of `--dim`, a finding if the latter fail, and notes."""
    resized, size_finding = resize(recorded, options.dims)
    samples = [] if options.check == "static" else [recorded] if resized is recorded else [recorded, resized]
    if len(samples) > 1:
        check_fits([resized.typed, resized.typed], device)
    return (
        [case for sample in samples for case in cases_of(sample, options.seed, converted_values)],
        size_finding,
        resized.notes,
    )


def with_the_benchmark(
    cases: Sequence[Case], original: ParsedSample, dtype: str, options: Options
) -> tuple[list[Case], tuple[str, ...]]:
    """Add the case that GraphNet's compiler benchmark draws: by default in float16, if no values are stored."""
    is_wanted = options.benchmark or (not original.values and (dtype == "float16" or options.strict))
    if not cases or dtype not in HALF_NAMES or not is_wanted:
        return list(cases), ()
    if sum(math.prod(record.shape) for record in original.records.values()) > MOST_BENCHMARK_PARAMETERS:
        note = f"not tried on the benchmark's values, since it has over {MOST_BENCHMARK_PARAMETERS:,} parameters"
        return list(cases), (note,)
    return [*cases, Benchmark.of(original, options.benchmark)], ()
