"""`validate --compiler` for one sample: each step of the compiler's trial, as the row that holds so far."""

import math
from dataclasses import replace

import torch

from graphnet_cli.blame.timing import describe_device, has_arithmetic
from graphnet_cli.compilers.trial import CompilerTrial, NoYardstick
from graphnet_cli.diagnostics import Code, Finding, Location
from graphnet_cli.options import HALF_NAMES, Options
from graphnet_cli.pipeline.rows import row_of
from graphnet_cli.pipeline.validate import validate_sample
from graphnet_cli.results import Compilation, Result, Verdict
from graphnet_cli.sample.folder import MODEL
from graphnet_cli.sample.sample import Sample

_HELP: dict[str | None, str] = {
    Code.NOT_COMPARED: "judge the compiler on another device, or leave this sample out with --list",
    Code.NEAR_TIES: "`graphnet reduce --compiler` shows whether the choice is the cause",
}


class CompiledSample:
    def __init__(self, name: str, sample: Sample, against: Sample, options: Options, device: torch.device) -> None:
        self.compiler, self.device = str(options.compiler), device
        self.place = Location(sample.folder.path_of(MODEL))
        self.eager, self.check = validate_sample(name, sample, against, options, device)
        self.trial: CompilerTrial | None = None

    def prepare(self) -> Result:
        """Validate the sample and run it eagerly. A `passed` row here only means that it is ready to be compiled."""
        if self.eager.verdict is not Verdict.PASSED:
            return replace(self.eager, notes=(*self.eager.notes, "not compiled, since it does not pass in eager"))
        self.trial = CompilerTrial(self.check, self.compiler, self.device)
        try:
            self.trial.run_eagerly()
        except NoYardstick as problem:
            return self._row(Finding(Code.NOT_COMPARED, f"not compiled, since {problem}"))
        return replace(self._row(None), error=self.trial.eager_error)

    def compile(self) -> Result:
        assert self.trial
        self.trial.compile()
        return self._compiled_row()

    def confirm(self) -> Result:
        assert self.trial
        self.trial.confirm()
        return self._compiled_row()

    def time(self) -> Result:
        assert self.trial
        return self._compiled_row(self.trial.speedup())

    @property
    def caveat_on_times(self) -> str | None:
        dtype = self.eager.dtype
        if dtype not in HALF_NAMES or has_arithmetic(self.device, self.check.metric.dtype):
            return None
        return f"{describe_device(self.device)} has no {dtype} arithmetic, so the speedups say nothing of one that has"

    def _compiled_row(self, speedup: float | None = None) -> Result:
        trial = self.trial
        assert trial and trial.compiled
        row, seconds = self._row(trial.finding), trial.compiled.first_seconds
        if not trial.crash and (reason := trial.compiled.graph_break):
            note = f"Dynamo broke the graph into {trial.compiled.graphs} part(s), and left the rest to eager: {reason}"
            row = replace(row, notes=(*row.notes, note))
        error = trial.error if math.isfinite(trial.error) and not trial.crash else None
        figures = (figure and float(f"{figure:.4g}") for figure in (speedup, seconds))
        return replace(row, error=error, compiler=Compilation(self.compiler, trial.eager_error, *figures))

    def _row(self, finding: Finding | None) -> Result:
        """Without the profile, which would be taken for the compiled graph's."""
        found = self.check.doubted(finding and replace(finding, location=self.place))
        row = row_of(self.eager.sample, self.eager.dtype, found, self.device)
        notes = (*(finding.notes if finding else ()), *self.eager.notes)
        return replace(row, notes=notes, help=_HELP.get(row.code, row.help), profile=None)
