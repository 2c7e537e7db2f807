"""Condense a rerun's figures for every node into the few that a row keeps for its plot."""

import math
from collections.abc import Iterable
from itertools import pairwise

import torch
from torch.fx import Node

from graphnet_cli.blame.record import Rerun
from graphnet_cli.diagnostics import rounded
from graphnet_cli.pipeline.diagnosis import place_of
from graphnet_cli.results import Profile
from graphnet_cli.verify.expected import WORTH_A_PEAK

MOST_STRETCHES = 40  # enough to see where a curve bends, and few enough that 5,000 rows make a page of under 3 MB


def profile_of(rerun: Rerun, blamed: Node | None) -> Profile | None:
    """Return the row's profile, or None if the rerun measured no call or had no original."""
    pair, typed = rerun.pair, rerun.pair.original.typed
    nodes = [node for node in typed.calls if node in rerun.reference.peaks or node is blamed]
    arguments, calls = ([node for node in nodes if (node.op == "placeholder") is kind] for kind in (True, False))
    if not calls or not pair.has_original:
        return None
    arguments.sort(key=lambda node: node is not blamed)  # a stretch goes by the line of its first node
    first = [arguments] if arguments else []
    stretches = first + _stretches(calls, blamed, MOST_STRETCHES - len(first))
    errors, peaks = rerun.errors_with_choices, _low_peaks(rerun)
    tolerance, end = rerun.metric.tolerance, torch.finfo(rerun.metric.dtype).max
    return Profile(
        calls=len(calls),
        tolerance=tolerance,
        exact_above=WORTH_A_PEAK,
        lines=tuple(place_of(stretch[0], pair).line or 0 for stretch in stretches),
        errors=tuple(_worst(map(errors.get, stretch), tolerance) for stretch in stretches),
        peaks=tuple(_worst(map(peaks.get, stretch), WORTH_A_PEAK, end) for stretch in stretches),
        non_finite=tuple(at for at, stretch in enumerate(stretches) if math.inf in map(errors.get, stretch)),
        blamed=next((at for at, stretch in enumerate(stretches) if stretch[0] is blamed), None),
        arguments=len(arguments),
    )


def _stretches(calls: list[Node], blamed: Node | None, most: int) -> list[list[Node]]:
    """Cut the calls into even stretches. The blamed call is one by itself, so the plot shows its own figures."""
    own = {calls.index(blamed), calls.index(blamed) + 1} if blamed in calls else set()
    count = len(calls) if len(calls) <= most else most - len(own)
    cuts = own.union(at * len(calls) // count for at in range(count + 1))
    return [calls[start:end] for start, end in pairwise(sorted(cuts))]


def _low_peaks(rerun: Rerun) -> dict[Node, float]:
    """Return the peaks of the values that the conversion rounds, directly or through a view."""
    root, low = rerun.pair.original.typed.root, set(rerun.peaks_above(0.0))
    low |= {root[node] for node in low}
    return {node: peak for node, peak in rerun.reference.peaks.items() if node in low}


def _worst(figures: Iterable[float | None], *limits: float) -> float | None:
    """Return the largest finite figure, rounded so that it stays on its side of each limit."""
    finite = (figure for figure in figures if figure is not None and math.isfinite(figure))
    worst = max(finite, default=None)
    return worst and rounded(worst, *limits)
