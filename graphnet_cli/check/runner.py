"""Runs the conversions of one original in our interpreter, and remembers what it has measured."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace

import torch

from graphnet_cli.blame.choices import is_choice, share_choices
from graphnet_cli.blame.measure import measure
from graphnet_cli.blame.own_errors import first_inaccurate
from graphnet_cli.blame.probes import Probes
from graphnet_cli.blame.record import Rerun
from graphnet_cli.check.fitness import Replays
from graphnet_cli.diagnostics import Code
from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.inputs.case import Case
from graphnet_cli.run.arithmetic import Arithmetic
from graphnet_cli.run.interpreter import Crash
from graphnet_cli.run.memory import check_fits
from graphnet_cli.run.readings import Readings
from graphnet_cli.run.tf32 import has_tf32_calls
from graphnet_cli.verify.decide import Evidence
from graphnet_cli.verify.metric import Deviation, Metric
from graphnet_cli.verify.static.constants import doubtful
from graphnet_cli.verify.static.pairing import PairedGraph

_Key = tuple[Program, Case, bool]  # a conversion, its values, and whether it has run in TF32


class Runner:
    """`uses_tf32` is false where TF32 will be switched off around the conversion's float32 convolutions."""

    def __init__(self, device: torch.device, uses_tf32: bool = True) -> None:
        self.device, self.uses_tf32, self.replays = device, uses_tf32, Replays(device)
        self.reruns: dict[_Key, Rerun] = {}
        self.with_causes: dict[_Key, Rerun] = {}
        self.probes: dict[tuple[Case, bool], Probes] = {}

    def in_full_float32(self) -> "Runner":
        """It shares what this one has measured, so only a graph with float32 convolutions is run again."""
        other = copy(self)
        other.uses_tf32 = False
        return other

    def rounds_to_tf32(self, pair: PairedGraph) -> bool:
        return self.uses_tf32 and pair.has_original and has_tf32_calls(pair.converted.typed)

    def rerun(self, pairs: Mapping[PairedGraph, Metric], cases: Sequence[Case]) -> list[Rerun]:
        """Of each pair on each case. Several pairs share one run of the original."""
        new = [case for case in cases if any(self._key(pair, case) not in self.reruns for pair in pairs)]
        for rerun in self._measured(pairs, new, Arithmetic(self.uses_tf32)):
            self.reruns[self._key(rerun.pair, rerun.case)] = self._or_with_empty_rows(rerun)
        return [self.reruns[self._key(pair, case)] for pair in pairs for case in cases]

    def explained(self, rerun: Rerun) -> Rerun:
        """With the evidence that tells near ties and chaos from a bad conversion. It takes several more runs."""
        key = self._key(rerun.pair, rerun.case)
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
        moved = None if rerun.reference.crash else self._probes_of(rerun).with_blank_inputs()
        return moved is not None and all((moved[at] or Deviation()).error > rerun.metric.tolerance for at in outputs)

    def _key(self, pair: PairedGraph, case: Case) -> _Key:
        return pair.converted, case, self.rounds_to_tf32(pair)

    def _measured(
        self,
        pairs: Mapping[PairedGraph, Metric],
        cases: Sequence[Case],
        arithmetic: Arithmetic,
        may_sample: bool = True,
    ) -> Iterator[Rerun]:
        original, readings = next(iter(pairs)).original, Readings(self.device)
        if cases:
            check_fits([original.typed, *(pair.converted.typed for pair in pairs if pair.has_original)], self.device)
        arguments = (Arguments(original, case, self.device, arithmetic) for case in cases)
        for read in [measure(values, pairs, readings, may_sample) for values in arguments]:
            for rerun in read():
                if rerun.may_hide_its_cause:
                    yield from self._measured({rerun.pair: rerun.metric}, [rerun.case], arithmetic, may_sample=False)
                    continue
                probes, changes = self._probes_of(rerun), doubtful(rerun.pair.changed) if rerun.evidence.outputs else {}
                evidence = replace(rerun.evidence, constants_matter=bool(changes) and probes.notices(changes))
                # The reference is the same each time, and holds the outputs, so one copy of it is kept.
                yield replace(rerun, reference=probes.reference, evidence=evidence)

    def _or_with_empty_rows(self, rerun: Rerun) -> Rerun:
        """A pass on a CPU must also hold where attention gives zeros for a row that is masked throughout."""
        if rerun.code or not (rerun.reference.masked_rows and rerun.pair.has_original and self.device.type == "cpu"):
            return rerun
        (other,) = self._measured({rerun.pair: rerun.metric}, [rerun.case], Arithmetic(self.uses_tf32, True))
        return other if other.share > rerun.share or other.code in (Code.NON_FINITE, Code.INACCURATE) else rerun

    def _probes_of(self, rerun: Rerun) -> Probes:
        probes = Probes(rerun.pair.original, rerun.reference, self.device)
        return self.probes.setdefault((rerun.case, rerun.reference.empties_masked_rows), probes)

    def _arguments_of(self, rerun: Rerun) -> Arguments:
        arithmetic = Arithmetic(self.uses_tf32, rerun.reference.empties_masked_rows)
        return Arguments(rerun.pair.original, rerun.case, self.device, arithmetic)

    def _with_choices(self, rerun: Rerun) -> Rerun:
        if not any(map(is_choice, rerun.pair.original.typed.float_operations)):
            return rerun
        outputs, differing = share_choices(rerun, self._arguments_of(rerun))
        rerun = replace(rerun, differing_choices=differing)
        return _with_outputs(rerun, "given_choices", outputs) if outputs and not rerun.ruined_choice else rerun

    def _with_chaos(self, rerun: Rerun) -> Rerun:
        for moved in self._probes_of(rerun).with_rounded_weights(rerun.metric.dtype):
            rerun = _with_outputs(rerun, "by_weights", moved)
            hopeful = replace(rerun, evidence=replace(rerun.evidence, nodes_are_accurate=True))
            if hopeful.code is not Code.INACCURATE:
                break
        dtypes = {call.dtype for call in rerun.pair.converted.typed.float_calls if call.dtype}
        has_stray_dtype = any(dtype.itemsize < 4 and dtype != rerun.metric.dtype for dtype in dtypes)
        if hopeful.code is Code.INACCURATE and not has_stray_dtype:
            return rerun  # no node could change the verdict, and none is likely to explain it
        culprit = first_inaccurate(rerun.pair, self._arguments_of(rerun), rerun.metric.tolerance)
        return replace(rerun, inaccurate_node=culprit) if culprit else hopeful


def _with_outputs(rerun: Rerun, kind: str, deviations: Sequence[Deviation | None]) -> Rerun:
    pairs = zip(rerun.evidence.outputs, deviations, strict=True)
    outputs = tuple(replace(output, **{kind: item}) for output, item in pairs)  # type: ignore[arg-type]
    return replace(rerun, evidence=replace(rerun.evidence, outputs=outputs))
