"""One conversion of a program: planned and rewritten, with the cures that repair has added."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.fx import Graph, Node

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.graph.program import Program
from graphnet_cli.ops.calls import TensorType
from graphnet_cli.precision.masks import replaced_data
from graphnet_cli.precision.pins import PlanConstraints
from graphnet_cli.precision.plan import Plan, plan
from graphnet_cli.precision.rewrite import Rewritten, rewrite
from graphnet_cli.sample.sample import arguments_of
from graphnet_cli.sample.stored import stored_as


@dataclass(frozen=True)
class Cure:
    """Nodes to keep in float32."""

    reason: str
    nodes: frozenset[Node]
    casts_back: bool = False  # the outputs still leave in the target dtype


@dataclass(frozen=True)
class Candidate:
    constraints: PlanConstraints
    plan: Plan
    rewritten: Rewritten
    program: Program
    cures: tuple[Cure, ...]

    def is_low(self, node: Node) -> bool:
        return node in self.plan and self.plan[node].dtype == self.constraints.target

    @property
    def typed(self) -> TypedGraph:
        return self.program.typed

    @property
    def low_flops(self) -> float:
        return self.typed.flops_share(self.constraints.target)

    @property
    def low_weights(self) -> float:
        floats = [call for node in arguments_of(self.typed.graph) if (call := self.typed.calls[node]).dtype]
        total = sum(call.result.numel for call in floats)
        low = sum(call.result.numel for call in floats if call.dtype == self.constraints.target)
        return low / total if total else 1.0

    @property
    def casts(self) -> int:
        return sum(map(len, self.rewritten.casts.values()))


def build_candidate(
    original: Program,
    constraints: PlanConstraints,
    cures: tuple[Cure, ...] = (),
    as_written: Callable[[Graph], Graph] = lambda graph: graph,
) -> Candidate:
    """Plan and rewrite with these cures. `as_written` gives the graph as users will get it, which is then checked."""
    widened = constraints.widened.union(*(cure.nodes for cure in cures))
    constraints = replace(constraints, widened=widened, casts_back=any(cure.casts_back for cure in cures))
    decisions, target = plan(original.typed, constraints), constraints.target
    rewritten = rewrite(original.typed, decisions, target)
    arguments, literals = dict(original.arguments), dict(original.literals)
    for node in filter(decisions.__contains__, arguments_of(original.typed.graph)):
        name, dtype = str(node.target), decisions[node].dtype
        arguments[name] = _retyped(arguments[name], dtype)
        if name in literals:
            literals[name] = literals[name].updated(dtype=str(dtype))
            if dtype == target and isinstance(data := literals[name].fields["data"], list):
                literals[name] = literals[name].updated(data=[replaced_data(number, target) for number in data])
    return Candidate(
        constraints, decisions, rewritten, Program.of(as_written(rewritten.graph), arguments, literals), cures
    )


def _retyped(argument: Any, dtype: torch.dtype) -> Any:
    return TensorType(argument.shape, dtype) if type(argument) is TensorType else stored_as(argument, dtype)
