"""Judge a sample as it is, whoever converted it: alone, or against its original."""

from collections import Counter
from dataclasses import replace

import torch

from graphnet_cli.diagnostics import Code, Finding
from graphnet_cli.graph.findings import failure_of, finding_at
from graphnet_cli.ops.calls import HALF_DTYPES
from graphnet_cli.options import HALF_NAMES, Options, dtype_name
from graphnet_cli.pipeline.convert import result_of, runnable_at, static_verdict
from graphnet_cli.repair.candidate import check_statically
from graphnet_cli.results import Result, Verdict
from graphnet_cli.run.memory import check_fits
from graphnet_cli.run.typed_sample import TypedSample, prepare, prepare_as_recorded, resize, spell_dims
from graphnet_cli.run.values import Values, find_variances
from graphnet_cli.sample.records import Record
from graphnet_cli.sample.sample import Sample, arguments_of
from graphnet_cli.verify.contracts import check_contracts
from graphnet_cli.verify.examiner import SCALES, Examiner
from graphnet_cli.verify.lockstep import run_beside


def validate_sample(
    name: str, sample: Sample, against: Sample | None, options: Options, device: torch.device
) -> Result:
    if against is None:
        return _alone(name, sample, options, device)
    original, unrunnable = runnable_at(prepare_as_recorded(against), options)
    if changed := _changed_argument(sample, against):
        return _static(name, prepare_as_recorded(sample), Verdict.FAILED, changed)
    converted = prepare(replace(sample, constraints=against.constraints), original.binding, original.dims)
    side, finding = check_statically(original, converted)
    verdict = static_verdict(finding, unrunnable)
    static = _static(name, replace(converted, notes=original.notes), verdict, finding or unrunnable)
    if verdict is not Verdict.PASSED or options.check == "static":
        return static
    examiner = Examiner(original, options, device)
    assessment = examiner.reconsider(side, static.dtype, *examiner.examine([(side, static.dtype)]))
    return replace(result_of(name, static.dtype, assessment, original, device), low_flops=static.low_flops)


def dtype_of(subject: TypedSample) -> str:
    """The dtype that a sample is marked with; failing that, the half type that most of its values have."""
    if (marked := subject.sample.converted_to) in HALF_NAMES:
        return str(marked)
    halves = Counter(call.dtype for call in subject.typed.calls.values() if call.dtype in HALF_DTYPES)
    return dtype_name(halves.most_common(1)[0][0]) if halves else "float32"


def _static(name: str, subject: TypedSample, verdict: Verdict, finding: Finding | None) -> Result:
    dtype = dtype_of(subject)
    low_flops = subject.typed.flops_share(getattr(torch, dtype)) if dtype in HALF_NAMES else 0.0
    return Result.of(name, dtype, verdict, finding, subject.notes, low_flops=low_flops)


def _alone(name: str, sample: Sample, options: Options, device: torch.device) -> Result:
    subject, size_finding = resize(prepare_as_recorded(sample), options.dims)
    fault = check_contracts(subject.typed) or failure_of(subject.typed, Code.CRASH)
    if fault or size_finding or options.check == "static":
        return _static(name, subject, static_verdict(fault, size_finding), fault or size_finding)
    verdict, finding = _run_alone(subject, options, device)
    result = replace(_static(name, subject, verdict, finding), evidence=device.type)
    return replace(result, notes=(*result.notes, "values were not compared, since there is no original"))


def _run_alone(subject: TypedSample, options: Options, device: torch.device) -> tuple[Verdict, Finding | None]:
    check_fits([subject.typed], device)
    variances = find_variances(subject.typed)
    for scale in SCALES:
        run, _ = run_beside(subject, [], Values(options.seed, scale, variances=variances), device)
        if not run.outputs_are_nan and not run.outputs_are_infinite:
            break
    if run.crash and subject.dims:
        message = f"it cannot run at {spell_dims(subject.dims)}: {run.crash}"
        return Verdict.UNVERIFIED, finding_at(run.crash.call, Code.SIZE_FIXED, message)
    if run.crash:
        return Verdict.FAILED, finding_at(run.crash.call, Code.CRASH, str(run.crash))
    if not run.outputs_are_nan and not run.outputs_are_infinite:
        return Verdict.PASSED, None
    call = subject.typed.calls[run.first_non_finite or subject.typed.graph.output_node()]
    message = f"{call.name} gives inf or NaN, at every scale of weights"
    if dtype_of(subject) in HALF_NAMES:
        return Verdict.FAILED, finding_at(call, Code.NON_FINITE, message)
    return Verdict.UNVERIFIED, finding_at(call, Code.ORIGINAL_NON_FINITE, message)


def _changed_argument(sample: Sample, original: Sample) -> Finding | None:
    arguments = {str(node.target): node for node in arguments_of(sample.graph)}
    expected = {str(node.target): node for node in arguments_of(original.graph)}
    for name, node in (expected | arguments).items():
        if name not in arguments or name not in expected:
            problem = f"the argument {name} is {'new' if name in arguments else 'gone'}"
        elif field := _changed_field(original.records[name], sample.records[name]):
            problem = f"the {field} of {name} is not the original's"
        else:
            continue
        return Finding(Code.GRAPH_CHANGED, problem, node.meta["location"], "argument", name)
    return None


def _changed_field(before: Record, after: Record) -> str | None:
    if before.dtype != after.dtype and not (before.dtype.is_floating_point and after.dtype.is_floating_point):
        return "dtype"
    if before.shape != after.shape:
        return "shape"
    if (before.data is None) != (after.data is None):
        return "data"  # other values in it show in the rerun, where each side takes its own
    return next((key for key in ("mean", "std", "min_val", "max_val") if before.number(key) != after.number(key)), None)
