"""Run the conversions of one original, and remember what was measured, so that a second check costs nothing."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace

import torch

from graphnet_cli.blame.excuses import with_excuses
from graphnet_cli.blame.measure import measure
from graphnet_cli.blame.probes import Probes
from graphnet_cli.blame.record import Rerun
from graphnet_cli.check.fitness import Replays
from graphnet_cli.diagnostics import Code
from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.inputs.case import Case
from graphnet_cli.run.arithmetic import Arithmetic
from graphnet_cli.run.memory import check_fits
from graphnet_cli.run.readings import Readings
from graphnet_cli.run.tf32 import has_tf32_calls
from graphnet_cli.verify.decide import Evidence
from graphnet_cli.verify.metric import Deviation, Metric
from graphnet_cli.verify.static.constants import doubtful
from graphnet_cli.verify.static.pairing import PairedGraph

_Key = tuple[Program, Case, bool]  # a conversion, its values, and whether it has run in TF32
# Given the rerun of a recorded graph, it calls the thing that the user will run, and returns the evidence on that.
CallSubject = Callable[[Rerun], Evidence]


class Runner:
    """`uses_tf32` is false where TF32 will be switched off around the conversion's float32 convolutions.

    With a `subject`, the verdict is on its plain calls. The graph's rerun then only explains, and steers repair.
    """

    def __init__(self, device: torch.device, uses_tf32: bool = True, subject: CallSubject | None = None) -> None:
        self.device, self.uses_tf32, self.subject, self.replays = device, uses_tf32, subject, Replays(device)
        self.reruns: dict[_Key, Rerun] = {}
        self.with_causes: dict[_Key, Rerun] = {}
        self.probes: dict[tuple[Case, bool], Probes] = {}

    def in_full_float32(self) -> "Runner":
        """Return a runner without TF32. It shares all measurements, so only float32 convolutions cause new runs."""
        other = copy(self)
        other.uses_tf32 = False
        return other

    def rounds_to_tf32(self, pair: PairedGraph) -> bool:
        return self.uses_tf32 and pair.has_original and has_tf32_calls(pair.converted.typed)

    def rerun(self, pairs: Mapping[PairedGraph, Metric], cases: Sequence[Case]) -> list[Rerun]:
        """Run each conversion beside its original on each case. Several conversions share one run of the original."""
        new = [case for case in cases if any(self._key(pair, case) not in self.reruns for pair in pairs)]
        for rerun in map(self._or_with_empty_rows, self._measured(pairs, new, Arithmetic(self.uses_tf32))):
            called = replace(rerun, of_subject=self.subject(rerun)) if self.subject else rerun
            self.reruns[self._key(rerun.pair, rerun.case)] = called
        return [self.reruns[self._key(pair, case)] for pair in pairs for case in cases]

    def explained(self, rerun: Rerun) -> Rerun:
        """Return the rerun with the excuses that hold for its misses. Finding those takes several more runs."""
        key = self._key(rerun.pair, rerun.case)
        if key not in self.with_causes:
            self.with_causes[key] = with_excuses(rerun, self._probes_of(rerun), self.uses_tf32)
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
        starts = (self._to_resume(pairs, case, arithmetic) if may_sample else None for case in cases)
        for read in [measure(values, pairs, readings, may_sample, next(starts)) for values in arguments]:
            for rerun in read():
                if rerun.may_hide_its_cause:
                    yield from self._measured({rerun.pair: rerun.metric}, [rerun.case], arithmetic, may_sample=False)
                    continue
                probes, changes = self._probes_of(rerun), doubtful(rerun.pair.changed) if rerun.of_graph.results else {}
                evidence = replace(rerun.of_graph, constants_matter=bool(changes) and probes.notices(changes))
                # The reference is the same each time, and holds the outputs, so one copy of it is kept.
                yield replace(rerun, reference=probes.reference, of_graph=evidence)

    def _to_resume(self, pairs: Mapping[PairedGraph, Metric], case: Case, arithmetic: Arithmetic) -> Rerun | None:
        """Find an earlier rerun on this case that differs from the new ones only after its last matmuls."""
        for (_, its_case, was_in_tf32), rerun in self.reruns.items():
            is_alike = its_case == case and rerun.reference.empties_masked_rows == arithmetic.empties_masked_rows
            is_alike &= all(self.rounds_to_tf32(pair) == was_in_tf32 for pair in pairs)
            if is_alike and rerun.checkpoint and all(map(rerun.checkpoint.suits, pairs)):
                return rerun
        return None

    def _or_with_empty_rows(self, rerun: Rerun) -> Rerun:
        """Rerun with zeros for attention rows that are masked throughout, as on CUDA, and return the worse rerun."""
        if rerun.code or not (rerun.reference.masked_rows and rerun.pair.has_original and self.device.type == "cpu"):
            return rerun
        (other,) = self._measured({rerun.pair: rerun.metric}, [rerun.case], Arithmetic(self.uses_tf32, True))
        return other if other.share > rerun.share or other.code in (Code.NON_FINITE, Code.INACCURATE) else rerun

    def _probes_of(self, rerun: Rerun) -> Probes:
        probes = Probes(rerun.pair.original, rerun.reference, self.device)
        return self.probes.setdefault((rerun.case, rerun.reference.empties_masked_rows), probes)
