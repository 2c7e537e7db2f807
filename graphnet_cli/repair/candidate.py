"""One conversion of a sample: planned, rewritten, printed and checked without being run."""

from dataclasses import dataclass, replace

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Finding
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.inputs.typed_sample import TypedSample, prepare
from graphnet_cli.precision.masks import replaced_data
from graphnet_cli.precision.pins import PlanConstraints
from graphnet_cli.precision.plan import Plan, plan
from graphnet_cli.precision.rewrite import Rewritten, rewrite
from graphnet_cli.sample.folder import MODEL
from graphnet_cli.sample.model_printer import print_model
from graphnet_cli.sample.model_reader import read_graph
from graphnet_cli.sample.records import Record
from graphnet_cli.sample.sample import arguments_of
from graphnet_cli.verify.static.pairing import PairedGraph, pair_up


@dataclass(frozen=True)
class Candidate:
    constraints: PlanConstraints
    plan: Plan
    rewritten: Rewritten
    model: str
    pair: PairedGraph
    finding: Finding | None

    def is_low(self, node: Node) -> bool:
        return node in self.plan and self.plan[node].dtype == self.constraints.target

    @property
    def typed(self) -> TypedGraph:
        return self.pair.converted.typed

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
    recorded: TypedSample, resized: TypedSample, constraints: PlanConstraints, will_run: bool
) -> Candidate:
    """The plan is made at the recorded sizes, so that `--dim` changes the files only through repair."""
    sample = recorded.sample
    decisions = plan(recorded.typed, constraints)
    rewritten = rewrite(recorded.typed, decisions, constraints.target)
    model = str(rewritten.graph) if sample.is_live else print_model(rewritten.graph)
    graph = rewritten.graph
    if will_run and not sample.is_live:
        # What is run is the text that will be written, not the graph that it was printed from.
        graph = read_graph(model, sample.folder.path_of(MODEL))
        for printed, source in zip(graph.nodes, rewritten.graph.nodes, strict=True):
            printed.meta |= source.meta
    records = dict(sample.records)
    for node in arguments_of(sample.graph):
        if node in decisions:
            name = str(node.target)
            records[name] = _retyped(records[name], decisions[node].dtype, constraints.target)
    converted = prepare(replace(sample, graph=graph, records=records), resized.binding, resized.dims)
    return Candidate(constraints, decisions, rewritten, model, *pair_up(resized, converted, will_run))


def _retyped(record: Record, dtype: torch.dtype, target: torch.dtype) -> Record:
    record = record.updated(dtype=str(dtype))
    if dtype == target and isinstance(record.fields.get("data"), list):
        return record.updated(data=[replaced_data(number, target) for number in record.fields["data"]])
    return record
