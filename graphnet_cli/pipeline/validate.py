"""Judge a sample as it is, whoever converted it: alone, or against its original."""

from collections import Counter
from dataclasses import replace

import torch

from graphnet_cli.check.check import Check, check
from graphnet_cli.check.runner import Runner
from graphnet_cli.inputs.typed_sample import TypedSample, prepare, prepare_as_recorded, resize
from graphnet_cli.ops.calls import HALF_DTYPES
from graphnet_cli.options import HALF_NAMES, Options, dtype_name
from graphnet_cli.pipeline.advice import with_help_for_validate
from graphnet_cli.pipeline.cases import cases_for, with_the_benchmark
from graphnet_cli.pipeline.convert import not_compared
from graphnet_cli.pipeline.rows import row_of
from graphnet_cli.results import Result
from graphnet_cli.sample.sample import ParsedSample
from graphnet_cli.verify.metric import Metric
from graphnet_cli.verify.static.accumulation import check_accumulation
from graphnet_cli.verify.static.records import changed_argument


def validate_sample(
    name: str, sample: ParsedSample, against: ParsedSample | None, options: Options, device: torch.device
) -> tuple[Result, Check]:
    if against is None:
        converted = prepare_as_recorded(sample)
        found, notes = _checked(None, converted, options, device)
        if found.reruns:
            notes += ("values were not compared, since there is no original",)
    elif changed := changed_argument(sample, against):  # then the two cannot be given the same values
        converted = prepare_as_recorded(sample)
        found, notes = _checked(None, converted, replace(options, check="static"), device)
        found = replace(found, finding=changed)
    else:
        # Both must run on the same numbers, so the original decides whether they are real or drawn.
        original, values = prepare_as_recorded(against), against.values and (sample.values or against.values)
        converted = prepare(replace(sample, constraints=against.constraints, values=values), original.binding, {})
        found, notes = _checked(original, converted, options, device)
    return with_help_for_validate(row_of(name, dtype_of(converted), found, device, notes), found), found


def validate_copy(name: str, sample: ParsedSample, dtype: str, options: Options, device: torch.device) -> Result:
    """Judge a sample that `convert` only copies: to `float32`, or to the dtype that it is already in."""
    typed = prepare_as_recorded(sample)
    found, notes = _checked(None, typed, options, device)
    if dtype in HALF_NAMES:
        found, notes = found.doubted(not_compared(sample, options)), ("already converted, so only copied", *notes)
    row = with_help_for_validate(row_of(name, dtype_of(typed), found, device, notes), found)
    if row.dtype == dtype:
        return row
    notes = (f"the original is itself in {row.dtype}, and is copied unchanged", *row.notes)
    return replace(row, dtype=dtype, notes=notes, low_flops=None, low_values=None)


def dtype_of(sample: TypedSample) -> str:
    """Return the dtype that a sample is marked with or, failing that, the half type that most of its values have."""
    if (marked := sample.sample.converted_to) in HALF_NAMES:
        return str(marked)
    halves = Counter(call.dtype for call in sample.typed.calls.values() if call.dtype in HALF_DTYPES)
    return dtype_name(halves.most_common(1)[0][0]) if halves else "float32"


def _checked(
    original: TypedSample | None, converted: TypedSample, options: Options, device: torch.device
) -> tuple[Check, tuple[str, ...]]:
    dtype = dtype_of(converted)
    claims_a_dtype = converted.sample.converted_to in HALF_NAMES or (original is not None and dtype in HALF_NAMES)
    metric = Metric(getattr(torch, dtype), options.tolerance_for(dtype), may_stay_wide=not claims_a_dtype)
    cases, size_finding, notes = cases_for(original or converted, options, device, converted.sample.values)
    if original:
        cases, benchmark_notes = with_the_benchmark(cases, original.sample, dtype, options)
        notes += benchmark_notes
    found = check(original.program if original else None, converted.program, cases, metric, Runner(device))
    if options.dims and not cases:  # a rerun counts a sum's terms at every size by itself
        found = found.doubted(check_accumulation(resize(converted, options.dims)[0].typed, metric.tolerance))
    return found.doubted(size_finding), notes
