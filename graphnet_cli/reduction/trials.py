"""Try a part: cut it out, judge it as the whole was judged, and see whether it fails in the same way."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

from graphnet_cli.diagnostics import Code, SampleError
from graphnet_cli.graph.cut import Read, is_call, read_by
from graphnet_cli.inputs.cases import cases_of
from graphnet_cli.options import Options
from graphnet_cli.reduction.parts import CannotCut, CutPart, Cutter
from graphnet_cli.reduction.privacy import RealValues
from graphnet_cli.reduction.sides import Sides
from graphnet_cli.reduction.subject import Judge, Subject
from graphnet_cli.reduction.symbols import PartSymbols
from graphnet_cli.reduction.tracing import Tracer
from graphnet_cli.results import Result

# These speak of an output, and blame whichever node added most to it. Any other code must blame the same node again.
OF_DRIFT = (Code.INACCURATE, Code.CHAOTIC)
_OF_AN_OUTPUT = (*OF_DRIFT, Code.NO_SIGNAL)


@dataclass(frozen=True)
class Reduced:
    """The smallest part so far that fails in the same way as the whole."""

    subject: Subject
    row: Result
    calls: int
    is_cut: bool = True  # false for the whole sample as it came
    is_measured: bool = True
    is_elsewhere: bool = False  # it lacks the call that the whole sample's row blames
    real: RealValues | None = None  # None for the whole sample


class PartTrials:
    """Judges parts of one subject. `on_trial` is given the best part so far, at first and after each trial."""

    def __init__(
        self,
        whole: Subject,
        row: Result,
        judge: Judge,
        options: Options,
        device: torch.device,
        paths: Sequence[str],
        on_trial: Callable[[Reduced], None],
    ) -> None:
        self.row, self.judge, self.on_trial = row, judge, on_trial
        self.sides = sides = Sides(whole, whole.blamed_by(row), options.dims)
        self.draws = [draw.varied(row.scale or 1.0) or draw for draw in cases_of(sides.leader, options.seed)]
        symbols = PartSymbols(sides.leader, options.dynamic)
        self.cutters = [
            Cutter(sides, Tracer(sides.leader, draw, device, options.check == "run"), paths, symbols)
            for draw in self.draws
        ]
        # Stored values make no difference to a fault that was found without any, unless they are the fault.
        self.may_need_values = row.evidence != "static" or (row.op == "argument" and self.draws[0].kind == "real")
        self.best = Reduced(whole, row, sum(map(is_call, (sides.follower or sides.leader).typed.calls.values())), False)
        on_trial(self.best)

    def fails(self, units: Sequence[int], with_values: bool, nearby: Sequence[int]) -> bool:
        """Try a part, and keep it as the best if it fails. `nearby` are the units where later cuts are likely."""
        cutter = self._cutter_of_the_failing_draw if with_values else self.cutters[0]
        found = self._attempt(cutter, units, with_values, nearby)
        self.best = found or self.best
        self.on_trial(self.best)
        return found is not None

    @cached_property
    def _cutter_of_the_failing_draw(self) -> Cutter:
        """The cutter of the draw that fails. A small graph is judged on several draws, and may fail on just one."""
        everything = range(len(self.sides.units))
        several = self.cutters if len(self.cutters) > 1 else []
        return next((cutter for cutter in several if self._attempt(cutter, everything, True, ())), self.cutters[0])

    def _attempt(
        self, cutter: Cutter, units: Sequence[int], with_values: bool, nearby: Sequence[int]
    ) -> Reduced | None:
        gc.collect(0)  # graphs are cyclic, and the collector is off while they are built
        try:
            nodes = {node for at in units for node in self.sides.units[at]}
            part = cutter.cut(nodes, with_values, [read for at in nearby for read in self._reads[at]])
            row = self.judge(part.subject).row
        except (CannotCut, SampleError):
            return None
        if not self._is_the_same(part, row):
            return None
        is_elsewhere = self.sides.anchor not in (None, *units)
        return Reduced(part.subject, row, part.calls, True, part.is_measured, is_elsewhere, part.real)

    def _is_the_same(self, part: CutPart, row: Result) -> bool:
        if row.code != self.row.code:
            return False
        if row.compiler and self.row.compiler:  # a part may have the same code for another reason
            causes = str(row.compiler.cause), str(self.row.compiler.cause)
            # A wrong value may turn into a NaN on its way, and the key says that after a colon.
            return (
                len({cause if row.code == Code.COMPILER_CRASH else cause.partition(": ")[0] for cause in causes}) == 1
            )
        if row.code in _OF_AN_OUTPUT or self.sides.difference or not self.sides.blamed:
            return True
        blamed = part.subject.blamed_by(row)
        return blamed is not None and part.origins[blamed] is self.sides.blamed

    @cached_property
    def _reads(self) -> list[list[Read]]:
        """For each unit, the values that it would read from outside if it stood alone."""
        typed = self.sides.leader.typed
        return [
            [read_by(typed, node, operand) for node in unit for operand in node.all_input_nodes if operand not in unit]
            for unit in self.sides.units
        ]
