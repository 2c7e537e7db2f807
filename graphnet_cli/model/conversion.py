"""Plan, check and repair a graph of a user's model. The backend and `api.half` differ in how they carry it out."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from torch.fx import Node

from graphnet_cli.check.check import Check, check
from graphnet_cli.check.runner import Runner
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.case import Case
from graphnet_cli.model.sites import name_of
from graphnet_cli.ops.calls import TensorType
from graphnet_cli.options import dtype_name
from graphnet_cli.pipeline.rows import row_of
from graphnet_cli.precision.matmuls import plan_matmuls
from graphnet_cli.precision.pins import PlanConstraints
from graphnet_cli.precision.rewrite import rewrite
from graphnet_cli.repair.candidate import Candidate, Cure
from graphnet_cli.repair.search import repair
from graphnet_cli.repair.trials import Trial
from graphnet_cli.results import Repair, Result
from graphnet_cli.sample.sample import arguments_of
from graphnet_cli.verify.metric import Metric


def build(original: Program, constraints: PlanConstraints, cures: tuple[Cure, ...] = ()) -> Candidate:
    cured = frozenset(node for cure in cures for node in _named_in(cure, original.typed))
    constraints = replace(constraints, widened=constraints.widened | cured)
    plan, arguments = plan_matmuls(original.typed, constraints), dict(original.arguments)
    for node in arguments_of(original.typed.graph):
        if node in plan and plan[node].dtype != original.typed.calls[node].dtype:
            arguments[str(node.target)] = TensorType(original.typed.calls[node].result.shape, plan[node].dtype)
    rewritten = rewrite(_with_shared_arguments(original.typed), plan, constraints.target)
    return Candidate(constraints, plan, rewritten, Program.of(rewritten.graph, arguments), cures)


def _named_in(cure: Cure, typed: TypedGraph) -> set[Node]:
    """The matmuls, weights and embedding tables of a cure. In a user's model, all other calls are wide already."""
    tables = (
        table for node in cure.nodes if typed.calls[node].name == "embedding" for table in typed.calls[node].floats
    )
    return {node for node in (*cure.nodes, *tables) if name_of(node)}


def _with_shared_arguments(typed: TypedGraph) -> TypedGraph:
    """In a later call one argument may be a view of another, so a write to any makes the casts of all stale."""
    written = next((root for root, writers in typed.writers.items() if writers and root.op == "placeholder"), None)
    if written is None:
        return typed
    return replace(
        typed, root={node: written if root.op == "placeholder" else root for node, root in typed.root.items()}
    )


def search(
    original: Program, plain: Candidate, cases: Sequence[Case], metric: Metric, runner: Runner
) -> tuple[Trial, Result]:
    """The best conversion that repair finds, and its row."""

    def judge(candidate: Candidate, cases: Sequence[Case], explains: bool) -> Check:
        return check(original, candidate.program, cases, metric, runner, explains)

    best = repair(partial(build, original, plain.constraints), judge, cases, Trial(plain, judge(plain, cases, False)))
    row = row_of("", dtype_name(metric.dtype), best.check, runner.device)
    return best, replace(row, casts=best.candidate.casts, repairs=_repairs(best.candidate, plain, original.typed))


def cured_names(repairs: Collection[Repair]) -> set[str]:
    return {name for step in repairs for name in step.nodes}


def _repairs(candidate: Candidate, plain: Candidate, typed: TypedGraph) -> tuple[Repair, ...]:
    steps = []
    for cure in candidate.cures:
        widened = (node for node in _named_in(cure, typed) if plain.is_low(node) and not candidate.is_low(node))
        if names := dict.fromkeys(map(name_of, sorted(widened, key=typed.index.__getitem__))):
            steps.append(Repair(cure.reason, tuple(names)))
    return tuple(steps)
