"""Widen what a rerun shows to need it, until the conversion holds or the budget is spent.

- Overflow and underflow are local. The rerun has measured every value's range, so one step widens all of them.
- Drift is spread out. Each step widens the nodes where the error grows most, and may spend more FLOPs than the last.
- An output that may cancel at other weights gets a wide residual stream, which cuts its error for no FLOPs.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Code
from graphnet_cli.options import dtype_name
from graphnet_cli.precision.masks import fill_thresholds
from graphnet_cli.precision.pins import PlanConstraints
from graphnet_cli.repair.candidate import Candidate
from graphnet_cli.repair.drift import FEW_WEIGHTS, Drift, residual_stream
from graphnet_cli.results import Repair, Verdict
from graphnet_cli.sample.model_printer import variable
from graphnet_cli.verify.cancellation import describe_luck
from graphnet_cli.verify.examiner import ROUNDING_FACTOR, Assessment, Examiner
from graphnet_cli.verify.growth import carried

MOST_RERUNS = 8
LEAST_LOW_SHARE = 0.5
# Other weights give other figures, so a result that only just holds is repaired too.
_RANGE_MARGIN = 4.0
_ERROR_MARGIN = 0.7
_DRIFT_BUDGETS = (0.02, 0.1, 0.2, 0.3, 0.4, 0.49, 0.49)  # shares of the FLOPs, and of the weights


@dataclass(frozen=True)
class JudgedCandidate:
    candidate: Candidate
    assessment: Assessment
    repairs: tuple[Repair, ...] = ()

    @property
    def dtype(self) -> str:
        return dtype_name(self.candidate.request.target)


def repair(
    first: JudgedCandidate, examiner: Examiner, build: Callable[[PlanConstraints], Candidate]
) -> JudgedCandidate:
    """The last attempt that passed; else the closest cheap one, if the graph proves chaotic; else the first."""
    attempts = [first, *islice(_attempts(first, examiner, build), MOST_RERUNS)]
    if passed := [attempt for attempt in attempts if attempt.assessment.verdict is Verdict.PASSED]:
        return passed[-1]
    if first.assessment.verdict is Verdict.UNVERIFIED:
        return first
    least_low = first.candidate.low_flops - _DRIFT_BUDGETS[0]
    cheap = [attempt for attempt in attempts if attempt.candidate.low_flops >= least_low]
    closest = reconsidered(min(cheap, key=_distance), examiner)
    if closest.assessment.verdict is Verdict.PASSED:
        return closest
    kept = f"half of the FLOPs and weights in {first.dtype}"
    note = f"repair found no cure that keeps {kept}, in {len(attempts) - 1} rerun(s)"
    return replace(first, assessment=replace(first.assessment, notes=(*first.assessment.notes, note)))


def reconsidered(attempt: JudgedCandidate, examiner: Examiner) -> JudgedCandidate:
    return replace(attempt, assessment=examiner.reconsider(attempt.candidate.side, attempt.dtype, attempt.assessment))


def _attempts(
    first: JudgedCandidate, examiner: Examiner, build: Callable[[PlanConstraints], Candidate]
) -> Iterator[JudgedCandidate]:
    """Each widens more than the one before, until nothing is left that is worth widening."""
    latest, budgets = first, iter(_DRIFT_BUDGETS)
    while True:
        for reason, nodes in _Remedies(latest, examiner).in_order(budgets):
            request = latest.candidate.request
            candidate = build(replace(request, widened=request.widened | nodes))
            if not candidate.finding and _stays_low(candidate, first.candidate):
                step = Repair(reason, tuple(variable(node) for node in examiner.original.typed.calls if node in nodes))
                break
        else:
            return
        (assessment,) = examiner.examine([(candidate.side, first.dtype)])
        latest = JudgedCandidate(candidate, assessment, (*latest.repairs, step))
        yield latest


def _distance(attempt: JudgedCandidate) -> float:
    return attempt.assessment.comparison.output_error if attempt.assessment.has_drifted else math.inf


def _stays_low(candidate: Candidate, first: Candidate) -> bool:
    """A share that the rules had already put under the floor may stay there, but not fall."""
    weights = sum(torch.Size(record.shape).numel() for record in candidate.side.subject.inputs.records.values())
    return candidate.low_flops >= min(LEAST_LOW_SHARE, first.low_flops) and (
        weights < FEW_WEIGHTS or candidate.low_weights >= min(LEAST_LOW_SHARE, first.low_weights)
    )


class _Remedies:
    def __init__(self, attempt: JudgedCandidate, examiner: Examiner) -> None:
        self.candidate, self.assessment, self.examiner = attempt.candidate, attempt.assessment, examiner
        self.typed, self.target = examiner.original.typed, attempt.candidate.request.target
        self.dtype = attempt.dtype

    def in_order(self, budgets: Iterator[float]) -> Iterator[tuple[str, frozenset[Node]]]:
        """Sets of nodes worth widening, with the reason; none if the attempt is good as it is."""
        for reason, nodes in self._suggestions(budgets):
            nodes -= self.candidate.request.widened
            if any(map(self.candidate.is_low, nodes)):
                yield reason, frozenset(node for node in nodes if node in self.candidate.plan and node.op != "output")

    def _suggestions(self, budgets: Iterator[float]) -> Iterator[tuple[str, set[Node]]]:
        assessment, limits = self.assessment, torch.finfo(self.target)
        code = assessment.finding.code if assessment.finding else None
        if assessment.verdict is Verdict.UNVERIFIED or code is Code.CRASH:
            return
        peaks = carried(self.typed, assessment.reference.peaks)
        highest = max(peaks.values())
        for limit in (limits.max / _RANGE_MARGIN, limits.max) if code else (limits.max / _RANGE_MARGIN,):
            large = self._with_users({node for node, peak in peaks.items() if peak > limit})
            yield f"values reach {highest:.3g}, and {self.dtype} ends at {limits.max:g}", self._with_masks(large)
        if code:
            rms = assessment.reference.rms
            faint = self._with_users({node for node in rms if 0 < rms[node] < limits.tiny})
            yield f"values fall below {limits.tiny:.3g}, where {self.dtype} loses digits", faint
        if assessment.comparison.unlucky_error > self.examiner.options.tolerance_for(self.dtype):
            yield describe_luck(assessment.comparison.unlucky_error), residual_stream(self.typed)
        if assessment.culprit and assessment.finding:
            yield (
                assessment.finding.message,
                self._with_masks(Drift(self.typed, self.candidate).with_sources(assessment.culprit)),
            )
        elif code or self._only_just_holds():
            reason = f"the error grows most here, to {assessment.comparison.output_error:.2g} at the outputs"
            drift = Drift(self.typed, self.candidate)
            for budget in budgets:
                yield reason, drift.choose(assessment.comparison.errors, budget)

    def _only_just_holds(self) -> bool:
        error, tolerance = self.assessment.comparison.output_error, self.examiner.options.tolerance_for(self.dtype)
        if not _ERROR_MARGIN * tolerance < error <= tolerance:
            return False
        return error > ROUNDING_FACTOR * self.examiner.sensitivity(self.candidate.side, self.dtype)

    def _with_users(self, values: set[Node]) -> set[Node]:
        """A value that leaves the range cannot be cast low for its users either."""
        found = set(values)
        for node, call in self.typed.calls.items():
            if not values.isdisjoint(call.floats):
                found.add(node)
                if call.is_view or call.is_cast:
                    values.add(node)
        return found

    def _with_masks(self, nodes: set[Node]) -> set[Node]:
        """A mask of half the dtype's range cannot hide scores beyond it."""
        masked = fill_thresholds(self.typed) if nodes else {}
        pending = [node for node in nodes if node in masked]
        while pending:
            node = pending.pop()
            for source in (*self.typed.calls[node].floats, *self.typed.writers.get(self.typed.root[node], ())):
                if source in masked and source not in nodes:
                    nodes.add(source)
                    pending.append(source)
        return nodes
