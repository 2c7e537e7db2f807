"""Convert one sample to some dtypes: plan, check, rerun, repair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Finding
from graphnet_cli.inputs.typed_sample import TypedSample, prepare_as_recorded
from graphnet_cli.options import Options
from graphnet_cli.pipeline.advice import idle_overrides, with_fitting_help
from graphnet_cli.pipeline.rows import rerun_row, runnable_at, static_row, with_figures
from graphnet_cli.precision.pins import PlanConstraints
from graphnet_cli.precision.plan import unknown_functions
from graphnet_cli.repair.candidate import Candidate, build_candidate
from graphnet_cli.repair.search import repair
from graphnet_cli.repair.trials import Build, JudgedCandidate
from graphnet_cli.results import Repair, Result
from graphnet_cli.rules.resolved import ResolvedRules, check_rules
from graphnet_cli.rules.ruleset import RuleSet
from graphnet_cli.sample.folder import Files
from graphnet_cli.sample.model_printer import variable
from graphnet_cli.sample.sample import Sample, arguments_of, converted_files, is_weight
from graphnet_cli.verify.rerun.assessment import Assessment
from graphnet_cli.verify.rerun.examiner import Examiner
from graphnet_cli.verify.static.pairing import check_dtype


@dataclass(frozen=True)
class ConvertedSample:
    result: Result
    original: TypedSample
    candidate: Candidate
    assessment: Assessment | None = None
    unrepaired: Assessment | None = None  # the first rerun, at the recorded scale

    def files(self) -> Files | None:
        """The converted sample, if its verdict lets it be written."""
        if not self.result.verdict.is_written:
            return None
        model, records = self.candidate.model, self.candidate.pair.converted.sample.records
        return converted_files(
            self.original.sample, model, records, self.candidate.constraints.target, self.result.code
        )


def convert_sample(
    name: str,
    sample: Sample,
    dtypes: Sequence[str],
    rules: ResolvedRules,
    options: Options,
    device: torch.device,
    kept: frozenset[Node] = frozenset(),
) -> list[ConvertedSample]:
    """`kept` names more arguments that keep their dtypes."""
    recorded = prepare_as_recorded(sample)
    original, unrunnable = runnable_at(recorded, options)
    build = partial(build_candidate, recorded, original, will_run=options.check == "run")
    inputs = kept.union(node for node in arguments_of(sample.graph) if options.keep_io_types and not is_weight(node))
    candidates = {
        dtype: build(
            PlanConstraints(getattr(torch, dtype), rules.for_sample(name, dtype), inputs, options.keep_io_types)
        )
        for dtype in dtypes
    }
    faults = {dtype: found.finding or _unconverted(found, build) for dtype, found in candidates.items()}
    to_run = [dtype for dtype in dtypes if options.check == "run" and not faults[dtype] and not unrunnable]
    examiner = Examiner(original, options, device)
    if to_run:
        examiner.rerun_together({getattr(torch, dtype): candidates[dtype].pair for dtype in to_run})

    conversions = []
    for dtype, candidate in candidates.items():
        row, assessment, unrepaired = static_row(name, dtype, faults[dtype], unrunnable), None, None
        if dtype in to_run:
            unrepaired = examiner.rerun(candidate.pair, getattr(torch, dtype))
            judged = JudgedCandidate(candidate, examiner.examine(candidate.pair, getattr(torch, dtype)))
            judged = repair(judged, examiner, build) if options.repair else judged
            candidate, assessment = judged.candidate, judged.assessment
            row = replace(rerun_row(name, dtype, assessment, device), repairs=_repairs(judged, original))
        row = with_fitting_help(with_figures(row, candidate.pair.converted, original), options.repair)
        row = replace(row, casts=candidate.casts, notes=(*row.notes, *_notes(candidate, recorded, row)))
        conversions.append(ConvertedSample(row, original, candidate, assessment, unrepaired))
    return conversions


def _unconverted(candidate: Candidate, build: Build) -> Finding | None:
    """A graph with matmuls may be wholly wide only if the user's own rules are why."""
    target = candidate.constraints.target
    finding = check_dtype(candidate.typed, target) if candidate.typed.flops else None
    if finding and build(replace(candidate.constraints, rules=check_rules(RuleSet()))).low_flops:
        return None
    return finding


def _repairs(judged: JudgedCandidate, original: TypedSample) -> tuple[Repair, ...]:
    order = original.typed.index.__getitem__
    return tuple(Repair(cure.reason, tuple(map(variable, sorted(cure.nodes, key=order)))) for cure in judged.cures)


def _notes(candidate: Candidate, recorded: TypedSample, row: Result) -> list[str]:
    notes = idle_overrides(candidate.constraints.rules, recorded.typed)
    if row.verdict.is_written and not row.low_flops:
        notes.append("wholly wide: the rules keep every matmul and convolution in float32")
    if unknown := unknown_functions(recorded.typed, candidate.plan):
        notes.append(f"left as it was, since nothing is known of it: {', '.join(unknown)}")
    return notes
