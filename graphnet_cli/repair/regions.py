"""Divide a graph into calls that cost FLOPs or stored weights to widen, and the free regions between them."""

import math
from collections import defaultdict
from collections.abc import Iterable

from torch.fx import Node

from graphnet_cli.graph.flow import sources, upstream
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.graph.tail import large_arguments


class Regions:
    def __init__(self, typed: TypedGraph) -> None:
        self.typed, self.edges = typed, sources(typed)
        self.users: dict[Node, list[Node]] = defaultdict(list)
        for node, read in self.edges.items():
            for source in read:
                self.users[source].append(node)
        self.weights = sum(call.result.numel for call in typed.float_calls if call.node.op == "placeholder")
        large = large_arguments(typed)
        matmuls = [call.node for call in typed.float_operations if call.flops]
        self.derived = upstream(self.users, matmuls, set(typed.calls)) if matmuls else set(typed.calls)
        self.before_matmuls = upstream(self.edges, matmuls, set(typed.calls))
        # What prepares a weight for one matmul alone, as weight standardisation does, is widened with that matmul.
        self.private = {node for node in typed.calls if node not in self.derived and len(self.users[node]) == 1}
        self.costs: dict[Node, float] = {}  # the share of the FLOPs or of the weights, whichever is larger
        for call in typed.float_calls:
            own = upstream(self.edges, [call.node], self.private if call.flops else set())
            weights = sum(large.get(root, 0) for root in {typed.root[node] for node in (*own, *call.floats)})
            if call.flops or weights:
                self.costs[call.node] = max(call.flops / max(typed.flops, 1), weights / max(self.weights, 1))
        self.free = {node for node in typed.calls if node not in self.costs and node.op != "output"}
        self.region_of = self._connect()

    def cost_of(self, nodes: Iterable[Node]) -> float:
        return math.fsum(self.costs.get(node, 0.0) for node in nodes)

    def around(self, nodes: set[Node]) -> set[Node]:
        """Return `nodes` with the free calls between them and the matmuls on either side, and their arguments."""
        matmuls = [node for node in nodes if self.typed.calls[node].flops]
        own_weights = upstream(self.edges, matmuls, self.private)
        return self.before(nodes | own_weights) | upstream(self.users, nodes, self.free)

    def before(self, nodes: Iterable[Node]) -> set[Node]:
        return upstream(self.edges, nodes, self.free)

    def _connect(self) -> dict[Node, frozenset[Node]]:
        """Group the free calls that hand one another values from a matmul. A mask that all layers read joins none."""
        members = {node for node in self.free & self.derived if self.edges[node]}
        neighbours = {node: self.edges[node] + self.users[node] for node in members}
        regions: dict[Node, frozenset[Node]] = {}
        for node in members:
            if node not in regions:
                region = frozenset(upstream(neighbours, [node], members))
                regions |= dict.fromkeys(region, region)
        return regions
