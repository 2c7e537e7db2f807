"""Widen what a rerun shows to need it, until the conversion holds or the budget is spent.

- Overflow and underflow are local. The rerun has measured every value's range, so one step widens all of them.
- Drift is spread out. Each step widens the nodes where the error grows most, and may spend more FLOPs than the last.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Code
from graphnet_cli.options import dtype_name
from graphnet_cli.passes.infer import Typed
from graphnet_cli.passes.masks import fill_thresholds
from graphnet_cli.passes.pins import Request
from graphnet_cli.results import Repair, Verdict
from graphnet_cli.runtime.candidate import Candidate
from graphnet_cli.runtime.examiner import ROUNDING_FACTOR, Assessment, Examiner
from graphnet_cli.runtime.growth import carried, error_growth
from graphnet_cli.sample.model_printer import variable

MOST_RERUNS = 8
LEAST_LOW_SHARE = 0.5
_FEW_WEIGHTS = 1e6  # in a smaller sample, how they are stored hardly matters
_NEGLIGIBLE_SHARE = 1e-4
# Other weights give other figures, so a result that only just holds is repaired too.
_RANGE_MARGIN = 4.0
_ERROR_MARGIN = 0.7
_DRIFT_BUDGETS = (0.02, 0.1, 0.2, 0.3, 0.4, 0.49, 0.49)  # shares of the FLOPs, and of the weights
_GROWTH_PER_BUDGET = 4  # a step stops early once it covers this many times its budget of the growth


@dataclass(frozen=True)
class Attempt:
    candidate: Candidate
    assessment: Assessment
    repairs: tuple[Repair, ...] = ()


def repair(first: Attempt, examiner: Examiner, build: Callable[[Request], Candidate]) -> Attempt:
    """The last attempt that passed; if none did, the first, with a note."""
    dtype = dtype_name(first.candidate.request.target)
    budgets = iter(_DRIFT_BUDGETS)
    latest, best, reruns = first, first, 0
    while reruns < MOST_RERUNS:
        for reason, nodes in _Remedies(latest, examiner).in_order(budgets):
            request = latest.candidate.request
            candidate = build(replace(request, widened=request.widened | nodes))
            if not candidate.finding and _stays_low(candidate, first.candidate):
                step = Repair(reason, tuple(variable(node) for node in examiner.original.typed.calls if node in nodes))
                break
        else:
            break
        (assessment,) = examiner.examine([(candidate.side, dtype)])
        latest, reruns = Attempt(candidate, assessment, (*latest.repairs, step)), reruns + 1
        if assessment.verdict is Verdict.PASSED:
            best = latest
    if best.assessment.verdict is not Verdict.FAILED:
        return best
    note = f"repair found no cure that keeps half of the FLOPs and weights in {dtype}, in {reruns} rerun(s)"
    return replace(first, assessment=replace(first.assessment, notes=(*first.assessment.notes, note)))


def _stays_low(candidate: Candidate, first: Candidate) -> bool:
    """A share that the rules had already put under the floor may stay there, but not fall."""
    weights = sum(torch.Size(record.shape).numel() for record in candidate.side.subject.inputs.records.values())
    return candidate.low_flops >= min(LEAST_LOW_SHARE, first.low_flops) and (
        weights < _FEW_WEIGHTS or candidate.low_weights >= min(LEAST_LOW_SHARE, first.low_weights)
    )


class _Remedies:
    def __init__(self, attempt: Attempt, examiner: Examiner) -> None:
        self.candidate, self.assessment, self.examiner = attempt.candidate, attempt.assessment, examiner
        self.typed, self.target = examiner.original.typed, attempt.candidate.request.target
        self.dtype = dtype_name(self.target)

    def in_order(self, budgets: Iterator[float]) -> Iterator[tuple[str, frozenset[Node]]]:
        """Sets of nodes worth widening, with the reason; none if the attempt is good as it is."""
        for reason, nodes in self._suggestions(budgets):
            nodes -= self.candidate.request.widened
            if any(self._is_low(node) for node in nodes):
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
        if assessment.culprit and assessment.finding:
            yield assessment.finding.message, self._with_masks(self._with_sources(assessment.culprit))
        elif code or self._only_just_holds():
            reason = f"the error grows most here, to {assessment.comparison.output_error:.2g} at the outputs"
            for budget in budgets:
                yield reason, self._drifting(budget)

    def _is_low(self, node: Node) -> bool:
        return node in self.candidate.plan and self.candidate.plan[node].dtype == self.target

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

    @cached_property
    def _activations(self) -> set[Node]:
        """The values that have passed through a matmul, as against weights and what is made of them."""
        found: set[Node] = set()
        for node, call in self.typed.calls.items():
            if call.flops or not found.isdisjoint(call.floats):
                found.add(node)
        return found

    def _with_sources(self, node: Node) -> set[Node]:
        """A node magnifies its operands' errors, so it is widened with them: the nearest matmul and its weights."""
        found, frontier = {node}, [node]
        for _ in range(8):
            frontier = [
                operand
                for member in frontier
                for operand in self.typed.calls[member].floats
                if operand not in found and operand.op != "placeholder"
                if member is node or not self.typed.calls[member].flops or operand not in self._activations
            ]
            found.update(frontier)
        return found

    def _drifting(self, budget: float) -> set[Node]:
        errors = self.assessment.comparison.errors
        growth, costs = error_growth(self.typed, errors), _costs(self.typed)
        # Between the amount and the ratio: an early error is small, but everything after it magnifies it.
        ranks = {node: amount / math.sqrt(errors[node]) for node, amount in growth.items()}
        growth_left = _GROWTH_PER_BUDGET * budget * sum(ranks.values())
        flops_left = budget - (1 - self.candidate.low_flops)
        weights_left = budget - math.fsum(cost[1] for node, cost in costs.items() if not self._is_low(node))
        chosen: set[Node] = set()
        for node in sorted(ranks, key=ranks.__getitem__, reverse=True):
            if growth_left <= 0:
                break
            members = self._with_sources(node) - chosen
            group = {member for member in members if self._is_low(member) and not self.typed.calls[member].is_view}
            flops, weights = (math.fsum(costs.get(member, (0, 0))[kind] for member in group) for kind in (0, 1))
            if flops <= flops_left and weights <= weights_left:
                flops_left, weights_left = flops_left - flops, weights_left - weights
            else:
                group -= costs.keys()
            chosen |= group
            growth_left -= math.fsum(ranks.get(member, 0) for member in group)
        return chosen


def _costs(typed: Typed) -> dict[Node, tuple[float, float]]:
    """The shares of the FLOPs and of the weights that widening a node takes, for the nodes where they count."""
    sizes = {node: call.result.numel for node, call in typed.calls.items() if node.op == "placeholder" and call.dtype}
    all_flops, all_weights = sum(call.flops for call in typed.calls.values()), max(sum(sizes.values()), _FEW_WEIGHTS)
    weights = {
        node: sum(sizes.get(typed.root[operand], 0) for operand in call.floats) / all_weights
        for node, call in typed.calls.items()
        if not call.is_view
    }
    return {
        node: (typed.calls[node].flops / max(all_flops, 1), share)
        for node, share in weights.items()
        if typed.calls[node].flops or share > _NEGLIGIBLE_SHARE
    }
