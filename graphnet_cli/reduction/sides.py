"""Which nodes a part takes from each graph. With an original, the two are cut at the same places.

A part is named by nodes of the leader: the original if there is one, else the sample itself.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property

from torch.fx import Node

from graphnet_cli.graph.cut import Read, outside_reads, results_of, units_of, with_feeders, with_scopes
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.inputs.typed_sample import TypedSample, prepare, prepare_as_recorded, resize
from graphnet_cli.ops.calls import TensorType
from graphnet_cli.reduction.subject import Subject
from graphnet_cli.sample.sample import arguments_of
from graphnet_cli.verify.static.structure import is_transparent, match_graphs, returned


@dataclass(frozen=True)
class Side:
    """The nodes and results that a part has in one of the two graphs."""

    source: TypedSample
    nodes: Set[Node]
    results: list[Node]

    @property
    def reads(self) -> list[Read]:
        reads = [read for found in outside_reads(self.source.typed, self.nodes).values() for read in found.values()]
        return list(dict.fromkeys([*reads, *(Read(node) for node in self.results if node not in self.nodes)]))


class Sides:
    def __init__(self, subject: Subject, blamed: Node | None, dims: Mapping[str, int]) -> None:
        self.blamed = blamed
        self.leader, _ = resize(prepare_as_recorded(subject.samples[0]), dims)
        self.follower: TypedSample | None = None
        self.partners: dict[Node, Node] = {}
        self.difference: tuple[Node, Node] | None = None  # the first nodes at which the two graphs part ways
        self.units = units_of(self.leader.typed)
        if subject.against:
            self._pair_with(subject)
        self.in_leader = {theirs: ours for ours, theirs in self.partners.items()}

    @cached_property
    def anchor(self) -> int | None:
        """The unit of the blamed node."""
        return self.unit_of(self.difference[0] if self.difference else self.blamed)

    def unit_of(self, node: Node | None) -> int | None:
        """Return the place of the unit, or inseparable calls, that holds a node. A cast goes with its first user."""
        unit_of = {node: at for at, unit in enumerate(self.units) for node in unit}
        while node and self.in_leader.get(node, node) not in unit_of:
            node = next(iter(node.users), None)
        return unit_of[self.in_leader.get(node, node)] if node else None

    def of(self, part: Set[Node]) -> list[Side]:
        """Return the part's side in each graph, the leader's first."""
        typed = self.leader.typed
        if not self.follower:
            results = results_of(typed, part) or [max(part, key=typed.index.__getitem__)]
            return [_side(self.leader, part, results, with_casts=False)]
        theirs = {self.partners[node] for node in part if node in self.partners}
        if self.difference:
            ours, other = self.difference
            results, their_results = self._results_at_the_difference(ours, other)
            theirs.update([other] * (other.op.startswith("call")))
        else:
            pairs = self._paired_results(part, self.follower.typed)
            results, their_results = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        return [_side(self.leader, part, results, True), _side(self.follower, theirs, their_results, True)]

    def _pair_with(self, subject: Subject) -> None:
        leader, sample = self.leader, replace(subject.sample, constraints=subject.samples[0].constraints)
        if self.blamed and self.blamed.op == "placeholder" and (named := _arguments_that_differ(subject, self.blamed)):
            self.follower, self.units, self.difference = prepare_as_recorded(subject.sample), [], named
            return
        self.follower = prepare(sample, leader.binding, leader.dims)
        match = match_graphs(leader.typed, self.follower.typed)
        self.partners = match.partners
        if match.difference:
            self.difference = _first_difference(leader.typed, self.follower.typed, match.partners, self.blamed)
        kept = {*self.partners, *(self.difference or ())}
        self.units = [unit for unit in self.units if not kept.isdisjoint(unit)]

    def _paired_results(self, part: Set[Node], follower: TypedGraph) -> list[tuple[Node, Node]]:
        """Pair the results of both sides. An output keeps the casts on its way out, since one may be the fault."""
        typed = self.leader.typed
        outputs = (returned(graph.calls[graph.graph.output_node()]) for graph in (typed, follower))
        pairs = {
            _before_casts(ours, typed): (ours, theirs)
            for ours, theirs in zip(*outputs, strict=False)
            if ours and theirs and TensorType is type(typed.calls[ours].result) is type(follower.calls[theirs].result)
        }
        inner = with_feeders(part, lambda node: _is_cast(node, typed) and _before_casts(node, typed) in part)
        results = [node for node in results_of(typed, inner) if node in self.partners]
        results = results or [max(self.partners.keys() & part, key=typed.index.__getitem__)]
        found = {node: (node, self.partners[node]) for node in results}
        return list((found | {node: pair for node, pair in pairs.items() if node in part}).values())

    def _results_at_the_difference(self, ours: Node, theirs: Node) -> tuple[list[Node], list[Node]]:
        """Choose the results where the graphs part ways. One that lacks the other's call returns its operand."""
        assert self.follower
        leader, follower = self.leader.typed, self.follower.typed
        if ours.op == theirs.op == "output":
            return ours.all_input_nodes, theirs.all_input_nodes
        if "placeholder" in (ours.op, theirs.op):
            return [ours] * (ours.op != "output"), [theirs] * (theirs.op != "output")
        if leader.calls[ours].writes or follower.calls[theirs].writes:
            return [], []
        if ours.op == "output":
            return [self.in_leader[_before_casts(node, follower)] for node in theirs.all_input_nodes[:1]], [theirs]
        if theirs.op == "output":
            return [ours], [self.partners[_before_casts(node, leader)] for node in ours.all_input_nodes[:1]]
        return [ours], [theirs]


def _side(source: TypedSample, part: Set[Node], results: list[Node], with_casts: bool) -> Side:
    """Make one side. Casts and picks have no sure partner in the other graph, so they come with what reads them."""
    typed = source.typed

    def comes_along(node: Node) -> bool:
        is_pick = typed.calls[node].picks_a_result and node.args[0] in part
        return is_pick or (with_casts and _is_cast(node, typed))

    calls = [node for node in part if not typed.calls[node].picks_a_result]
    nodes = with_feeders([*calls, *filter(comes_along, results)], lambda node: node in part or comes_along(node))
    return Side(source, with_scopes(typed, nodes), results)


def _arguments_that_differ(subject: Subject, blamed: Node) -> tuple[Node, Node]:
    """Return each graph's argument with the blamed one's name, or its `return` if it has none."""
    ours, theirs = (
        next((node for node in arguments_of(sample.graph) if node.target == blamed.target), sample.graph.output_node())
        for sample in subject.samples
    )
    return ours, theirs


def _first_difference(
    leader: TypedGraph, follower: TypedGraph, partners: Mapping[Node, Node], blamed: Node | None
) -> tuple[Node, Node]:
    """Find the first calls that differ. Where one graph has no such call, its `return` stands in."""
    theirs = blamed if blamed in follower.calls else follower.graph.output_node()
    assert theirs
    for ours, call in leader.calls.items():
        if partners.get(ours) is theirs and call.writes:
            return ours, theirs  # the same call, which writes to a copy
    for ours, call in leader.calls.items():
        is_next = all(_before_casts(operand, leader) in partners for operand in ours.all_input_nodes)
        is_work = ours.op.startswith("call") and bool(call.floats or call.dtype) and not is_transparent(call)
        if ours not in partners and is_next and is_work and (ours.users or call.writes):
            return ours, theirs
    return leader.graph.output_node(), theirs


def _is_cast(node: Node, typed: TypedGraph) -> bool:
    return node.op.startswith("call") and is_transparent(typed.calls[node])


def _before_casts(node: Node, typed: TypedGraph) -> Node:
    while _is_cast(node, typed):
        node = node.all_input_nodes[0]
    return node
