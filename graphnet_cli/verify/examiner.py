"""From reruns to a verdict: tell a bad original from a bad conversion, and find the line."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Code, Finding
from graphnet_cli.graph.findings import finding_at, line_of
from graphnet_cli.ops.calls import HALF_DTYPES
from graphnet_cli.options import Options, dtype_name
from graphnet_cli.results import Verdict
from graphnet_cli.run.interpreter import Crash
from graphnet_cli.run.memory import check_fits
from graphnet_cli.run.typed_sample import TypedSample, spell_dims
from graphnet_cli.run.values import Values, find_variances
from graphnet_cli.verify.cancellation import describe_luck
from graphnet_cli.verify.growth import error_growth
from graphnet_cli.verify.lockstep import Comparison, PairedGraph, Reference, run_beside
from graphnet_cli.verify.own_errors import own_errors
from graphnet_cli.verify.sensitivity import rounding_error, worst_rounding_error

# Random weights make some networks explode. The recorded std is tried first, since it keeps the signal alive.
SCALES = (1.0, 0.5, 0.2)
_ORDINARY_OUTPUT = 1e4
# Rounding activations too multiplies the error of rounding the weights by up to this, in a sound conversion.
ROUNDING_FACTOR = 3.0
_LOST = 0.5  # an error at which a value has little left in common with the original's


@dataclass(frozen=True)
class Assessment:
    verdict: Verdict
    reference: Reference
    comparison: Comparison
    finding: Finding | None = None
    culprit: Node | None = None
    notes: tuple[str, ...] = ()

    @property
    def has_drifted(self) -> bool:
        """True if the outputs are too far off, and no one node is to blame."""
        return self.finding is not None and self.finding.code is Code.INACCURATE and self.culprit is None

    @property
    def error(self) -> float | None:
        ran = not self.comparison.crash and self.verdict is not Verdict.UNVERIFIED
        return self.comparison.output_error if ran and math.isfinite(self.comparison.output_error) else None


class Examiner:
    """Reruns conversions of one original, on values that it chooses at the first rerun."""

    def __init__(self, original: TypedSample, options: Options, device: torch.device) -> None:
        self.original, self.options, self.device = original, options, device
        self.values: Values | None = None
        self.sensitivities: dict[str, float] = {}

    def examine(self, sides: Sequence[tuple[PairedGraph, str]]) -> list[Assessment]:
        """Each side comes with its dtype's name. All share one run of the original."""
        runs = [side for side, _ in sides]
        check_fits([self.original.typed, *(side.subject.typed for side in runs)], self.device)
        reference, comparisons = self._run(runs)
        if finding := self._fault_of_original(reference):
            return [self._without_reference(finding, reference, comparison) for comparison in comparisons]
        assessments = [
            self._assess(side, dtype, reference, comparison)
            for (side, dtype), comparison in zip(sides, comparisons, strict=True)
        ]
        return self._replayed(runs, assessments)

    def reconsider(self, side: PairedGraph, dtype: str, assessment: Assessment) -> Assessment:
        """Before drift stands as a failure, look harder at whether the original is chaotic."""
        if not assessment.has_drifted:
            return assessment
        assert self.values is not None
        worst = worst_rounding_error(self.original, side.subject, self.values, self.device)
        self.sensitivities[dtype] = max(worst, self.sensitivity(side, dtype))
        return self._replayed([side], [self._assess(side, dtype, assessment.reference, assessment.comparison)])[0]

    def sensitivity(self, side: PairedGraph, dtype: str) -> float:
        if dtype not in self.sensitivities:
            assert self.values is not None
            self.sensitivities[dtype] = rounding_error(self.original, side.subject, self.values, self.device)
        return self.sensitivities[dtype]

    def _replayed(self, sides: Sequence[PairedGraph], assessments: list[Assessment]) -> list[Assessment]:
        """Under `--strict`, what passed must also stay finite on GraphNet's own values."""
        if self.options.strict and any(assessment.verdict is Verdict.PASSED for assessment in assessments):
            reference, comparisons = run_beside(
                self.original, sides, Values.of_graphnet(self.options.seed), self.device
            )
            for at, comparison in enumerate(comparisons):
                if assessments[at].verdict is Verdict.PASSED and not self._fault_of_original(reference):
                    breakdown = self._breakdown(sides[at], reference, comparison, " on GraphNet's replay values")
                    assessments[at] = breakdown or assessments[at]
        return assessments

    def _run(self, sides: Sequence[PairedGraph]) -> tuple[Reference, list[Comparison]]:
        if self.values is not None:
            return run_beside(self.original, sides, self.values, self.device)
        variances = find_variances(self.original.typed)
        for scale in SCALES:
            self.values = Values(self.options.seed, scale, variances=variances)
            reference, comparisons = run_beside(self.original, sides, self.values, self.device)
            if not reference.outputs_are_nan and reference.output_peak <= _ORDINARY_OUTPUT:
                break
        return reference, comparisons

    def _fault_of_original(self, reference: Reference) -> Finding | None:
        calls, output = self.original.typed.calls, self.original.typed.graph.output_node()
        if crash := reference.crash:
            if self.original.dims:
                message = f"the original cannot run at {spell_dims(self.original.dims)}: {crash}"
                return finding_at(crash.call, Code.SIZE_FIXED, message)
            return finding_at(crash.call, Code.ORIGINAL_CRASHES, f"the original raises: {crash}")
        if reference.outputs_are_nan:
            call = calls[reference.first_non_finite or output]
            return finding_at(call, Code.ORIGINAL_NON_FINITE, "the original gives NaN, at every scale of weights")
        if reference.peaks and not any(reference.peaks.values()):
            return finding_at(calls[output], Code.NO_SIGNAL, "every value of the original is zero")
        return None

    def _without_reference(self, finding: Finding, reference: Reference, comparison: Comparison) -> Assessment:
        if comparison.crash and finding.code is not Code.ORIGINAL_NON_FINITE:
            return _crashed(comparison.crash, reference, comparison)  # at a line that the original got past
        return Assessment(Verdict.UNVERIFIED, reference, comparison, finding)

    def _breakdown(
        self, side: PairedGraph, reference: Reference, comparison: Comparison, when: str = ""
    ) -> Assessment | None:
        """The failure of a side that crashed or left its dtype's range."""
        node = next((node for node, error in comparison.errors.items() if math.isinf(error)), None)
        if node is None and comparison.crash:
            return _crashed(comparison.crash, reference, comparison)
        if node is None and math.isfinite(comparison.output_error):
            return None
        node = node or self.original.typed.graph.output_node()
        call = side.subject.typed.calls[side.partners[node]]
        notes = []
        if call.dtype in HALF_DTYPES:
            largest = torch.finfo(call.dtype).max
            for value in (node, *(self.original.typed.root[operand] for operand in node.all_input_nodes)):
                if (peak := reference.peaks.get(value, 0)) > largest:
                    notes.append(f"{value.name} reaches {peak:.3g}, and {dtype_name(call.dtype)} ends at {largest:g}")
        message = f"{call.name} gives inf or NaN{when}, where the original is finite"
        finding = finding_at(call, Code.NON_FINITE, message, *dict.fromkeys(notes))
        return Assessment(Verdict.FAILED, reference, comparison, finding, node)

    def _assess(self, side: PairedGraph, dtype: str, reference: Reference, comparison: Comparison) -> Assessment:
        if breakdown := self._breakdown(side, reference, comparison):
            return breakdown
        assert self.values is not None
        error, tolerance = comparison.output_error, self.options.tolerance_for(dtype)
        notes = []
        if self.values.scale != 1:
            notes.append(f"weights drawn at {self.values.scale} of their std: the original explodes at more")
        if comparison.unlucky_error > tolerance:
            notes.append(describe_luck(comparison.unlucky_error))
        passed = Assessment(Verdict.PASSED, reference, comparison, notes=tuple(notes))
        if error > tolerance:
            unavoidable = self.sensitivity(side, dtype)
            is_mostly_rounding = unavoidable > tolerance / 2 and error <= ROUNDING_FACTOR * unavoidable
            if unavoidable <= tolerance and not is_mostly_rounding:
                return self._drifted(side, passed, tolerance, unavoidable)
            why = f"rounding its weights alone moves the outputs by {unavoidable:.2g}"
        elif reference.output_is_faint:
            why = "an output of the original dies out"
        elif max(comparison.errors.values(), default=0) > _LOST:
            why = "the outputs hide a large error on the way"
        else:
            return passed
        return self._by_own_errors(side, passed, tolerance, why)

    def _by_own_errors(self, side: PairedGraph, passed: Assessment, tolerance: float, why: str) -> Assessment:
        assert self.values is not None
        try:
            errors = own_errors(self.original, side, self.values, self.device, tolerance)
        except Crash as crash:
            return _crashed(crash, passed.reference, passed.comparison)
        note = f"judged by each node's own error (at most {max(errors.values(), default=0):.2g}), since {why}"
        assessment = replace(passed, notes=(*passed.notes, note))
        if node := next((node for node, error in errors.items() if error > tolerance), None):
            call = side.subject.typed.calls[side.partners[node]]
            message = (
                f"{call.name} errs by {errors[node]:.2g} on the original's operands; the tolerance is {tolerance:g}"
            )
            return replace(
                assessment, verdict=Verdict.FAILED, finding=finding_at(call, Code.INACCURATE, message), culprit=node
            )
        return assessment

    def _drifted(self, side: PairedGraph, passed: Assessment, tolerance: float, unavoidable: float) -> Assessment:
        errors = passed.comparison.errors
        growth = error_growth(self.original.typed, errors)
        worst = sorted(growth, key=growth.__getitem__, reverse=True)[:3] or [self.original.typed.graph.output_node()]
        twins = [side.subject.typed.calls[side.partners[node]] for node in worst]
        notes = [
            f"it grows from {errors[node] - growth[node]:.2g} to {errors[node]:.2g} "
            f"at {line_of(twin.node)} ({twin.name})"
            for node, twin in zip(worst, twins, strict=True)
            if node in growth
        ]
        notes.append(f"rounding the weights alone gives {unavoidable:.2g}")
        message = f"an output's relative error is {passed.comparison.output_error:.2g}; the tolerance is {tolerance:g}"
        return replace(passed, verdict=Verdict.FAILED, finding=finding_at(twins[0], Code.INACCURATE, message, *notes))


def _crashed(crash: Crash, reference: Reference, comparison: Comparison) -> Assessment:
    return Assessment(Verdict.FAILED, reference, comparison, finding_at(crash.call, Code.CRASH, str(crash)))
