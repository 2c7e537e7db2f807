"""Runs the conversions of one original in our interpreter, and remembers what it has measured."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import torch

from graphnet_cli.diagnostics import Code
from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.inputs.case import Case
from graphnet_cli.run.interpreter import Crash
from graphnet_cli.run.memory import check_fits
from graphnet_cli.run.readings import Readings
from graphnet_cli.verify.metric import Deviation, Metric
from graphnet_cli.verify.rerun.choices import is_choice, share_choices
from graphnet_cli.verify.rerun.fitness import Replays
from graphnet_cli.verify.rerun.measure import measure
from graphnet_cli.verify.rerun.own_errors import first_inaccurate
from graphnet_cli.verify.rerun.probes import Probes
from graphnet_cli.verify.rerun.record import Rerun
from graphnet_cli.verify.static.constants import doubtful
from graphnet_cli.verify.static.pairing import PairedGraph
from graphnet_cli.verify.verdict import Evidence


class Runner:
    def __init__(self, device: torch.device) -> None:
        self.device, self.replays = device, Replays(device)
        self.reruns: dict[tuple[Program, Case], Rerun] = {}
        self.with_causes: dict[tuple[Program, Case], Rerun] = {}
        self.probes: dict[Case, Probes] = {}

    def rerun(self, pairs: Mapping[PairedGraph, Metric], cases: Sequence[Case]) -> list[Rerun]:
        """Of each pair on each case. Several pairs share one run of the original."""
        original, readings = next(iter(pairs)).original, Readings(self.device)
        new = [case for case in cases if any((pair.converted, case) not in self.reruns for pair in pairs)]
        if new:
            check_fits([original.typed, *(pair.converted.typed for pair in pairs if pair.has_original)], self.device)
        for read in [measure(Arguments(original, case, self.device), pairs, readings) for case in new]:
            for rerun in read():
                probes = self.probes.setdefault(rerun.case, Probes(original, rerun.reference, self.device))
                changes = doubtful(rerun.pair.changed) if rerun.evidence.outputs else {}
                evidence = replace(rerun.evidence, constants_matter=bool(changes) and probes.notices(changes))
                # The reference is the same each time, and holds the outputs.
                self.reruns[rerun.pair.converted, rerun.case] = replace(
                    rerun, reference=probes.reference, evidence=evidence
                )
        return [self.reruns[pair.converted, case] for pair in pairs for case in cases]

    def explained(self, rerun: Rerun) -> Rerun:
        """With the evidence that tells near ties and chaos from a bad conversion. It takes several more runs."""
        key = rerun.pair.converted, rerun.case
        if key not in self.with_causes:
            try:
                for gather in (self._with_choices, self._with_chaos):
                    if rerun.code is Code.INACCURATE and not (rerun.has_only_a_ruined_part or rerun.ruined_choice):
                        rerun = gather(rerun)
            except Crash as crash:
                rerun = replace(rerun, crash=crash, evidence=Evidence(crashed=True))
            self.with_causes[key] = rerun
        return self.with_causes[key]

    def signal_lives(self, rerun: Rerun, outputs: Collection[int]) -> bool:
        """True if these outputs still depend on the input."""
        moved = None if rerun.reference.crash else self.probes[rerun.case].with_blank_inputs()
        return moved is not None and all((moved[at] or Deviation()).error > rerun.metric.tolerance for at in outputs)

    def _with_choices(self, rerun: Rerun) -> Rerun:
        if not any(map(is_choice, rerun.pair.original.typed.float_operations)):
            return rerun
        outputs, differing = share_choices(rerun, self.device)
        rerun = replace(rerun, differing_choices=differing)
        return _with_outputs(rerun, "given_choices", outputs) if outputs and not rerun.ruined_choice else rerun

    def _with_chaos(self, rerun: Rerun) -> Rerun:
        for moved in self.probes[rerun.case].with_rounded_weights(rerun.metric.dtype):
            rerun = _with_outputs(rerun, "by_weights", moved)
            hopeful = replace(rerun, evidence=replace(rerun.evidence, nodes_are_accurate=True))
            if hopeful.code is not Code.INACCURATE:
                break
        dtypes = {call.dtype for call in rerun.pair.converted.typed.float_calls if call.dtype}
        has_stray_dtype = any(dtype.itemsize < 4 and dtype != rerun.metric.dtype for dtype in dtypes)
        if hopeful.code is Code.INACCURATE and not has_stray_dtype:
            return rerun  # no node could change the verdict, and none is likely to explain it
        culprit = first_inaccurate(rerun.pair, rerun.case, self.device, rerun.metric.tolerance)
        return replace(rerun, inaccurate_node=culprit) if culprit else hopeful


def _with_outputs(rerun: Rerun, kind: str, deviations: Sequence[Deviation | None]) -> Rerun:
    pairs = zip(rerun.evidence.outputs, deviations, strict=True)
    outputs = tuple(replace(output, **{kind: item}) for output, item in pairs)  # type: ignore[arg-type]
    return replace(rerun, evidence=replace(rerun.evidence, outputs=outputs))
