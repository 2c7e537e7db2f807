"""Convert one sample to some dtypes: plan, check, repair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch.fx import Graph

from graphnet_cli.check.check import Check, check
from graphnet_cli.check.fitness import Fitness
from graphnet_cli.check.runner import Runner
from graphnet_cli.diagnostics import Code, Finding, Location
from graphnet_cli.inputs.benchmark import Benchmark
from graphnet_cli.inputs.case import Case
from graphnet_cli.inputs.typed_sample import TypedSample, prepare_as_recorded
from graphnet_cli.options import Options
from graphnet_cli.pipeline.advice import idle_overrides, with_help_for_convert
from graphnet_cli.pipeline.cases import cases_for, with_the_benchmark
from graphnet_cli.pipeline.rows import repair_of, row_of
from graphnet_cli.precision.pins import PlanConstraints
from graphnet_cli.precision.plan import unknown_functions
from graphnet_cli.repair.candidate import Candidate, build_candidate
from graphnet_cli.repair.tf32 import repair_for_tf32
from graphnet_cli.repair.trials import Trial
from graphnet_cli.results import Repair, Result
from graphnet_cli.rules.resolved import ResolvedRules, check_rules
from graphnet_cli.rules.ruleset import RuleSet
from graphnet_cli.sample.folder import INFO, MODEL, Files
from graphnet_cli.sample.model_printer import print_model
from graphnet_cli.sample.model_reader import read_graph
from graphnet_cli.sample.sample import ParsedSample, arguments_of, converted_files, is_weight
from graphnet_cli.thresholds import LEAST_LOW_FLOPS
from graphnet_cli.verify.metric import Metric
from graphnet_cli.verify.static.pairing import pair_up


@dataclass(frozen=True)
class ConvertedSample:
    result: Result
    original: TypedSample
    candidate: Candidate
    check: Check
    unrepaired: Check

    def files(self) -> Files | None:
        """Return the files to write. There are none after a failure, or if the original's types cannot be inferred."""
        if not self.result.verdict.is_written or self.original.typed.failure:
            return None
        sample, program = self.original.sample, self.candidate.program
        records, model = sample.records | dict(program.literals), print_model(self.candidate.rewritten.graph)
        records |= {
            name: records[name].updated(dtype=str(program.dtype_of(name))) for name in self.original.inputs.records
        }
        return converted_files(sample, model, records, self.check.metric.dtype, self.result.code, self.result.scale)


def convert_sample(
    name: str, sample: ParsedSample, dtypes: Sequence[str], rules: ResolvedRules, options: Options, device: torch.device
) -> list[ConvertedSample]:
    """Convert the sample to each dtype. A rule that a row's help offers has been tried, unless the help says not."""

    def passes_with(dtype: str, offered: ResolvedRules) -> bool:
        return not _conversions(name, sample, [dtype], offered, options, device)[0].result.code

    def with_help(done: ConvertedSample) -> Result:
        tries = partial(passes_with, done.result.dtype)
        return with_help_for_convert(done.result, done.check, rules, options.repair, tries)

    conversions = _conversions(name, sample, dtypes, rules, options, device)
    return [replace(done, result=with_help(done)) for done in conversions]


def _conversions(
    name: str, sample: ParsedSample, dtypes: Sequence[str], rules: ResolvedRules, options: Options, device: torch.device
) -> list[ConvertedSample]:
    recorded, runner = prepare_as_recorded(sample), Runner(device)
    cases, size_finding, notes = cases_for(recorded, options, device)
    as_written = partial(_as_written, sample) if cases else lambda graph: graph
    build = partial(build_candidate, recorded.program, as_written=as_written)
    inputs = frozenset(node for node in arguments_of(sample.graph) if options.keep_io_types and not is_weight(node))
    plains: dict[Metric, Candidate] = {}
    for dtype in dtypes:
        plain = build(
            PlanConstraints(getattr(torch, dtype), rules.for_sample(name, dtype), inputs, options.keep_io_types)
        )
        plains[Metric(getattr(torch, dtype), options.tolerance_for(dtype), _may_stay_wide(plain, recorded))] = plain
    if cases and len(dtypes) > 1:
        _rerun_together(recorded, plains, cases, runner)

    def judge(metric: Metric, runner: Runner, candidate: Candidate, cases: Sequence[Case], explains: bool) -> Check:
        return check(recorded.program, candidate.program, cases, metric, runner, explains)

    def search(metric: Metric, cases: Sequence[Case]) -> tuple[Trial, Check]:
        plain = plains[metric]
        best = first = Trial(plain, judge(metric, runner, plain, cases, explains=not options.repair))
        if options.repair and first.check.reruns:
            as_run, exactly = partial(judge, metric, runner), partial(judge, metric, runner.in_full_float32())
            best = repair_for_tf32(partial(build, plain.constraints), as_run, exactly, cases, first)
        return best, first.check

    # The benchmark's values take longer to draw than a graph takes to run. So they are left out of the search, and
    # drawn once for the conversions that it finds. Only one that overflows on them is searched for again, with them.
    searched = [search(metric, cases) for metric in plains]
    with_benchmark = [with_the_benchmark(cases, sample, dtype, options) for dtype in dtypes]
    fitnesses = _fitnesses([best.check for best, _ in searched], [own for own, _ in with_benchmark], runner)
    conversions = []
    for dtype, (best, unrepaired), (own_cases, benchmark_notes) in zip(dtypes, searched, with_benchmark, strict=True):
        fitness = fitnesses.get(best.check.metric)
        best = Trial(best.candidate, replace(best.check, fitness=fitness))
        if fitness is Fitness.NON_FINITE:
            best, unrepaired = search(best.check.metric, own_cases)
        found = best.check.doubted(size_finding).doubted(not_compared(sample, options))
        row = row_of(name, dtype, found, device, (*notes, *benchmark_notes, *_notes(best.candidate, found)))
        row = replace(row, casts=best.candidate.casts, repairs=_repairs(best))
        conversions.append(ConvertedSample(row, recorded, best.candidate, found, unrepaired))
    return conversions


def _rerun_together(original: TypedSample, plains: dict[Metric, Candidate], cases: list[Case], runner: Runner) -> None:
    """Run all dtypes beside one run of the original. `check` then recalls what was measured."""
    pairs = {metric: pair_up(original.program, plain.program, metric, True) for metric, plain in plains.items()}
    if sound := {pair: metric for metric, (pair, finding) in pairs.items() if not finding}:
        runner.rerun(sound, cases)


def _fitnesses(checks: list[Check], cases: list[list[Case]], runner: Runner) -> dict[Metric, Fitness | None]:
    """Run the conversions in step on the benchmark's values, leaving out those that failed or do not ask for them."""
    replayed = [
        (found, own[-1])
        for found, own in zip(checks, cases, strict=True)
        if found.reruns and found.verdict.is_written and isinstance(own[-1], Benchmark)
    ]
    if replayed:
        runner.replays.run([found.pair for found, _ in replayed], replayed[0][1])
    return {found.metric: runner.replays.fitness(found.pair, case, found.metric.tolerance) for found, case in replayed}


def not_compared(sample: ParsedSample, options: Options) -> Finding | None:
    """Return a finding for a sample that is marked as converted: it may be wrong, and nothing could show that."""
    if not sample.converted_to or options.check == "static":
        return None
    message = f"it is already converted to {sample.converted_to}, so there is no original to compare it with"
    return Finding(Code.NOT_COMPARED, message, Location(sample.folder.path_of(INFO)))


def _as_written(sample: ParsedSample, rewritten: Graph) -> Graph:
    """Print the graph and read it back, so that the very text that will be written is what gets run."""
    graph = read_graph(print_model(rewritten), sample.folder.path_of(MODEL))
    for printed, source in zip(graph.nodes, rewritten.nodes, strict=True):
        printed.meta |= source.meta
    return graph


def _may_stay_wide(candidate: Candidate, original: TypedSample) -> bool:
    """Return True for a graph with no FLOPs, and for one that only the user's own rules keep wide."""
    if candidate.low_flops >= LEAST_LOW_FLOPS:
        return not candidate.typed.flops
    without_rules = replace(candidate.constraints, rules=check_rules(RuleSet()))
    return build_candidate(original.program, without_rules).low_flops >= LEAST_LOW_FLOPS


def _repairs(trial: Trial) -> tuple[Repair, ...]:
    candidate, typed = trial.candidate, trial.check.pair.original.typed
    order, output = typed.index.__getitem__, typed.graph.output_node()
    repairs = [repair_of(cure.reason, sorted(cure.nodes, key=order)) for cure in candidate.cures]
    if candidate.constraints.casts_back and output in candidate.plan and candidate.plan[output].casts:
        repairs.append(repair_of("the outputs are cast back", [output], "low"))
    return tuple(repairs)


def _notes(candidate: Candidate, found: Check) -> list[str]:
    typed = found.pair.original.typed
    notes = idle_overrides(candidate.constraints.rules, typed)
    if found.metric.may_stay_wide and typed.flops:
        notes.append("the rules keep every matmul and convolution in float32, or nearly so")
    if unknown := unknown_functions(typed, candidate.plan):
        notes.append(f"left as it was, since nothing is known of it: {', '.join(unknown)}")
    return notes
