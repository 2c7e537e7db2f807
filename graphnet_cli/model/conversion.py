"""Plan, check and repair a graph of a user's model. The backend and `api.half` differ only in what they then call."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.blame.record import Rerun
from graphnet_cli.check.check import Check, check
from graphnet_cli.check.runner import CallSubject, Runner
from graphnet_cli.diagnostics import Code
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.case import Case
from graphnet_cli.model.names import name_of
from graphnet_cli.ops.calls import TensorType
from graphnet_cli.options import dtype_name
from graphnet_cli.pipeline.rows import row_of
from graphnet_cli.precision.matmuls import is_look_up, last_matmuls, plan_matmuls
from graphnet_cli.precision.pins import PlanConstraints
from graphnet_cli.precision.rewrite import rewrite
from graphnet_cli.repair.candidate import Candidate, Cure
from graphnet_cli.repair.search import repair
from graphnet_cli.repair.trials import Trial
from graphnet_cli.results import Repair, Result
from graphnet_cli.sample.sample import arguments_of
from graphnet_cli.thresholds import LEAST_LOW_SHARE, PART_TOLERANCES
from graphnet_cli.verify.compare import Comparison, compare_all
from graphnet_cli.verify.decide import Evidence
from graphnet_cli.verify.expected import is_continuous
from graphnet_cli.verify.metric import Metric, Yardstick
from graphnet_cli.verify.parts import Part
from graphnet_cli.verify.static.pairing import PairedGraph

# Its results are the original's, each off by the tolerance. So a part may err by a multiple of that, of its own size.
_TOLERANCE = Yardstick("the tolerance", whole=0, element=0, part=PART_TOLERANCES, by_spread=False)


def metric_of(dtype: torch.dtype, tolerance: float) -> Metric:
    return Metric(dtype, tolerance, may_stay_wide=True, yardstick=_TOLERANCE)


def compare_calls(exact: Mapping[str, Any], actual: Mapping[str, Any], metric: Metric) -> tuple[Comparison, ...]:
    """Compare the named results of a plain call of the conversion with those of the same call of the original."""
    off = {name: value * (1 + metric.ruin_tolerance) for name, value in exact.items() if is_continuous(value)}
    return compare_all(exact, actual, metric, off)


def evidence_of(results: Sequence[Comparison], is_silent: bool) -> Evidence:
    return Evidence(tuple(replace(result, is_silent=is_silent) for result in results))


def are_silent(values: Mapping[str, Any]) -> bool:
    """Return True if these results hold nothing but zeros, so that any conversion would agree with them."""
    numbers = (value for value in values.values() if isinstance(value, torch.Tensor | int | float | str))
    return not any(value.count_nonzero() if isinstance(value, torch.Tensor) else value for value in numbers)


def build(original: Program, constraints: PlanConstraints, cures: tuple[Cure, ...] = ()) -> Candidate:
    cured = {name for cure in cures for name in _names_in(cure, original.typed)}
    widened = constraints.widened.union(node for node in original.typed.calls if name_of(node) in cured)
    constraints = replace(constraints, widened=widened)
    plan, arguments = plan_matmuls(original.typed, constraints), dict(original.arguments)
    for node in arguments_of(original.typed.graph):
        if node in plan and plan[node].dtype != original.typed.calls[node].dtype:
            arguments[str(node.target)] = TensorType(original.typed.calls[node].result.shape, plan[node].dtype)
    rewritten = rewrite(_with_shared_arguments(original.typed), plan, constraints.target)
    return Candidate(constraints, plan, rewritten, Program.of(rewritten.graph, arguments), cures)


def search(
    original: Program, plain: Candidate, cases: Sequence[Case], metric: Metric, device: torch.device, call: CallSubject
) -> tuple[Trial, Result]:
    """Return the best conversion that repair finds, and its row. The verdict rests on what `call` sees."""

    def subject(rerun: Rerun) -> Evidence:
        """Call the conversion, unless its graph overflowed: a NaN that becomes an index would kill a GPU."""
        return rerun.of_graph if rerun.of_graph.overflowed or rerun.reference.crash else call(rerun)

    def judge(candidate: Candidate, cases: Sequence[Case], explains: bool) -> Check:
        return check(original, candidate.program, cases, metric, runner, explains)

    runner = _RealWeights(device, uses_tf32=False, subject=subject)
    best = repair(partial(build, original, plain.constraints), judge, cases, Trial(plain, judge(plain, cases, False)))
    if best.has_missed and best.check.deciding and best.check.deciding.has_only_a_ruined_part:
        # No node's error shows a faint part, so repair cannot tell where to look. It is most likely one head's.
        names = last_matmuls(original.typed, best.candidate.low_flops - LEAST_LOW_SHARE)
        heads = frozenset(node for node in original.typed.calls if name_of(node) in names)
        cure = Cure("the last matmuls round away a faint part", heads)
        cured = build(original, plain.constraints, (*best.candidate.cures, cure))
        best = trial if not (trial := Trial(cured, judge(cured, cases, True))).has_missed else best
    row = row_of("", dtype_name(metric.dtype), best.check, device)
    return best, replace(row, casts=best.candidate.casts, repairs=_repairs(best.candidate, plain, original.typed))


class _RealWeights(Runner):
    def rerun(self, pairs: Mapping[PairedGraph, Metric], cases: Sequence[Case]) -> list[Rerun]:
        """Drop the graph's parts where the plain calls hold, or repair would widen a vocabulary for a finer tail."""
        return [item if item.code else replace(item, of_graph=_by_wholes(item)) for item in super().rerun(pairs, cases)]

    def explained(self, rerun: Rerun) -> Rerun:
        """Look for the cause of a miss, but never accept chaos: these weights are the user's, not random ones."""
        found = super().explained(rerun)
        is_chaotic = found.code is Code.CHAOTIC
        return replace(found, of_graph=rerun.of_graph, of_subject=rerun.of_subject) if is_chaotic else found


def _by_wholes(rerun: Rerun) -> Evidence:
    return replace(rerun.of_graph, results=tuple(replace(item, part=Part()) for item in rerun.of_graph.results))


def _names_in(cure: Cure, typed: TypedGraph) -> set[str]:
    """Return the names of a cure's matmuls, weights and tables. In a user's model all other calls are wide already."""
    tables = (table for node in cure.nodes if is_look_up(typed.calls[node]) for table in typed.calls[node].floats)
    return set(map(name_of, (*cure.nodes, *tables))) - {""}


def _with_shared_arguments(typed: TypedGraph) -> TypedGraph:
    """Treat all arguments as one memory if any is written to: in a later call, one may be a view of another."""
    written = next((root for root, writers in typed.writers.items() if writers and root.op == "placeholder"), None)
    if written is None:
        return typed
    return replace(
        typed, root={node: written if root.op == "placeholder" else root for node, root in typed.root.items()}
    )


def _repairs(candidate: Candidate, plain: Candidate, typed: TypedGraph) -> tuple[Repair, ...]:
    widened: list[Node] = [node for node in typed.calls if plain.is_low(node) and not candidate.is_low(node)]
    steps = []
    for cure in candidate.cures:
        names = _names_in(cure, typed)
        if own := dict.fromkeys(name_of(node) for node in widened if name_of(node) in names):
            steps.append(Repair(cure.reason, tuple(own)))
            widened = [node for node in widened if name_of(node) not in own]
    return tuple(steps)
