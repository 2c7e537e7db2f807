"""Choose the nodes to widen against drift, within a budget of FLOPs and of weights.

- If one node magnifies the error far more than any other, all that leads to it counts: widen backwards from it.
- Otherwise widen the nodes where the error grows most, each with the matmul that feeds it.
"""

import math
from collections.abc import Iterator, Mapping

from torch.fx import Node

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.repair.candidate import Candidate
from graphnet_cli.verify.growth import error_growth

FEW_WEIGHTS = 1e6  # in a smaller sample, how they are stored hardly matters
_NEGLIGIBLE_SHARE = 1e-4
_DOMINANCE = 3  # times the next largest growth
_GROWTH_PER_BUDGET = 4  # a step stops early once it covers this many times its budget of the growth
_REACH = 8  # nodes back from one that magnifies


class Drift:
    def __init__(self, typed: TypedGraph, candidate: Candidate) -> None:
        self.typed, self.is_low = typed, candidate.is_low
        self.costs = _costs(typed)
        self.activations: set[Node] = set()  # what has passed through a matmul, as against what is made of weights
        for node, call in typed.calls.items():
            if call.flops or not self.activations.isdisjoint(call.floats):
                self.activations.add(node)

    def choose(self, errors: Mapping[Node, float], budget: float) -> set[Node]:
        spent = self._cost_of({node for node in self.costs if not self.is_low(node)})
        chosen: set[Node] = set()
        for members in self._groups(errors, budget):
            # Views and casts follow their users; pinning one could widen a weight for nothing.
            calls = (self.typed.calls[node] for node in members - chosen if self.is_low(node))
            group = {call.node for call in calls if not call.is_view and not call.is_cast}
            total = [before + more for before, more in zip(spent, self._cost_of(group), strict=True)]
            if max(total) <= budget:
                chosen, spent = chosen | group, total
            else:
                chosen |= group - self.costs.keys()
        return chosen

    def with_sources(self, node: Node) -> set[Node]:
        """A node magnifies its operands' errors, so it is widened with them: the nearest matmul and its weights."""
        calls, found, frontier = self.typed.calls, {node}, {node}
        for _ in range(_REACH):
            frontier = {
                operand
                for member in frontier
                for operand in calls[member].floats
                if operand.op != "placeholder"
                and (member is node or not calls[member].flops or operand not in self.activations)
            } - found
            found |= frontier
        return found

    def _groups(self, errors: Mapping[Node, float], budget: float) -> Iterator[set[Node]]:
        growth = error_growth(self.typed, errors)
        worst = sorted(growth, key=growth.__getitem__, reverse=True)[:2]
        if len(worst) == 2 and growth[worst[0]] > _DOMINANCE * growth[worst[1]]:
            yield from self._leading_to(worst[0], budget)
            return
        # Between the amount and the ratio: an early error is small, but everything after it magnifies it.
        ranks = {node: amount / math.sqrt(errors[node]) for node, amount in growth.items()}
        left = _GROWTH_PER_BUDGET * budget * sum(ranks.values())
        for node in sorted(ranks, key=ranks.__getitem__, reverse=True):
            if left > 0:
                group = self.with_sources(node)
                left -= math.fsum(ranks.pop(member, 0) for member in group if self.is_low(member))
                yield group

    def _leading_to(self, end: Node, budget: float) -> Iterator[set[Node]]:
        """The ancestors of `end`, nearest first, as far as the budget could reach."""
        ancestors, flops = {end}, 0.0
        for node in reversed(self.typed.calls):
            if node in ancestors and node.op != "placeholder" and flops <= budget:
                ancestors.update(self.typed.calls[node].floats)
                flops += self._cost_of({node})[0]
                yield {node}

    def _cost_of(self, nodes: set[Node]) -> list[float]:
        return [math.fsum(self.costs[node][kind] for node in nodes & self.costs.keys()) for kind in (0, 1)]


def residual_stream(typed: TypedGraph) -> set[Node]:
    """Sums that lead into one another with no matmul between, and what lies on the way.

    A low stream is rounded again in every layer, which makes up most of the error that is not the weights'.
    """
    free = [call for call in typed.float_calls if call.dtype and not call.flops]
    sums = {call.node for call in free if call.name == "add" and len(call.floats) == 2}
    after: set[Node] = set()
    for call in free:
        if any(operand in sums or operand in after for operand in call.floats):
            after.add(call.node)
    stream = sums & after
    for call in reversed(free):
        if call.node in stream:
            stream.update(operand for operand in call.floats if operand in sums or operand in after)
    return {node for node in stream if not typed.calls[node].is_view and not typed.calls[node].is_cast}


def _costs(typed: TypedGraph) -> dict[Node, tuple[float, float]]:
    """The shares of the FLOPs and of the weights that widening a node takes, for the nodes where they count."""
    sizes = {node: call.result.numel for node, call in typed.calls.items() if node.op == "placeholder" and call.dtype}
    all_flops, all_weights = sum(call.flops for call in typed.calls.values()), max(sum(sizes.values()), FEW_WEIGHTS)
    costs = {}
    for node, call in typed.calls.items():
        weights = sum(sizes.get(typed.root[operand], 0) for operand in call.floats) / all_weights
        if call.flops or (weights > _NEGLIGIBLE_SHARE and not call.is_view):
            costs[node] = call.flops / max(all_flops, 1), weights
    return costs
