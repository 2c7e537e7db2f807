"""Cures for an error that no one measurement explains, from the cheapest to the dearest.

Each node is blamed for what it adds to the error of its operands. First come the free calls around the nodes most to
blame, then all free calls, and then matmuls too.
"""

import math
from collections import Counter
from collections.abc import Iterator

from torch.fx import Node

from graphnet_cli.graph.flow import upstream
from graphnet_cli.repair.candidate import Candidate
from graphnet_cli.repair.named import Cure
from graphnet_cli.repair.regions import LEAST_LOW_SHARE, Regions
from graphnet_cli.verify.rerun.assessment import Assessment
from graphnet_cli.verify.rerun.growth import error_growth

_MOST_OF_THE_BLAME = 0.5
CHEAP = 0.03
_BUDGETS = (CHEAP, 0.1, 1 - LEAST_LOW_SHARE)  # shares of the FLOPs, and of the weights


def blame(assessment: Assessment) -> Counter[Node]:
    """Between the amount of the growth and its ratio: an early error is small, but all that follows magnifies it."""
    errors = _errors(assessment)
    growth = error_growth(assessment.pair.original.typed, errors)
    return Counter({node: amount / math.sqrt(errors[node]) for node, amount in growth.items()})


def free_cures(assessment: Assessment, regions: Regions) -> Iterator[Cure]:
    for share in (_MOST_OF_THE_BLAME, 1.0):
        yield Cure(_reason(assessment), frozenset(_most_blamed_regions(blame(assessment), regions, share)))


def costly_cures(assessment: Assessment, candidate: Candidate, regions: Regions) -> Iterator[Cure]:
    blamed = blame(assessment)
    low = [node for node in regions.costs if candidate.is_low(node) and regions.typed.calls[node].floats]
    magnifier = _magnifier(assessment)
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
            yield Cure(_reason(assessment), frozenset(regions.around(chosen) | free))


def _magnifier(assessment: Assessment) -> Node | None:
    """The node that makes most of the error by itself, as a difference of near equals does, if there is one."""
    errors = _errors(assessment)
    growth = error_growth(assessment.pair.original.typed, errors)
    worst = max(growth, key=growth.__getitem__, default=None)
    return worst if worst and growth[worst] > _MOST_OF_THE_BLAME * max(errors.values()) else None


def _nearest_before(magnifier: Node, nodes: list[Node], regions: Regions) -> list[Node]:
    """Early errors are shared by the values that cancel, and so cancel too. The latest roundings are not."""
    ancestors = upstream(regions.edges, [magnifier], set(regions.typed.calls))
    return [node for node in reversed(nodes) if node in ancestors]


def _most_blamed_for_their_cost(nodes: list[Node], blamed: Counter[Node], regions: Regions) -> list[Node]:
    """A region magnifies the rounding of the matmuls that feed it, so they share its blame."""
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
    """As few as hold this share of the free calls' blame, with the small arguments that feed them."""
    by_region: Counter[frozenset[Node]] = Counter()
    for node, amount in blamed.items():
        if node in regions.free:
            by_region[regions.region_of.get(node, frozenset([node]))] += amount
    chosen: set[Node] = set()
    left = share * by_region.total()
    for region, amount in by_region.most_common():
        if left > 0:
            chosen |= region
            left -= amount
    return regions.before(chosen)


def _errors(assessment: Assessment) -> dict[Node, float]:
    return {node: min(error, 1.0) for node, error in assessment.comparison.errors.items()}


def _reason(assessment: Assessment) -> str:
    return f"the error grows most here, to {assessment.worst.error:.2g} at the outputs"
