"""Convert one sample to some dtypes: plan, check, rerun, repair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial

import torch

from graphnet_cli.diagnostics import Code, Finding
from graphnet_cli.graph.findings import failure_of
from graphnet_cli.options import Options
from graphnet_cli.precision.pins import PlanConstraints
from graphnet_cli.repair.candidate import Candidate, build_candidate
from graphnet_cli.repair.search import JudgedCandidate, reconsidered, repair
from graphnet_cli.results import Result, Verdict
from graphnet_cli.rules.resolved import ResolvedRules
from graphnet_cli.run.typed_sample import TypedSample, prepare_as_recorded, resize
from graphnet_cli.sample.folder import Files
from graphnet_cli.sample.model_printer import variable
from graphnet_cli.sample.sample import Sample, arguments_of, converted_files, is_weight
from graphnet_cli.verify.examiner import Assessment, Examiner


@dataclass(frozen=True)
class ConvertedSample:
    result: Result
    original: TypedSample
    candidate: Candidate
    assessment: Assessment | None = None

    def files(self) -> Files | None:
        """The converted sample, if its verdict lets it be written."""
        if not self.result.verdict.is_written:
            return None
        candidate = self.candidate
        records = candidate.side.subject.sample.records
        return converted_files(
            self.original.sample, candidate.model, records, candidate.request.target, self.result.code
        )


def convert_sample(
    name: str, sample: Sample, dtypes: Sequence[str], policy: ResolvedRules, options: Options, device: torch.device
) -> list[ConvertedSample]:
    recorded = prepare_as_recorded(sample)
    original, unrunnable = runnable_at(recorded, options)
    build = partial(build_candidate, recorded, original, will_run=options.check == "run")
    inputs = frozenset(node for node in arguments_of(sample.graph) if options.keep_io_types and not is_weight(node))

    conversions: dict[str, ConvertedSample] = {}
    for dtype in dtypes:
        candidate = build(
            PlanConstraints(getattr(torch, dtype), policy.for_sample(name, dtype), inputs, options.keep_io_types)
        )
        verdict = static_verdict(candidate.finding, unrunnable)
        figures = {"low_flops": candidate.low_flops, "casts": candidate.casts}
        result = Result.of(name, dtype, verdict, candidate.finding or unrunnable, original.notes, **figures)
        conversions[dtype] = ConvertedSample(result, original, candidate)

    sound = [dtype for dtype in dtypes if conversions[dtype].result.verdict is Verdict.PASSED]
    if options.check == "run" and sound:
        examiner = Examiner(original, options, device)
        assessments = examiner.examine([(conversions[dtype].candidate.side, dtype) for dtype in sound])
        for dtype, assessment in zip(sound, assessments, strict=True):
            attempt = JudgedCandidate(conversions[dtype].candidate, assessment)
            attempt = repair(attempt, examiner, build) if options.repair else reconsidered(attempt, examiner)
            result = replace(
                result_of(name, dtype, attempt.assessment, original, device),
                low_flops=attempt.candidate.low_flops,
                casts=attempt.candidate.casts,
                repairs=attempt.repairs,
            )
            conversions[dtype] = ConvertedSample(result, original, attempt.candidate, attempt.assessment)
    return [_with_idle_overrides(conversion) for conversion in conversions.values()]


def _with_idle_overrides(conversion: ConvertedSample) -> ConvertedSample:
    """An override for every sample may miss this one; one that names it and matches nothing is likely a typo."""
    overrides = [rule for rule in conversion.candidate.request.rules.overrides if rule.sample != "*"]
    names = set(map(variable, conversion.original.typed.calls)) if overrides else set()
    notes = [
        f"no node is named {pattern}, as the override at {rule.origin} has it"
        for rule in overrides
        for pattern in rule.nodes
        if pattern not in names and not any(fnmatchcase(name, pattern) for name in names)
    ]
    return replace(conversion, result=replace(conversion.result, notes=(*conversion.result.notes, *notes)))


def runnable_at(recorded: TypedSample, options: Options) -> tuple[TypedSample, Finding | None]:
    """The original at the sizes asked for, with the reason if inference shows that it cannot run."""
    original, size_finding = resize(recorded, options.dims)
    return original, failure_of(recorded.typed, Code.ORIGINAL_CRASHES, "the original raises: ") or size_finding


def static_verdict(fault: Finding | None, unrunnable: Finding | None) -> Verdict:
    """A fault of the conversion outweighs an original that cannot run."""
    return Verdict.FAILED if fault else Verdict.UNVERIFIED if unrunnable else Verdict.PASSED


def result_of(name: str, dtype: str, assessment: Assessment, original: TypedSample, device: torch.device) -> Result:
    notes = original.notes + assessment.notes
    return Result.of(
        name, dtype, assessment.verdict, assessment.finding, notes, evidence=device.type, error=assessment.error
    )
