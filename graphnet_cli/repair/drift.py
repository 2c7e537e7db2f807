"""Cures for an error that no one measurement explains, from the cheapest to the dearest.

Each node is blamed for what it adds to the error of its operands. First come the free calls around the nodes most to
blame, then all free calls, and then matmuls too, those with the most blame for their cost first.
"""

import math
from collections import Counter
from collections.abc import Iterator

from torch.fx import Node

from graphnet_cli.repair.candidate import Candidate
from graphnet_cli.repair.named import Cure
from graphnet_cli.repair.regions import LEAST_LOW_SHARE, Regions
from graphnet_cli.verify.assessment import Assessment
from graphnet_cli.verify.growth import error_growth

_MOST_OF_THE_BLAME = 0.5
_BUDGETS = (0.03, 0.15, 1 - LEAST_LOW_SHARE)  # shares of the FLOPs, and of the weights


def blame(assessment: Assessment) -> Counter[Node]:
    """Between the amount of the growth and its ratio: an early error is small, but all that follows magnifies it."""
    errors = {node: min(error, 1.0) for node, error in assessment.comparison.errors.items()}
    growth = error_growth(assessment.pair.original.typed, errors)
    return Counter({node: amount / math.sqrt(errors[node]) for node, amount in growth.items()})


def free_cures(assessment: Assessment, regions: Regions) -> Iterator[Cure]:
    for share in (_MOST_OF_THE_BLAME, 1.0):
        yield Cure(_reason(assessment), frozenset(_most_blamed_regions(blame(assessment), regions, share)))


def costly_cures(assessment: Assessment, candidate: Candidate, regions: Regions) -> Iterator[Cure]:
    """A region magnifies the rounding of the matmuls that feed it, so they share its blame."""
    blamed = blame(assessment)
    low = [node for node in regions.costs if candidate.is_low(node) and regions.typed.calls[node].floats]
    feeders: dict[frozenset[Node], set[Node]] = {}
    for node in low:
        for region in filter(None, map(regions.region_of.get, regions.users[node])):
            feeders.setdefault(region, set()).add(node)
    worth = {node: float(blamed[node]) for node in low}
    for region, nodes in feeders.items():
        share = math.fsum(blamed[node] for node in region) / len(nodes)
        worth |= {node: worth[node] + share for node in nodes}
    ranked = sorted(low, key=lambda node: worth[node] / regions.costs[node], reverse=True)
    for budget in _BUDGETS:
        left, chosen = budget - (1 - candidate.low_flops), set()
        for node in ranked:
            if worth[node] and regions.costs[node] <= left:
                left -= regions.costs[node]
                chosen.add(node)
        if chosen:
            free = _most_blamed_regions(blamed, regions, 1.0 if budget == _BUDGETS[-1] else _MOST_OF_THE_BLAME)
            yield Cure(_reason(assessment), frozenset(regions.around(chosen) | free))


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


def _reason(assessment: Assessment) -> str:
    return f"the error grows most here, to {assessment.worst.error:.2g} at the outputs"
