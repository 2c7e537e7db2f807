"""Judge a sample as it is, whoever converted it: alone, or against its original."""

from collections import Counter
from dataclasses import replace

import torch

from graphnet_cli.diagnostics import Code, Finding
from graphnet_cli.graph.findings import failure_of
from graphnet_cli.inputs.typed_sample import TypedSample, prepare, prepare_as_recorded, resize
from graphnet_cli.ops.calls import HALF_DTYPES
from graphnet_cli.options import HALF_NAMES, Options, dtype_name
from graphnet_cli.pipeline.advice import with_fitting_help
from graphnet_cli.pipeline.rows import rerun_row, runnable_at, static_row, with_figures
from graphnet_cli.results import Result, Verdict
from graphnet_cli.sample.sample import Sample
from graphnet_cli.verify.rerun.alone import run_alone
from graphnet_cli.verify.rerun.assessment import Assessment
from graphnet_cli.verify.rerun.examiner import Examiner
from graphnet_cli.verify.static.accumulation import check_accumulation
from graphnet_cli.verify.static.contracts import check_contracts
from graphnet_cli.verify.static.pairing import check_dtype, pair_up
from graphnet_cli.verify.static.records import changed_argument

NOT_COMPARED = "values were not compared, since there is no original"


def validate_sample(
    name: str, sample: Sample, against: Sample | None, options: Options, device: torch.device
) -> Result:
    return assess_sample(name, sample, against, options, device)[0]


def assess_sample(
    name: str, sample: Sample, against: Sample | None, options: Options, device: torch.device
) -> tuple[Result, Assessment | None]:
    """With the measurements behind the row, if the two were rerun side by side."""
    if against is None:
        return with_fitting_help(_alone(name, sample, options, device), None), None
    original, unrunnable = runnable_at(prepare_as_recorded(against), options)
    if changed := changed_argument(sample, against):
        converted = prepare_as_recorded(sample)
        return with_figures(static_row(name, dtype_of(converted), changed, None), converted, original), None
    # Both must run on the same numbers, so the original decides whether they are real or drawn.
    values = against.values and (sample.values or against.values)
    sample = replace(sample, constraints=against.constraints, values=values)
    converted = prepare(sample, original.binding, original.dims)
    pair, fault = pair_up(original, converted, will_run=options.check == "run" and not unrunnable)
    dtype = dtype_of(converted)
    row, assessment = static_row(name, dtype, fault or _fault_of_dtype(converted, options), unrunnable), None
    if row.verdict is Verdict.PASSED and options.check == "run":
        assessment = Examiner(original, options, device).examine(pair, getattr(torch, dtype))
        row = rerun_row(name, dtype, assessment, device)
    return with_fitting_help(with_figures(row, converted, original), None), assessment


def dtype_of(sample: TypedSample) -> str:
    """The dtype that a sample is marked with; failing that, the half type that most of its values have."""
    if (marked := sample.sample.converted_to) in HALF_NAMES:
        return str(marked)
    halves = Counter(call.dtype for call in sample.typed.calls.values() if call.dtype in HALF_DTYPES)
    return dtype_name(halves.most_common(1)[0][0]) if halves else "float32"


def _alone(name: str, sample: Sample, options: Options, device: torch.device) -> Result:
    sized, size_finding = resize(prepare_as_recorded(sample), options.dims)
    fault = check_contracts(sized.typed) or failure_of(sized.typed, Code.CRASH) or _fault_of_dtype(sized, options)
    row = static_row(name, dtype_of(sized), fault, size_finding)
    if row.verdict is Verdict.PASSED and options.check == "run":
        verdict, finding, scale = run_alone(sized, row.dtype in HALF_NAMES, options.seed, device)
        notes = (NOT_COMPARED,)
        values = "real" if sample.values else "drawn"
        row = Result.of(name, row.dtype, verdict, finding, notes, evidence=device.type, values=values, scale=scale)
    return with_figures(row, sized)


def _fault_of_dtype(sample: TypedSample, options: Options) -> Finding | None:
    marked = sample.sample.converted_to
    fault = check_dtype(sample.typed, getattr(torch, str(marked))) if marked in HALF_NAMES else None
    return fault or check_accumulation(sample.typed, options.tolerance_for(dtype_of(sample)))
