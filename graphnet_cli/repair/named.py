"""Propose the cures that a rerun names outright: for a constant, a range, a crash or a ruined part."""

from collections.abc import Iterator
from itertools import compress

import torch
from torch.fx import Node

from graphnet_cli.blame.outputs import result_nodes
from graphnet_cli.blame.record import Rerun
from graphnet_cli.blame.shares import carried
from graphnet_cli.check.check import Check
from graphnet_cli.diagnostics import Code
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.graph.tail import tail_of
from graphnet_cli.options import dtype_name
from graphnet_cli.repair.candidate import Cure
from graphnet_cli.repair.regions import Regions
from graphnet_cli.thresholds import NEAR_MISS, OVER_FLOOR, RANGE_MARGIN


def is_near_miss(rerun: Rerun) -> bool:
    """True if the error is so near what is allowed that other values may tip it, or beyond that."""
    return rerun.share > NEAR_MISS


def troubled_tails(rerun: Rerun) -> list[Node]:
    """Return the ends of the tails that lose what the matmuls have computed: results, writes to them, and choices."""
    typed, parts = rerun.pair.original.typed, [result.part for result in rerun.of_graph.results]
    # Where one result is in trouble, those that are well above their floors are likely to be so on other values.
    suspects = (part.is_near_ruin or part.over_floor > OVER_FLOOR for part in parts)
    results = list(
        filter(None, compress(result_nodes(typed), suspects if any(part.is_near_ruin for part in parts) else ()))
    )
    writes = (write for node in results for write in typed.writers.get(typed.root[node], ()))
    return [*results, *writes, *(rerun.ruined_choices if rerun.code else ())]


def named_cures(found: Check) -> Iterator[Cure]:
    """Yield the most urgent cure first. Each is worth trying if the ones before it are done, or cost too much."""
    pair, typed = found.pair, found.pair.original.typed
    if found.code is Code.GRAPH_CHANGED:
        yield Cure("a constant that does not fit is a value, and no mask", _with_users(typed, pair.incomparable))
    end, name = torch.finfo(found.metric.dtype).max, dtype_name(found.metric.dtype)
    for limit in (end / RANGE_MARGIN, end):
        if peaks := [item for rerun in found.reruns for item in rerun.peaks_above(limit).items()]:
            reason = f"values reach {max(peak for _, peak in peaks):.3g}, and {name} ends at {end:g}"
            yield Cure(reason, _with_users(typed, {node for node, _ in peaks}))
    for rerun in found.reruns:
        if rerun.code is Code.CRASH and rerun.crash:
            raised = frozenset(node for node, twin in pair.partners.items() if twin is rerun.crash.call.node)
            yield Cure(f"{rerun.crash.call.name} raises: {rerun.crash}", raised)
        masked = [node for node in rerun.reference.masked_rows if rerun.errors.get(node, 0) > found.metric.tolerance]
        if masked and is_near_miss(rerun):
            yield Cure("a row is masked throughout, so the size of the mask decides its result", frozenset(masked))
        if rerun.long_sums:
            yield Cure("CUDA would round this sum at every step, too often", frozenset(rerun.long_sums))


def tail_cures(found: Check, regions: Regions) -> Iterator[Cure]:
    """Yield a cure for what no matmul reads, then one that adds the values which go on through the layers.

    GraphNet holds a float32 output to float32's tolerance, so results are cast back unless that loses the part again.
    """
    ends = [node for rerun in found.reruns for node in troubled_tails(rerun)]
    tail, read_by_matmuls = tail_of(regions.typed, ends), regions.before_matmuls & regions.derived
    casts_back = not any(item.part.is_near_ruin for rerun in found.reruns for item in rerun.cast_back)
    # Where matmuls read every troubled result too, the short tail would leave those results as they are.
    short = set() if read_by_matmuls.issuperset(ends) else tail - read_by_matmuls
    for part in (short, tail):
        yield Cure("the calls after the last matmuls round away a faint part", frozenset(part), casts_back)


def underflow_cures(rerun: Rerun) -> Iterator[Cure]:
    """Widen the values that are too small for the dtype. Most are harmless, so this is kept only if it helps."""
    typed, tiny, name = rerun.pair.original.typed, torch.finfo(rerun.metric.dtype).tiny, dtype_name(rerun.metric.dtype)
    if rerun.underflow or rerun.code is Code.NON_FINITE:
        faint = {node for node, rms in carried(typed, rerun.reference.rms).items() if 0 < rms < tiny}
        yield Cure(f"values fall below {tiny:.3g}, where {name} loses digits", _with_users(typed, faint))


def _with_users(typed: TypedGraph, values: set[Node]) -> frozenset[Node]:
    """Add the users of `values`: a value that does not fit the dtype cannot be cast to it for them either."""
    return frozenset(values).union(call.node for call in typed.float_operations if not values.isdisjoint(call.floats))
