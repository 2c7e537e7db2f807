"""Search for the cheapest cure: what the rerun names, then free calls, then matmuls; and narrow it again by halves."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from torch.fx import Node

from graphnet_cli.diagnostics import Code
from graphnet_cli.graph.flow import downstream, upstream
from graphnet_cli.precision.pins import PlanConstraints
from graphnet_cli.repair.candidate import Candidate
from graphnet_cli.repair.drift import blame, costly_cures, free_cures
from graphnet_cli.repair.named import Cure, is_near_miss, named_cures, underflow_cures
from graphnet_cli.repair.regions import FEW_WEIGHTS, Regions
from graphnet_cli.results import Verdict
from graphnet_cli.run.draws import elements_of
from graphnet_cli.verify.examiner import Assessment, Examiner

MOST_RERUNS = 12
_LEAST_LOW_SHARE = 0.5
# Narrowing only makes a cure neater, so it stops once its reruns have made this many elements.
_ELEMENTS_TO_NARROW = 2**28
# Short of a cure, casts are worth a fifth of the error, and FLOPs only half of it.
_WORTH_CASTS, _WORTH_FLOPS = 0.8, 0.5
_CURABLE = (Code.CRASH, Code.GRAPH_CHANGED, Code.NON_FINITE, Code.INACCURATE)

Build = Callable[[PlanConstraints], Candidate]


@dataclass(frozen=True)
class JudgedCandidate:
    candidate: Candidate
    assessment: Assessment
    cures: tuple[Cure, ...] = ()

    @property
    def has_missed(self) -> bool:
        return self.assessment.code in _CURABLE


def repair(first: JudgedCandidate, examiner: Examiner, build: Build) -> JudgedCandidate:
    """The best conversion that is affordable, with its final verdict; `first` if there is no better."""
    if first.assessment.code is Code.ORIGINAL_CRASHES:
        return first
    search = _Search(first, examiner, build)
    best = search.run()
    if best.cures:
        best = replace(best, assessment=examiner.examine(best.candidate.pair, first.assessment.dtype))
    ranks = list(Verdict)
    best = min(best, first, key=lambda judged: ranks.index(judged.assessment.verdict))
    if best.assessment.verdict is not Verdict.FAILED:
        return best
    if first.candidate.typed.flops:
        return first
    # With no matmul, a graph may be wholly wide. That is no conversion, so it is the last resort.
    cure = Cure("nothing short of float32 throughout holds", search.pins(first.candidate.plan))
    last = search.attempt((cure,), 1.0, may_be_wholly_wide=True)
    return replace(last, assessment=examiner.examine(last.candidate.pair, first.assessment.dtype)) if last else first


class _Search:
    def __init__(self, first: JudgedCandidate, examiner: Examiner, build: Build) -> None:
        self.first, self.examiner, self.build = first, examiner, build
        self.typed, self.dtype = examiner.original.typed, first.assessment.dtype
        self.regions = Regions(self.typed)
        self.masked = downstream(self.typed, first.candidate.pair.changed)
        self.tried: dict[tuple[str, float], JudgedCandidate] = {}
        self.reruns_left = MOST_RERUNS - (not self.typed.flops)

    def run(self) -> JudgedCandidate:
        """Range is repaired at full scale. Drift is repaired at the first scale that has a verdict to give."""
        latest = self.first
        for scale in (1.0, *self.examiner.smaller_scales):
            latest = replace(latest, assessment=self.examiner.rerun(latest.candidate.pair, self.dtype, scale))
            latest = self._cure_underflow(self._follow_names(latest, scale), scale)
            if not latest.assessment.exceeds_range and scale <= self.first.assessment.scale:
                return self._cure_drift(latest, scale)
        return latest

    def attempt(
        self, cures: tuple[Cure, ...], scale: float, may_be_wholly_wide: bool = False
    ) -> JudgedCandidate | None:
        """None if it costs too much, or the reruns are spent."""
        if self.reruns_left <= 0 and not may_be_wholly_wide:
            return None
        widened = frozenset().union(*(cure.nodes for cure in cures))
        candidate = self.build(replace(self.first.candidate.constraints, widened=widened))
        if candidate.finding or not (may_be_wholly_wide or self._stays_low(candidate)):
            return None
        dtypes = [record.dtype for record in candidate.pair.converted.inputs.records.values()]
        key = candidate.model + repr(dtypes), scale
        if key not in self.tried:  # other overrides can come to the same files
            self.reruns_left -= 1
            self.tried[key] = JudgedCandidate(candidate, self.examiner.rerun(candidate.pair, self.dtype, scale))
        return replace(self.tried[key], cures=cures)

    def _adding(self, base: JudgedCandidate, cure: Cure, scale: float) -> JudgedCandidate | None:
        nodes = self.pins(cure.nodes).difference(*(earlier.nodes for earlier in base.cures))
        if not any(base.candidate.is_low(node) or node in base.candidate.pair.changed for node in nodes):
            return None
        return self.attempt((*base.cures, Cure(cure.reason, nodes)), scale)

    def _follow_names(self, latest: JudgedCandidate, scale: float) -> JudgedCandidate:
        while True:
            attempts = (self._adding(latest, cure, scale) for cure in named_cures(latest.assessment, self.regions))
            better = next((found for found in attempts if found and (latest.has_missed or not found.has_missed)), None)
            if better is None:
                return latest
            latest = better

    def _cure_underflow(self, base: JudgedCandidate, scale: float) -> JudgedCandidate:
        for cure in underflow_cures(base.assessment, self.typed) if _wants_a_cure(base) else ():
            if (found := self._adding(base, cure, scale)) and _is_better(found, base, _WORTH_FLOPS):
                return self._follow_names(found, scale)
        return base

    def _cure_drift(self, base: JudgedCandidate, scale: float) -> JudgedCandidate:
        if not _wants_a_cure(base):
            return base
        best = base
        for cures, worth in (
            (free_cures(base.assessment, self.regions), _WORTH_CASTS),
            (costly_cures(base.assessment, base.candidate, self.regions), _WORTH_FLOPS),
        ):
            for cure in cures if worth == _WORTH_CASTS or best.has_missed else ():
                found = self._adding(base, cure, scale)
                if found is None:
                    continue
                found = self._follow_names(found, scale)
                if self._holds(found):
                    return self._narrowed(found, len(base.cures), base.assessment, scale)
                if _is_better(found, best, worth):
                    best = found
                if worth == _WORTH_FLOPS and not best.has_missed:
                    break
        return best

    def _narrowed(self, best: JudgedCandidate, at: int, blamed: Assessment, scale: float) -> JudgedCandidate:
        """Delta debugging on the cure at `at`: drop a run of its nodes, the least blamed first, then smaller runs."""
        amounts = blame(blamed)
        # A step that changes no file needs no rerun, so there is room for more steps than reruns.
        steps_left = min(2 * self.reruns_left, _ELEMENTS_TO_NARROW // max(elements_of(self.typed), 1))
        size = len(best.cures[at].nodes)
        while size > 1:
            size = (size + 1) // 2
            nodes = sorted(best.cures[at].nodes, key=self.typed.index.__getitem__)
            runs = [nodes[start : start + size] for start in range(0, len(nodes), size)]
            for run in sorted(runs, key=lambda run: sum(amounts[node] for node in run))[:steps_left]:
                steps_left -= 1
                rest = replace(best.cures[at], nodes=best.cures[at].nodes.difference(run))
                found = self.attempt((*best.cures[:at], rest, *best.cures[at + 1 :]), scale) if rest.nodes else None
                if found and self._holds(found) and not self._is_dearer(found, best):
                    best = found
        return best

    def _holds(self, judged: JudgedCandidate) -> bool:
        """With every margin: the rerun names nothing more that could be widened."""
        named = (self.pins(cure.nodes) for cure in named_cures(judged.assessment, self.regions))
        is_left = any(
            self.regions.free.issuperset(nodes) and any(map(judged.candidate.is_low, nodes)) for nodes in named
        )
        return not (_wants_a_cure(judged) or is_left)

    def _is_dearer(self, one: JudgedCandidate, other: JudgedCandidate) -> bool:
        return one.candidate.low_flops <= other.candidate.low_flops and one.candidate.casts > other.candidate.casts

    def pins(self, nodes: Iterable[Node]) -> frozenset[Node]:
        """The overrides that widen `nodes`. A mask that they read gets its own constant back, to hide wide scores."""
        calls = (self.typed.calls[node] for node in upstream(self.regions.edges, nodes, self.masked))
        # A view follows its users, and pinning one could widen a weight for nothing.
        pinned = (call.node for call in calls if not call.is_view and call.node.op != "output")
        return frozenset(node for node in pinned if node in self.first.candidate.plan)

    def _stays_low(self, candidate: Candidate) -> bool:
        """A share that the rules had already put under the floor may stay there, but not fall."""
        first = self.first.candidate
        if not self.typed.flops and not candidate.typed.values_share(self.dtype):
            return False
        has_few_weights = self.regions.weights < FEW_WEIGHTS
        return candidate.low_flops >= min(_LEAST_LOW_SHARE, first.low_flops) and (
            has_few_weights or candidate.low_weights >= min(_LEAST_LOW_SHARE, first.low_weights)
        )


def _wants_a_cure(judged: JudgedCandidate) -> bool:
    return judged.has_missed or is_near_miss(judged.assessment)


def _is_better(found: JudgedCandidate, best: JudgedCandidate, worth: float) -> bool:
    """A verdict counts most, then having no more than inaccuracy wrong, then the error."""
    stages = [(item.has_missed, item.assessment.code not in (None, Code.INACCURATE)) for item in (found, best)]
    if stages[0] != stages[1]:
        return stages[0] < stages[1]
    return found.assessment.worst.error < worth * best.assessment.worst.error
