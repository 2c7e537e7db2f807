"""What one run beside the original has measured. Every figure is keyed by the original's node."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.blame.checkpoint import Checkpoint
from graphnet_cli.blame.sampled import WORTH_ALL_ELEMENTS
from graphnet_cli.blame.shares import carried, error_shares
from graphnet_cli.diagnostics import Code, Finding
from graphnet_cli.graph.flow import sources
from graphnet_cli.inputs.case import Case
from graphnet_cli.run.interpreter import Crash
from graphnet_cli.thresholds import NEAR_MISS
from graphnet_cli.verify.compare import Comparison
from graphnet_cli.verify.decide import Evidence, decide
from graphnet_cli.verify.metric import Deviation, Metric
from graphnet_cli.verify.parts import Part
from graphnet_cli.verify.static.pairing import PairedGraph


@dataclass(eq=False)
class Reference:
    """What the original did on one case."""

    case: Case
    empties_masked_rows: bool = False  # it was run as CUDA runs such attention
    results: list[Any] = field(default_factory=list)  # from `expected_of`
    peaks: dict[Node, float] = field(default_factory=dict)
    rms: dict[Node, float] = field(default_factory=dict)
    first_non_finite: Node | None = None
    masked_rows: list[Node] = field(default_factory=list)  # attention in which a row is masked throughout
    crash: Crash | None = None


@dataclass(frozen=True)
class Rerun:
    """One conversion on one case."""

    pair: PairedGraph
    metric: Metric
    reference: Reference
    of_graph: Evidence  # on the results that our interpreter gave
    errors: dict[Node, float]  # each includes all that came before it, and is infinite at an overflow
    crash: Crash | None = None
    long_sums: dict[Node, Finding] = field(default_factory=dict)
    ruined_choices: dict[Node, Part] = field(default_factory=dict)  # made from values of which a part is ruined
    cast_back: tuple[Comparison, ...] = ()  # the outputs, had only the end of a float32 tail been rounded
    is_sampled: bool = False  # the errors of large values are estimates, where they are small
    checkpoint: Checkpoint | None = None  # kept only where a cure for the tail is likely to be tried
    of_subject: Evidence | None = None  # on plain calls of a user's model, of which the graph is only a recording
    # These are measured only to explain a miss. Deviations are by the name of the graph's result.
    differing_choices: dict[Node, float] = field(default_factory=dict)
    given_choices: dict[str, Deviation] = field(default_factory=dict)  # with the original's picks among near ties
    by_weights: dict[str, Deviation] = field(default_factory=dict)  # of the original, with only its weights rounded
    inaccurate_node: tuple[Node, float] | None = None

    @property
    def case(self) -> Case:
        return self.reference.case

    @property
    def evidence(self) -> Evidence:
        """What the verdict rests on: the results of the very thing that the user will run."""
        return self.of_subject or self.of_graph

    @cached_property
    def code(self) -> Code | None:
        return decide(self.evidence)

    @property
    def error(self) -> float:
        return self.evidence.error

    @property
    def share(self) -> float:
        return self.evidence.share

    @property
    def has_only_a_ruined_part(self) -> bool:
        return self.code is Code.INACCURATE and self.share <= 1

    @property
    def may_hide_its_cause(self) -> bool:
        """True if a result is nearly off or worse, and the sampled elements do not show it: one wrong row, say."""
        if not self.is_sampled or self.share <= NEAR_MISS:
            return False
        typed = self.pair.original.typed
        errors = carried(typed, self.errors)
        seen = max(map(errors.__getitem__, sources(typed)[typed.graph.output_node()]), default=0.0)
        return seen < max(WORTH_ALL_ELEMENTS * self.metric.tolerance, self.error / 2)

    @property
    def ruined_choice(self) -> Node | None:
        """The first choice that differs from the original's because its operand has a ruined part: no near tie."""
        return next((node for node in self.differing_choices if node in self.ruined_choices), None)

    @property
    def errors_with_choices(self) -> dict[Node, float]:
        """Each node's error. That of a choice, such as a `topk`, is the share of its results that differ."""
        return self.differing_choices | self.errors

    @cached_property
    def shares(self) -> dict[Node, float]:
        """Each node's share of the results' error."""
        return error_shares(self.pair.original.typed, self.errors, self.reference.rms)

    @property
    def overflow(self) -> Node | None:
        return next((node for node, error in self.errors.items() if math.isinf(error)), None)

    @property
    def exceeds_range(self) -> bool:
        """True if an overflow is a matter of size, as against a division by a value that was rounded to zero."""
        if self.code is not Code.NON_FINITE:
            return False
        end = torch.finfo(self.metric.dtype).max / (1 + self.metric.tolerance)
        return self.reference.first_non_finite is not None or bool(self.peaks_above(end))

    def peaks_above(self, limit: float) -> dict[Node, float]:
        """Return the peaks above `limit` among the values that the conversion rounds. Float32 ones may be any size."""
        if max(self.reference.peaks.values(), default=0.0) <= limit:
            return {}
        measured = {node: peak * (node not in self.pair.incomparable) for node, peak in self.reference.peaks.items()}
        peaks = carried(self.pair.original.typed, measured)
        return {node: peak for node, peak in peaks.items() if peak > limit and self.pair.is_rounded(node)}

    @property
    def underflow(self) -> Node | None:
        """The first value that is off, and too small for its dtype to hold with all its digits."""
        for node, error in self.errors.items():
            dtype = self.pair.twin(node).dtype
            if error > self.metric.tolerance and dtype and 0 < self.reference.rms[node] < torch.finfo(dtype).tiny:
                return node
        return None
