"""Try a cure: build the conversion that it gives, see that this is still low, and check it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from torch.fx import Node

from graphnet_cli.check.check import Check
from graphnet_cli.diagnostics import Code
from graphnet_cli.graph.flow import downstream, upstream
from graphnet_cli.graph.tail import FEW_WEIGHTS, tail_of
from graphnet_cli.inputs.case import Case
from graphnet_cli.inputs.cases import elements_of
from graphnet_cli.repair.candidate import Candidate, Cure
from graphnet_cli.repair.named import is_near_miss, named_cures, troubled_tails
from graphnet_cli.repair.regions import Regions
from graphnet_cli.results import Verdict
from graphnet_cli.thresholds import LEAST_LOW_SHARE

_MOST_RERUNS = 12
# Steps that only make a cure neater or safer stop once their reruns have made this many elements.
_SPARE_ELEMENTS = 2**28

Build = Callable[[tuple[Cure, ...]], Candidate]
Checker = Callable[[Candidate, Sequence[Case], bool], Check]  # the flag is `check`'s `explains`


class Trial(NamedTuple):
    candidate: Candidate
    check: Check

    @property
    def has_missed(self) -> bool:
        return self.check.verdict is Verdict.FAILED or self.check.code is Code.OUT_OF_RANGE_WHEN_DRAWN

    @property
    def is_off(self) -> bool:
        """True after a miss or a near miss. A near miss counts only with the weights at their recorded scale."""
        return self.has_missed or any(is_near_miss(rerun) and rerun.case.scale == 1 for rerun in self.check.reruns)

    @property
    def has_a_troubled_tail(self) -> bool:
        return any(map(troubled_tails, self.check.reruns))

    @property
    def error(self) -> float:
        return max((rerun.error for rerun in self.check.reruns), default=0.0)


class Trials:
    def __init__(self, plain: Trial, build: Build, check: Checker) -> None:
        self.plain, self.build, self.check, self.typed = plain.candidate, build, check, plain.check.pair.original.typed
        self.masked = downstream(self.typed, plain.check.pair.changed)
        self.cases: Sequence[Case] = ()
        self.built: dict[str, Candidate] = {}
        self.reruns_left = _MOST_RERUNS

    @cached_property
    def regions(self) -> Regions:
        return Regions(self.typed)

    @cached_property
    def spare_reruns(self) -> int:
        return _SPARE_ELEMENTS // max(elements_of(self.typed), 1)

    def adding(self, base: Trial, cure: Cure, most_casts: int | None = None) -> Trial | None:
        """Try `base` with one more cure. Return None if that widens nothing more, or if `attempt` does."""
        nodes = self.overrides(cure.nodes).difference(*(earlier.nodes for earlier in base.candidate.cures))
        if not any(base.candidate.is_low(node) or node in base.check.pair.changed for node in nodes):
            return None
        return self.attempt((*base.candidate.cures, replace(cure, nodes=nodes)), most_casts)

    def attempt(self, cures: tuple[Cure, ...], most_casts: int | None = None) -> Trial | None:
        """Build and check a conversion. Return None if it costs too much, or the budget of reruns is spent."""
        if self.reruns_left <= 0:
            return None
        candidate = self.build(cures)
        if not self._stays_low(candidate) or (most_casts is not None and candidate.casts > most_casts):
            return None
        # Other overrides can come to the same conversion, which has then been measured already.
        key = repr([(item.dtype, item.held_as, item.casts, item.literals) for item in candidate.plan.values()])
        self.reruns_left -= key not in self.built
        candidate = replace(candidate, program=self.built.setdefault(key, candidate).program)
        found = self.check(candidate, self.cases, False)
        return None if found.finding else Trial(candidate, found)

    def holds(self, trial: Trial) -> bool:
        """True if it passes with room to spare, and the rerun names no node that could be widened at no cost."""
        named = (self.overrides(cure.nodes) for cure in named_cures(trial.check))
        free = (nodes for nodes in named if self.regions.free.issuperset(nodes))
        return not trial.is_off and not any(trial.candidate.is_low(node) for nodes in free for node in nodes)

    def is_the_floor(self, trial: Trial) -> bool:
        """True if the cures widen the whole tail and nothing else, and the conversion passes with room to spare.

        No values can then show a ruined part, so this needs no more draws than a conversion with no cure does.
        """
        tail, candidate = tail_of(self.typed), trial.candidate
        is_wide = not any(candidate.is_low(node) for node in tail if not self.typed.calls[node].is_view)
        is_only_the_tail = all(cure.nodes <= tail and not cure.casts_back for cure in candidate.cures)
        return is_wide and is_only_the_tail and not trial.is_off

    def overrides(self, nodes: Iterable[Node]) -> frozenset[Node]:
        """Return the nodes to pin to float32 so that `nodes` run wide.

        They include those that build a mask which `nodes` read: float32 scores could outgrow a mask that was cut to
        -32752.
        """
        calls = (self.typed.calls[node] for node in upstream(self.regions.edges, nodes, self.masked))
        # A view takes its users' dtype, and pinning one could widen a weight for nothing. A returned view has no user.
        returned = set(self.typed.graph.output_node().all_input_nodes)
        pinned = (
            call.node for call in calls if (not call.is_view or call.node in returned) and call.node.op != "output"
        )
        return frozenset(node for node in pinned if node in self.plain.plan)

    def _stays_low(self, candidate: Candidate) -> bool:
        """True if half of the FLOPs and of the weights stay low; or as much as the rules left low, if that is less."""
        if not self.typed.flops and not candidate.typed.values_share(candidate.constraints.target):
            return False
        has_few_weights = self.regions.weights < FEW_WEIGHTS
        return candidate.low_flops >= min(LEAST_LOW_SHARE, self.plain.low_flops) and (
            has_few_weights or candidate.low_weights >= min(LEAST_LOW_SHARE, self.plain.low_weights)
        )
