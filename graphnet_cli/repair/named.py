"""The cures that a rerun names outright, so that they need no search: a crash, a constant, a range, a ruined part."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Code
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.options import dtype_name
from graphnet_cli.repair.regions import Regions
from graphnet_cli.verify.rerun.assessment import Assessment
from graphnet_cli.verify.rerun.growth import carried

# Other values give other peaks, so one this near the range's end is widened though it fits.
_RANGE_MARGIN = 4.0
# Likewise for an error above this share of the tolerance.
_ERROR_MARGIN = 0.7
# An operand of a root, a log or a division that errs by this much of itself is one rounding from zero.
_LOST_DIGITS = 0.25


@dataclass(frozen=True)
class Cure:
    reason: str
    nodes: frozenset[Node]


def is_near_miss(assessment: Assessment) -> bool:
    """True of a miss too."""
    return assessment.worst.share_of(assessment.bounds) > _ERROR_MARGIN


def named_cures(assessment: Assessment, regions: Regions) -> Iterator[Cure]:
    """In order of urgency. Each is worth trying if the ones before it are done, or cost too much."""
    pair, found = assessment.pair, assessment.comparison
    if assessment.code is Code.GRAPH_CHANGED:
        yield Cure(
            "a constant that does not fit is a value, and no mask", _with_users(regions.typed, pair.incomparable)
        )
    yield from _out_of_range(assessment, regions.typed)
    if assessment.code is Code.CRASH and found.crash:
        raised = frozenset(node for node, twin in pair.partners.items() if twin is found.crash.call.node)
        yield Cure(f"{found.crash.call.name} raises: {found.crash}", raised)
    for ruin in assessment.ruins:
        yield Cure(ruin.message, ruin.carriers | regions.before([ruin.node]))
    if steep := [node for node, error in found.steep_errors.items() if error > _LOST_DIGITS]:
        yield Cure("the operand of a root, a log or a division has lost its digits", frozenset(regions.before(steep)))


def _out_of_range(assessment: Assessment, typed: TypedGraph) -> Iterator[Cure]:
    end, name = torch.finfo(assessment.dtype).max, dtype_name(assessment.dtype)
    for limit in (end / _RANGE_MARGIN, end):
        if peaks := assessment.peaks_above(limit):
            reason = f"values reach {max(peaks.values()):.3g}, and {name} ends at {end:g}"
            yield Cure(reason, _with_users(typed, set(peaks)))


def underflow_cures(assessment: Assessment, typed: TypedGraph) -> Iterator[Cure]:
    """Most graphs have some faint values that matter to nothing, so this one is kept only if it helps."""
    tiny, name = torch.finfo(assessment.dtype).tiny, dtype_name(assessment.dtype)
    if assessment.underflow or assessment.code is Code.NON_FINITE:
        faint = {node for node, rms in carried(typed, assessment.reference.rms).items() if 0 < rms < tiny}
        yield Cure(f"values fall below {tiny:.3g}, where {name} loses digits", _with_users(typed, faint))


def _with_users(typed: TypedGraph, values: set[Node]) -> frozenset[Node]:
    """A value that does not fit the dtype cannot be cast to it for its users either."""
    return frozenset(values).union(call.node for call in typed.float_operations if not values.isdisjoint(call.floats))
