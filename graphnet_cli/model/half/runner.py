"""Run a conversion as the module that its user will get.

The verdict rests on that module's own results. The recorded graph is rerun beside it for the figures of each node,
from which repair learns what to widen, and a finding which line to blame.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import torch

from graphnet_cli.blame.record import Rerun
from graphnet_cli.check.runner import Runner
from graphnet_cli.diagnostics import SampleError, first_line
from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.case import Case
from graphnet_cli.model.half.comparison import Comparison, worst_error
from graphnet_cli.model.half.layout import Layout
from graphnet_cli.model.half.reference import Reference
from graphnet_cli.run.faults import fault_of
from graphnet_cli.run.interpreter import Crash
from graphnet_cli.verify.decide import Evidence, OutputEvidence
from graphnet_cli.verify.metric import Deviation, Metric
from graphnet_cli.verify.static.pairing import PairedGraph


class ModuleRunner(Runner):
    def __init__(
        self, reference: Reference, layout_of: Callable[[Program], Layout], on_trial: Callable[[float], None]
    ) -> None:
        super().__init__(reference.device, uses_tf32=False)
        self.reference, self.layout_of, self.on_trial = reference, layout_of, on_trial
        self.comparisons: dict[Program, list[Comparison]] = {}
        self.judged: dict[Program, Rerun] = {}

    def rerun(self, pairs: Mapping[PairedGraph, Metric], cases: Sequence[Case]) -> list[Rerun]:
        reruns = super().rerun(pairs, cases)
        for rerun in reruns:
            if rerun.pair.converted not in self.judged:
                self.judged[rerun.pair.converted] = self._end_to_end(rerun)
        return [self.judged[rerun.pair.converted] for rerun in reruns]

    def explained(self, rerun: Rerun) -> Rerun:
        """Neither chaos nor near ties excuse a miss: these are the user's own weights, and their own results."""
        return rerun

    def module_of(self, converted: Program, kept: Callable[[str, torch.Tensor], torch.Tensor]) -> torch.nn.Module:
        layout = self.layout_of(converted)
        stored = partial(self.reference.case.half_of, dtype=layout.dtype)
        return layout.applied_to(self.reference.model, stored, kept)

    def _end_to_end(self, rerun: Rerun) -> Rerun:
        converted = rerun.pair.converted
        module = self.module_of(converted, self.reference.weight_for_a_run)
        try:
            actual = self.reference.run(module)
        except Exception as problem:
            if fault := fault_of(problem):
                raise SampleError(fault) from problem
            self.on_trial(math.inf)
            call = rerun.crash.call if rerun.crash else converted.typed.calls[converted.typed.graph.output_node()]
            evidence = Evidence(crashed=not rerun.overflow, overflowed=bool(rerun.overflow))
            return replace(rerun, evidence=evidence, crash=Crash(call, first_line(problem)))
        found = self.comparisons[converted] = self.reference.compare(actual)
        self.on_trial(error := worst_error(found))
        outputs = tuple(OutputEvidence(item.judged) for item in found)
        if self.reference.is_silent:
            outputs += (OutputEvidence(Deviation(), is_silent=True),)
        evidence = Evidence(outputs, overflowed=math.isinf(error) or bool(rerun.overflow))
        return replace(rerun, evidence=evidence, crash=None, ruined_choices={})
