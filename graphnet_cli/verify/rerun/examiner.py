"""Gather the evidence on conversions of one original. The dearer kinds are measured only where they could matter."""

import math
from dataclasses import replace
from functools import cached_property

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Code
from graphnet_cli.graph.flow import sources
from graphnet_cli.inputs.draws import draws_of, smaller_scales
from graphnet_cli.inputs.typed_sample import TypedSample
from graphnet_cli.inputs.values import Values
from graphnet_cli.options import Options, dtype_name
from graphnet_cli.run.interpreter import Crash
from graphnet_cli.run.memory import check_fits
from graphnet_cli.verify.rerun.assessment import Assessment
from graphnet_cli.verify.rerun.choices import is_choice, share_choices
from graphnet_cli.verify.rerun.expected import Expected
from graphnet_cli.verify.rerun.measure import Comparison, Reference, measure
from graphnet_cli.verify.rerun.own_errors import first_inaccurate
from graphnet_cli.verify.rerun.probes import Probes
from graphnet_cli.verify.static.accumulation import overlong_ruins
from graphnet_cli.verify.static.constants import doubtful
from graphnet_cli.verify.static.pairing import PairedGraph
from graphnet_cli.verify.static.structure import returned, written_arguments
from graphnet_cli.verify.verdict import Deviation, Evidence, OutputEvidence

_MOST_SCALES = 4
_LARGER_SCALES = (2.0, 4.0)  # for a signal that fades below the range. They never give `passed`


class Examiner:
    def __init__(self, original: TypedSample, options: Options, device: torch.device) -> None:
        self.original, self.options, self.device = original, options, device
        self.smaller_scales = smaller_scales(original)
        self.references: dict[float, Reference] = {}
        self.measured: dict[tuple[PairedGraph, float], Assessment] = {}
        self.probes: dict[Reference, Probes] = {}

    def examine(self, pair: PairedGraph, dtype: torch.dtype) -> Assessment:
        """The final word on a conversion."""
        full = self._explained(self.rerun(pair, dtype))
        if full.exceeds_range or (full.code in (Code.NON_FINITE, Code.INACCURATE) and full.underflow):
            return self._at_a_scale_in_range(full)
        if full.code in (Code.ORIGINAL_NON_FINITE, Code.CHAOTIC):
            return self._at_a_calmer_scale(full)
        return full

    def rerun(self, pair: PairedGraph, dtype: torch.dtype, scale: float = 1.0) -> Assessment:
        """What one run beside the original shows, with no search for an excuse."""
        if (pair, scale) not in self.measured:
            self.rerun_together({dtype: pair}, scale)
        return self.measured[pair, scale]

    def rerun_together(self, pairs: dict[torch.dtype, PairedGraph], scale: float = 1.0) -> None:
        """Several conversions share one run of the original; `rerun` then recalls each."""
        check_fits([self.original.typed, *(pair.converted.typed for pair in pairs.values())], self.device)
        draws = draws_of(self.original, self.options.seed, scale)
        reference, comparisons = measure(self.original, list(pairs.values()), draws, self.device)
        reference = self.references.setdefault(scale, reference)  # the same each time, and it holds the outputs
        for (dtype, pair), comparison in zip(pairs.items(), comparisons, strict=True):
            assessment = self._assess(pair, dtype, reference, comparison)
            self.measured[pair, scale] = self._replayed(assessment) if self.options.strict else assessment

    def _assess(self, pair: PairedGraph, dtype: torch.dtype, reference: Reference, found: Comparison) -> Assessment:
        tolerance = self.options.tolerance_for(dtype_name(dtype))
        overflowed = bool(found.overflow) or any(item and math.isinf(item.error) for item in found.outputs)
        if reference.crash or found.crash:
            # A crash that follows an overflow, such as an index made of NaN, is the overflow's doing.
            crashed = bool(found.crash) and not overflowed
            evidence = Evidence((), crashed, bool(reference.crash) and not found.crash, overflowed=overflowed)
            return Assessment(pair, dtype, tolerance, reference, found, evidence)
        changes = doubtful(pair.changed)
        ruins = reference.whole_numbers.ruins(pair) + reference.addends.ruins(pair, reference.rms, tolerance)
        ruins += overlong_ruins(pair, tolerance)
        evidence = Evidence(
            tuple(OutputEvidence(item, self._is_silent(reference, at)) for at, item in enumerate(found.outputs)),
            constants_matter=bool(changes) and self._probes(reference).notices(changes),
            overflowed=overflowed,
            has_ruined_part=bool(ruins),
        )
        return Assessment(pair, dtype, tolerance, reference, found, evidence, ruins)

    def _replayed(self, assessment: Assessment) -> Assessment:
        """Under `--strict`, what passed must also stay finite on GraphNet's own values."""
        if assessment.code is None:
            values = Values.of_graphnet(self.options.seed, self.original.inputs.records)
            reference, (comparison,) = measure(self.original, [assessment.pair], [values], self.device)
            replay = self._assess(assessment.pair, assessment.dtype, reference, comparison)
            if replay.code in (Code.CRASH, Code.NON_FINITE):
                return replace(replay, is_replay=True)
        return assessment

    def _explained(self, assessment: Assessment) -> Assessment:
        """With the evidence that tells near ties and chaos from a bad conversion, if outputs are off."""
        try:
            for gather in (self._with_choices, self._with_chaos):
                if assessment.code is Code.INACCURATE and not assessment.ruins:
                    assessment = gather(assessment)
        except Crash as crash:
            comparison = replace(assessment.comparison, crash=crash)
            return replace(assessment, comparison=comparison, evidence=Evidence(crashed=True))
        return assessment

    def _with_choices(self, assessment: Assessment) -> Assessment:
        if not any(map(is_choice, self.original.typed.float_operations)):
            return assessment
        shared = share_choices(assessment.pair, assessment.reference, self.device, assessment.bounds)
        if shared.differing and shared.are_near_ties:
            assessment = _with_outputs(assessment, "given_choices", shared.outputs)
        return replace(assessment, differing_choices=shared.differing)

    def _with_chaos(self, assessment: Assessment) -> Assessment:
        reference = assessment.reference
        for moved in self._probes(reference).with_rounded_weights(assessment.dtype):
            assessment = _with_outputs(assessment, "by_weights", moved)
            hopeful = replace(assessment, evidence=replace(assessment.evidence, nodes_are_accurate=True))
            if hopeful.code is not Code.INACCURATE:
                break
        dtypes = {call.dtype for call in assessment.pair.converted.typed.float_calls if call.dtype}
        has_stray_dtype = any(dtype.itemsize < 4 and dtype != assessment.dtype for dtype in dtypes)
        if hopeful.code is Code.INACCURATE and not has_stray_dtype:
            return assessment  # no node could change the verdict, and none is likely to explain it
        culprit = first_inaccurate(assessment.pair, reference.draws[0], self.device, assessment.tolerance)
        return replace(assessment, inaccurate_node=culprit) if culprit else hopeful

    def _at_a_calmer_scale(self, full: Assessment) -> Assessment:
        """Smaller weights count only while the outputs that need them still depend on the input.

        A deep network can be chaotic at one scale and dead at half of it, so that gap is halved a few times.
        """
        troubled, best = [at for at, code in enumerate(full.output_codes) if code], full
        wild, dead, ahead = 1.0, None, list(self.smaller_scales)
        for _ in range(_MOST_SCALES):
            if dead is None and not ahead:
                break
            scale = ahead.pop(0) if dead is None else (wild + dead) / 2
            calmer = self.rerun(full.pair, full.dtype, scale)
            is_finite = all(output.deviation for output in calmer.evidence.outputs)
            if not is_finite or (best.code is Code.CHAOTIC and calmer.code is Code.INACCURATE):
                wild = scale
            elif calmer.reference.crash or not self._signal_lives(calmer, troubled):
                dead = scale
            else:
                best, wild = replace(self._explained(calmer), full_scale=full.code), scale
                if best.code is not Code.CHAOTIC:
                    break
        return best if best.code is None or full.code is not Code.CHAOTIC else full

    def _at_a_scale_in_range(self, full: Assessment) -> Assessment:
        scales = self.smaller_scales if full.exceeds_range else _LARGER_SCALES
        for scale in scales if self.smaller_scales and not full.is_replay else ():
            other = self.rerun(full.pair, full.dtype, scale)
            if not other.underflow or not other.code:
                other = self._explained(other)
            if other.code in (None, Code.CHAOTIC, Code.NEAR_TIES):
                return replace(full, evidence=replace(full.evidence, holds_in_range=True))
        return full

    def _signal_lives(self, assessment: Assessment, outputs: list[int]) -> bool:
        moved = self._probes(assessment.reference).with_blank_inputs
        return all((moved[at] or Deviation()).error > assessment.tolerance for at in outputs)

    def _is_silent(self, reference: Reference, at: int) -> bool:
        """A constant that happens to be zero is not silent: comparing it once says all that there is to say."""
        drawn = (results[at] for results in reference.results)
        is_zero = all(isinstance(result, Expected) and result.extent().is_all_zeros for result in drawn)
        return is_zero and (at >= len(self._result_nodes) or self._result_nodes[at] in self._from_draws)

    @cached_property
    def _result_nodes(self) -> list[Node | None]:
        typed = self.original.typed
        return [*returned(typed.calls[typed.graph.output_node()]), *written_arguments(typed)]

    @cached_property
    def _from_draws(self) -> set[Node]:
        """The values computed from a drawn float tensor, and the memory that such values are written to."""
        typed, found = self.original.typed, set[Node]()
        for node, read in sources(typed).items():
            is_drawn = node.op == "placeholder" and typed.calls[node].dtype and node not in typed.known
            if is_drawn or not found.isdisjoint(read):
                found |= {node, typed.root[typed.calls[node].writes or node]}
        return {node for node in typed.calls if typed.root[node] in found}

    def _probes(self, reference: Reference) -> Probes:
        return self.probes.setdefault(reference, Probes(self.original, reference, self.device))


def _with_outputs(assessment: Assessment, kind: str, deviations: list[Deviation | None]) -> Assessment:
    pairs = zip(assessment.evidence.outputs, deviations, strict=True)
    outputs = tuple(replace(output, **{kind: item}) for output, item in pairs)  # type: ignore[arg-type]
    return replace(assessment, evidence=replace(assessment.evidence, outputs=outputs))
