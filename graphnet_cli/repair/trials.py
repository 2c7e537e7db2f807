"""Try a cure: build the conversion that it gives, check that this is still low, and rerun it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from torch.fx import Node

from graphnet_cli.diagnostics import Code
from graphnet_cli.graph.flow import downstream, upstream
from graphnet_cli.precision.pins import PlanConstraints
from graphnet_cli.repair.candidate import Candidate
from graphnet_cli.repair.named import Cure, is_near_miss, named_cures
from graphnet_cli.repair.regions import FEW_WEIGHTS, LEAST_LOW_SHARE, Regions
from graphnet_cli.verify.rerun.assessment import Assessment
from graphnet_cli.verify.rerun.examiner import Examiner

_MOST_RERUNS = 12

Build = Callable[[PlanConstraints], Candidate]


@dataclass(frozen=True)
class JudgedCandidate:
    candidate: Candidate
    assessment: Assessment
    cures: tuple[Cure, ...] = ()

    @property
    def has_missed(self) -> bool:
        return self.assessment.code in (Code.CRASH, Code.GRAPH_CHANGED, Code.NON_FINITE, Code.INACCURATE)

    @property
    def wants_a_cure(self) -> bool:
        return self.has_missed or is_near_miss(self.assessment)


class Trials:
    def __init__(self, first: Candidate, examiner: Examiner, build: Build) -> None:
        self.first, self.examiner, self.build = first, examiner, build
        self.typed, self.dtype = examiner.original.typed, first.constraints.target
        self.regions = Regions(self.typed)
        self.masked = downstream(self.typed, first.pair.changed)
        self.tried: dict[tuple[str, float], JudgedCandidate] = {}
        self.reruns_left = _MOST_RERUNS - (not self.typed.flops)  # one is kept for `wholly_wide`

    def adding(self, base: JudgedCandidate, cure: Cure, scale: float) -> JudgedCandidate | None:
        """None also if `cure` would widen nothing more."""
        nodes = self._overrides(cure.nodes).difference(*(earlier.nodes for earlier in base.cures))
        if not any(base.candidate.is_low(node) or node in base.candidate.pair.changed for node in nodes):
            return None
        return self.attempt((*base.cures, Cure(cure.reason, nodes)), scale)

    def attempt(self, cures: tuple[Cure, ...], scale: float) -> JudgedCandidate | None:
        """None if it costs too much, or the reruns are spent."""
        if self.reruns_left <= 0:
            return None
        candidate = self._built(cures)
        if candidate.finding or not self._stays_low(candidate):
            return None
        dtypes = [record.dtype for record in candidate.pair.converted.inputs.records.values()]
        key = candidate.model + repr(dtypes), scale
        if key not in self.tried:  # other overrides can come to the same files
            self.reruns_left -= 1
            self.tried[key] = JudgedCandidate(candidate, self.examiner.rerun(candidate.pair, self.dtype, scale))
        return replace(self.tried[key], cures=cures)

    def wholly_wide(self) -> JudgedCandidate | None:
        cures = (Cure("nothing short of float32 throughout holds", self._overrides(self.first.plan)),)
        candidate = self._built(cures)
        if candidate.finding:
            return None
        return JudgedCandidate(candidate, self.examiner.examine(candidate.pair, self.dtype), cures)

    def holds(self, judged: JudgedCandidate) -> bool:
        """With every margin: the rerun names nothing more that could be widened for free."""
        named = (self._overrides(cure.nodes) for cure in named_cures(judged.assessment, self.regions))
        free = (nodes for nodes in named if self.regions.free.issuperset(nodes))
        return not judged.wants_a_cure and not any(judged.candidate.is_low(node) for nodes in free for node in nodes)

    def _built(self, cures: tuple[Cure, ...]) -> Candidate:
        return self.build(replace(self.first.constraints, widened=frozenset().union(*(cure.nodes for cure in cures))))

    def _overrides(self, nodes: Iterable[Node]) -> frozenset[Node]:
        """Those that widen `nodes`. A mask that they read gets its constant back, or wide scores could outgrow it."""
        calls = (self.typed.calls[node] for node in upstream(self.regions.edges, nodes, self.masked))
        # A view follows its users, and pinning one could widen a weight for nothing.
        pinned = (call.node for call in calls if not call.is_view and call.node.op != "output")
        return frozenset(node for node in pinned if node in self.first.plan)

    def _stays_low(self, candidate: Candidate) -> bool:
        """A share that the rules had already put under the floor may stay there, but not fall."""
        if not self.typed.flops and not candidate.typed.values_share(self.dtype):
            return False
        has_few_weights = self.regions.weights < FEW_WEIGHTS
        return candidate.low_flops >= min(LEAST_LOW_SHARE, self.first.low_flops) and (
            has_few_weights or candidate.low_weights >= min(LEAST_LOW_SHARE, self.first.low_weights)
        )
