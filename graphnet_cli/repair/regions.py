"""A graph as repair sees it: calls that cost FLOPs or stored weights to widen, and the free stretches between them."""

from collections import defaultdict
from collections.abc import Iterable

from torch.fx import Node

from graphnet_cli.graph.flow import sources, upstream
from graphnet_cli.graph.infer import TypedGraph

LEAST_LOW_SHARE = 0.5  # of the FLOPs, and of the weights; with less, a sample is not worth calling converted
FEW_WEIGHTS = 1e6  # elements; in a smaller sample, how they are stored hardly matters
_SMALL_ARGUMENT = 0.01  # of the weights: a bias or a table of coordinates, but not a vocabulary


class Regions:
    def __init__(self, typed: TypedGraph) -> None:
        self.typed, self.edges = typed, sources(typed)
        arguments = [call for call in typed.float_calls if call.node.op == "placeholder"]
        sizes = {call.node: call.result.numel for call in arguments}
        self.weights = sum(sizes.values())
        self.costs: dict[Node, float] = {}  # the share of the FLOPs or of the weights, whichever is larger
        for call in typed.float_calls:
            read = sum(sizes.get(typed.root[item], 0) for item in call.floats or [call.node])
            share = read / self.weights if self.weights >= FEW_WEIGHTS else 0.0
            if call.flops or share > _SMALL_ARGUMENT:
                self.costs[call.node] = max(call.flops / max(typed.flops, 1), share)
        self.free = {node for node in typed.calls if node not in self.costs and node.op != "output"}
        self.users: dict[Node, list[Node]] = defaultdict(list)
        for node, read in self.edges.items():
            for source in read:
                self.users[source].append(node)
        self.region_of = self._connect()

    def around(self, nodes: Iterable[Node]) -> set[Node]:
        """`nodes` with the free calls back to the matmuls before them and on to those after, and their arguments."""
        nodes = set(nodes)
        return self.before(nodes) | upstream(self.users, nodes, self.free)

    def before(self, nodes: Iterable[Node]) -> set[Node]:
        return upstream(self.edges, nodes, self.free)

    def _connect(self) -> dict[Node, frozenset[Node]]:
        """Free calls that hand one another values derived from a matmul. A mask that all layers read joins none."""
        derived = upstream(self.users, self.costs, set(self.typed.calls)) if self.costs else self.free
        members = {node for node in self.free & derived if self.typed.calls[node].floats or self.edges[node]}
        neighbours = {node: self.edges[node] + self.users[node] for node in members}
        regions: dict[Node, frozenset[Node]] = {}
        for node in members:
            if node not in regions:
                region = frozenset(upstream(neighbours, [node], members))
                regions |= dict.fromkeys(region, region)
        return regions
