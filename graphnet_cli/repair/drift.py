"""Propose cures for an error that builds up over many nodes, from the cheapest to the dearest.

First come the free calls around the nodes with the largest shares of the error, then all free calls, and then matmuls.
"""

import math
from collections import Counter
from collections.abc import Iterator

from torch.fx import Node

from graphnet_cli.blame.record import Rerun
from graphnet_cli.graph.findings import line_of
from graphnet_cli.graph.flow import upstream
from graphnet_cli.repair.candidate import Candidate, Cure
from graphnet_cli.repair.regions import Regions
from graphnet_cli.thresholds import LEAST_LOW_SHARE

_MOST_OF_THE_BLAME = 0.5
CHEAP = 0.03
_BUDGETS = (CHEAP, 0.1, 1 - LEAST_LOW_SHARE)  # shares of the FLOPs, and of the weights


def free_cures(rerun: Rerun, regions: Regions) -> Iterator[Cure]:
    for share in (_MOST_OF_THE_BLAME, 1.0):
        yield Cure(_reason(rerun), frozenset(_most_blamed_regions(Counter(rerun.shares), regions, share)))


def costly_cures(rerun: Rerun, candidate: Candidate, regions: Regions) -> Iterator[Cure]:
    blamed = Counter(rerun.shares)
    low = [node for node in regions.costs if candidate.is_low(node) and regions.typed.calls[node].floats]
    # A node that makes most of the error by itself magnifies it, as a difference of near equals does.
    magnifier = next((node for node, share in blamed.items() if share > _MOST_OF_THE_BLAME), None)
    ranked = (
        _nearest_before(magnifier, low, regions) if magnifier else _most_blamed_for_their_cost(low, blamed, regions)
    )
    for budget in _BUDGETS:
        left, chosen = budget - (1 - candidate.low_flops), set()
        for node in ranked:
            if regions.costs[node] <= left:
                left -= regions.costs[node]
                chosen.add(node)
        if chosen:
            free = _most_blamed_regions(blamed, regions, 1.0 if budget == _BUDGETS[-1] else _MOST_OF_THE_BLAME)
            yield Cure(_reason(rerun), frozenset(regions.around(chosen) | free))


def _nearest_before(magnifier: Node, nodes: list[Node], regions: Regions) -> list[Node]:
    """Return those of `nodes` that lead to a difference of near equals, the nearest first.

    An early error is in both of its operands, and so cancels. The latest roundings do not.
    """
    ancestors = upstream(regions.edges, [magnifier], set(regions.typed.calls))
    return [node for node in reversed(nodes) if node in ancestors]


def _most_blamed_for_their_cost(nodes: list[Node], blamed: Counter[Node], regions: Regions) -> list[Node]:
    """Rank matmuls by blame per cost. Each shares the blame of the regions that magnify its rounding."""
    feeders: dict[frozenset[Node], set[Node]] = {}
    for node in nodes:
        for region in filter(None, map(regions.region_of.get, regions.users[node])):
            feeders.setdefault(region, set()).add(node)
    worth = {node: float(blamed[node]) for node in nodes}
    for region, feeding in feeders.items():
        share = math.fsum(blamed[node] for node in region) / len(feeding)
        worth |= {node: worth[node] + share for node in feeding}
    return sorted(filter(worth.get, nodes), key=lambda node: worth[node] / regions.costs[node], reverse=True)


def _most_blamed_regions(blamed: Counter[Node], regions: Regions, share: float) -> set[Node]:
    """Return the fewest regions that hold this share of the free calls' blame, with their small arguments."""
    by_region: Counter[frozenset[Node]] = Counter()
    for node, amount in blamed.items():
        if node in regions.free:
            by_region[regions.region_of.get(node, frozenset([node]))] += amount
    chosen: set[Node] = set()
    left = share * by_region.total()
    for region, amount in by_region.most_common():
        if left > 0 or share == 1:
            chosen |= region
            left -= amount
    return regions.before(chosen)


def _reason(rerun: Rerun) -> str:
    worst = max(rerun.shares, key=rerun.shares.__getitem__, default=None)
    where = f", most of all at {line_of(worst)}" if worst else ""
    return f"the error grows to {rerun.error:.2g} at the outputs{where}"
