"""From a rerun's figures for every node to the few that a row keeps."""

import math
from itertools import pairwise

from torch.fx import Node

from graphnet_cli.diagnostics import Location
from graphnet_cli.results import Profile
from graphnet_cli.verify.assessment import Assessment
from graphnet_cli.verify.expected import WORTH_A_PEAK

MOST_STRETCHES = 40  # enough to see where a curve bends, and few enough that 5,000 rows make a page of under 3 MB


def profile_of(assessment: Assessment, blamed: Location | None) -> Profile | None:
    """None if the rerun measured no call."""
    pair, peaks = assessment.pair, assessment.reference.peaks
    nodes = [node for node in pair.original.typed.calls if node in peaks and node.op != "placeholder"]
    if not nodes:
        return None

    def place(node: Node) -> Location:
        """As a finding gives it: `convert` names the original's line, and `validate` the converted sample's."""
        location: Location = pair.twin(node).node.meta.get("location") or node.meta.get("location", Location(""))
        return location

    count = min(len(nodes), MOST_STRETCHES)
    stretches = [nodes[start:end] for start, end in pairwise(at * len(nodes) // count for at in range(count + 1))]
    starts = [place(stretch[0]) for stretch in stretches]
    measured = assessment.comparison.errors
    errors = [[_rounded(measured[node]) for node in stretch if node in measured] for stretch in stretches]
    return Profile(
        calls=len(nodes),
        tolerance=assessment.tolerance,
        exact_above=WORTH_A_PEAK,
        lines=tuple(start.line or 0 for start in starts),
        errors=tuple(max(filter(math.isfinite, found), default=None) for found in errors),
        peaks=tuple(_rounded(max(peaks[node] for node in stretch)) for stretch in stretches),
        non_finite=tuple(at for at, found in enumerate(errors) if not all(map(math.isfinite, found))),
        blamed=_stretch_of(blamed, starts) if blamed else None,
    )


def _stretch_of(place: Location, starts: list[Location]) -> int | None:
    """None for a place in another file, or before the first call that was measured."""
    line = place.line or 0
    before = [at for at, start in enumerate(starts) if start.file == place.file and (start.line or 0) <= line]
    return max(before, key=starts.__getitem__, default=None)


def _rounded(figure: float) -> float:
    return float(f"{figure:.2g}")
