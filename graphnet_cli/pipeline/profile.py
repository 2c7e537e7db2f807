"""From a rerun's figures for every node to the few that a row keeps."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from itertools import pairwise

from torch.fx import Node

from graphnet_cli.diagnostics import Finding, Location
from graphnet_cli.results import Profile
from graphnet_cli.sample.model_printer import print_statement
from graphnet_cli.verify.rerun.expected import WORTH_A_PEAK
from graphnet_cli.verify.rerun.record import Rerun
from graphnet_cli.verify.static.pairing import PairedGraph

MOST_STRETCHES = 40  # enough to see where a curve bends, and few enough that 5,000 rows make a page of under 3 MB


def profile_of(rerun: Rerun, finding: Finding | None) -> Profile | None:
    """None if the rerun measured no call, or had nothing to compare with."""
    pair, typed = rerun.pair, rerun.pair.original.typed
    nodes = [node for node in typed.calls if node in rerun.reference.peaks and node.op != "placeholder"]
    if not nodes or not pair.has_original:
        return None
    count = min(len(nodes), MOST_STRETCHES)
    stretches = [nodes[start:end] for start, end in pairwise(at * len(nodes) // count for at in range(count + 1))]
    errors, peaks = rerun.errors, _low_peaks(rerun)
    blamed = _node_of(finding, pair) if finding else None
    starts = [typed.index[stretch[0]] for stretch in stretches]
    return Profile(
        calls=len(nodes),
        tolerance=rerun.metric.tolerance,
        exact_above=WORTH_A_PEAK,
        lines=tuple(_place(stretch[0], pair).line or 0 for stretch in stretches),
        errors=tuple(_worst(map(errors.get, stretch)) for stretch in stretches),
        peaks=tuple(_worst(map(peaks.get, stretch)) for stretch in stretches),
        non_finite=tuple(at for at, stretch in enumerate(stretches) if math.inf in map(errors.get, stretch)),
        blamed=max(bisect_right(starts, typed.index[blamed]) - 1, 0) if blamed else None,
    )


def _low_peaks(rerun: Rerun) -> dict[Node, float]:
    """Of the values that the conversion rounds, directly or through a view. One that stays float32 may be any size."""
    root, low = rerun.pair.original.typed.root, set(rerun.peaks_above(0.0))
    low |= {root[node] for node in low}
    return {node: peak for node, peak in rerun.reference.peaks.items() if node in low}


def _worst(figures: Iterable[float | None]) -> float | None:
    """The largest finite one, to two digits."""
    rounded = (float(f"{figure:.2g}") for figure in figures if figure is not None)
    return max(filter(math.isfinite, rounded), default=None)


def _place(node: Node, pair: PairedGraph) -> Location:
    """As a finding gives it: `convert` names the original's line, and `validate` the converted sample's."""
    place: Location = pair.twin(node).node.meta.get("location") or node.meta.get("location", Location(""))
    return place


def _node_of(finding: Finding, pair: PairedGraph) -> Node | None:
    """One line may hold several calls; the finding's source tells which."""
    on_its_line = [node for node in pair.original.typed.calls if _place(node, pair) == finding.location]
    return min(on_its_line, key=lambda node: print_statement(pair.twin(node).node) != finding.source, default=None)
