"""The evidence on one conversion, with the measurements behind it, for `diagnosis` and repair to read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Code
from graphnet_cli.options import dtype_name
from graphnet_cli.results import Verdict
from graphnet_cli.verify.rerun.growth import carried
from graphnet_cli.verify.rerun.measure import Comparison, Reference
from graphnet_cli.verify.rerun.ruins import Ruin
from graphnet_cli.verify.static.pairing import PairedGraph
from graphnet_cli.verify.verdict import Bounds, Deviation, Evidence, decide, decide_output, verdict_of


@dataclass(frozen=True)
class Assessment:
    """At one scale of the weights."""

    pair: PairedGraph
    dtype: torch.dtype
    tolerance: float
    reference: Reference
    comparison: Comparison
    evidence: Evidence
    ruins: Sequence[Ruin] = ()
    differing_choices: dict[Node, float] = field(default_factory=dict)
    inaccurate_node: tuple[Node, float] | None = None
    is_replay: bool = False  # on GraphNet's own values, under --strict
    full_scale: Code | None = None  # why the weights were scaled down

    @property
    def bounds(self) -> Bounds:
        return Bounds.of(self.tolerance, dtype_name(self.dtype))

    @property
    def code(self) -> Code | None:
        return decide(self.evidence, self.bounds)

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.code)

    @property
    def scale(self) -> float:
        return self.reference.draws[0].scale

    @property
    def worst(self) -> Deviation:
        deviations = [output.deviation for output in self.evidence.outputs if output.deviation]
        return Deviation(
            max((item.error for item in deviations), default=0.0),
            max((item.worst_element for item in deviations), default=0.0),
        )

    @property
    def error(self) -> float | None:
        was_compared = self.code in (None, Code.INACCURATE, Code.CHAOTIC, Code.NEAR_TIES)
        return self.worst.error if was_compared and math.isfinite(self.worst.error) else None

    @property
    def output_codes(self) -> list[Code | None]:
        accurate = self.evidence.nodes_are_accurate
        return [decide_output(output, accurate, self.bounds) for output in self.evidence.outputs]

    @property
    def exceeds_range(self) -> bool:
        """True if an overflow is a matter of size, as against a division by a value that was rounded to zero."""
        if self.code is not Code.NON_FINITE:
            return False
        has_exploded = self.reference.first_non_finite is not None
        return has_exploded or bool(self.peaks_above(torch.finfo(self.dtype).max / (1 + self.tolerance)))

    def peaks_above(self, limit: float) -> dict[Node, float]:
        """Of the values that the conversion rounds. One that stays float32 may be as large as it likes."""
        measured = {
            node: 0.0 if node in self.pair.incomparable else peak for node, peak in self.reference.peaks.items()
        }
        peaks = carried(self.pair.original.typed, measured)
        return {node: peak for node, peak in peaks.items() if peak > limit and self.pair.is_rounded(node)}

    @property
    def underflow(self) -> Node | None:
        """The first value that is off, and too small for its dtype to hold with all its digits."""
        for node, error in self.comparison.errors.items():
            dtype = self.pair.twin(node).dtype
            if error > self.tolerance and dtype and 0 < self.reference.rms[node] < torch.finfo(dtype).tiny:
                return node
        return None
