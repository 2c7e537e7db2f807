"""`validate --compiler` for one sample. Each step gives the row that holds so far."""

import math
from contextlib import suppress
from dataclasses import replace

import torch

from graphnet_cli.compilers.calls import SIZES, ServedCall, Trait, other_sizes, series_of
from graphnet_cli.compilers.causes import CompilerCrash
from graphnet_cli.compilers.eager import EagerModel, NoYardstick
from graphnet_cli.compilers.sandbox import Sandbox
from graphnet_cli.compilers.server import Values
from graphnet_cli.compilers.trial import CompilerTrial, Fault
from graphnet_cli.diagnostics import Code, Finding, Location, SampleError, UsageError
from graphnet_cli.graph.cut import is_call
from graphnet_cli.inputs.benchmark import Benchmark
from graphnet_cli.inputs.typed_sample import prepare_as_recorded
from graphnet_cli.ops.calls import HALF_DTYPES
from graphnet_cli.options import Options
from graphnet_cli.pipeline.rows import row_of
from graphnet_cli.pipeline.validate import validate_sample
from graphnet_cli.results import Compilation, Result, Verdict
from graphnet_cli.run.devices import describe_device, has_arithmetic
from graphnet_cli.sample.folder import MODEL
from graphnet_cli.sample.sample import ParsedSample
from graphnet_cli.thresholds import OVER_EAGER

_HELP: dict[str | None, str] = {
    Code.NOT_COMPARED: "judge the compiler on another device, or leave this sample out with --list",
    Code.NEAR_TIES: "`graphnet reduce --compiler` shows whether the choice is the cause",
}
_SMALLEST_MODEL = (
    "import torch\nclass GraphModule(torch.nn.Module):\n    def forward(self, x):\n        return (x + x,)\n"
)


class CompiledSample:
    """With `only`, the plain calls are followed by those with this trait alone, which is all that `reduce` needs."""

    def __init__(
        self,
        name: str,
        sample: ParsedSample,
        against: ParsedSample,
        options: Options,
        sandbox: Sandbox,
        only: Trait | None = None,
    ) -> None:
        self.options, self.sandbox, self.only, self.device = options, sandbox, only, torch.device(sandbox.device)
        self.sample, self.against, self.notes = sample, against, list[str]()
        self.validated, self.check = validate_sample(name, sample, against, options, self.device)
        self.fails_in_float32: bool | None = None

    def prepare(self) -> Result:
        """Run the sample eagerly. A `passed` row here only means that it is ready to be compiled."""
        if self.validated.verdict is not Verdict.PASSED:
            return replace(
                self.validated, notes=(*self.validated.notes, "not compiled, since it does not pass in eager")
            )
        pair, dtype = self.check.pair, self.check.metric.dtype
        # In float32, eager is the reference itself, so a compiler is allowed what TF32 rounds away.
        one_rounding = torch.finfo(dtype if dtype in HALF_DTYPES else torch.float16).eps / 2
        self.series = self._series()
        try:
            eager = EagerModel(pair.original, pair.converted, self.series[0][0], self.check.metric, self.device)
            self.trial = CompilerTrial(eager, self._with(self.only), one_rounding, self.sandbox, self.options.dynamic)
        except NoYardstick as problem:
            return self._row(Finding(Code.NOT_COMPARED, f"not compiled, since {problem}"))
        return self._compiled_row()

    def compile(self) -> Result:
        self.trial.take(self.trial.compile)
        if (fault := self.trial.fault) and fault.crash and fault.crash.lacks_package:
            self._require_installed()
        return self._compiled_row()

    def time(self) -> Result:
        if not self.trial.is_cut_short:
            self.trial.take(self.trial.time)
        return self._compiled_row()

    def finish(self, tries_float32: bool = True) -> Result:
        self.trial.finish()
        if (fault := self.trial.fault) and self.trial.has_failed and tries_float32:
            with suppress(NoYardstick, SampleError):
                self.fails_in_float32 = self.check.metric.dtype not in HALF_DTYPES or self._fails_in_float32(fault)
        if fault and fault.code is Code.COMPILER_CRASH:
            self.sandbox.stop()  # an exception may leave a graph's vmap or autocast open, and a compiler in any state
        return self._compiled_row()

    @property
    def caveat_on_times(self) -> str | None:
        dtype = self.check.metric.dtype
        if dtype not in HALF_DTYPES or has_arithmetic(self.device, dtype) or not self.trial.seconds:
            return None
        lacks = f"{describe_device(self.device)} has no {self.validated.dtype} arithmetic"
        return f"{lacks}, so the speedups say nothing of one that has"

    def _series(self) -> list[list[ServedCall]]:
        cases = {
            rerun.case.dims: rerun.case
            for rerun in reversed(self.check.reruns)
            if not isinstance(rerun.case, Benchmark)
        }
        first, others = cases.pop(()), []
        if self.options.dynamic:
            others = other_sizes(prepare_as_recorded(self.against), first, self.sample.values)[: SIZES - 1 - len(cases)]
            if not self.against.constraints.examples:
                self.notes.append("it has no symbols, so --dynamic called it at one size only")
            elif (sizes := 1 + len(cases) + len(others)) < SIZES:
                self.notes.append(f"its graph fixes its symbols, so --dynamic called it at only {sizes} size(s)")
        return series_of(
            self.check.pair.converted, first, list(cases.values()), others, self.against.constraints.shapes
        )

    def _with(self, trait: Trait | None) -> list[list[ServedCall]]:
        wanted = (Trait.PLAIN, Trait.RESIZED if trait is Trait.TIMED else trait)
        return [calls for calls in self.series if not trait or calls[0].trait in wanted]

    def _fails_in_float32(self, fault: Fault) -> bool:
        """Make the same calls of the original in float32, which may err as much as the half graph might."""
        wide, tolerance = (
            self.trial.eager.reference,
            max(self.trial.metric.tolerance, OVER_EAGER * self.trial.eager_error),
        )
        eager = EagerModel(wide, wide, self.series[0][0], self.check.metric, self.device)
        trial = CompilerTrial(eager, self._with(fault.call.trait), tolerance, self.sandbox, self.options.dynamic)
        trial.take(trial.compile)
        if fault.call.trait is Trait.TIMED and not (trial.has_failed or trial.is_cut_short):
            trial.take(trial.time)
        trial.finish()
        if not trial.fault or not trial.has_failed:
            return False
        if not (is_alike := trial.fault.is_like(fault)):
            self.notes.append(f"the float32 original fails in another way: {trial.fault.message}")
        return is_alike

    def _require_installed(self) -> None:
        """Raise `UsageError` if the backend lacks a package even for `x + x`. Some import it at the first call."""
        try:
            self.sandbox.call("build", _SMALLEST_MODEL, Values({}), (), False)
            self.sandbox.call("call", Values({"x": torch.ones(4, 4)}))
        except CompilerCrash as crash:
            if crash.lacks_package:
                raise UsageError(f"--compiler {self.sandbox.compiler} cannot be imported: {crash.message}") from crash

    def _compiled_row(self) -> Result:
        trial, fault = self.trial, self.trial.fault
        row = self._row(Finding(fault.code, fault.message) if fault else None)
        eager_seconds, seconds = trial.seconds if trial.seconds and row.code != Code.NOT_COMPILED else (None, None)
        compiler = Compilation(
            self.sandbox.compiler,
            trial.eager_error,
            speedup=_short(eager_seconds and seconds and eager_seconds / seconds),
            compile_seconds=_short(trial.compile_seconds),
            version=self.sandbox.version,
            seconds=_short(seconds),
            eager_seconds=_short(eager_seconds),
            traceback=fault.crash.traceback if fault and fault.crash else None,
            cause=fault.cause if fault else None,
            in_float32=self.fails_in_float32,
            calls=sum(map(is_call, self.check.pair.converted.typed.calls.values())),
        )
        error = trial.error if math.isfinite(trial.error) and row.code != Code.COMPILER_CRASH else None
        return replace(row, error=error, compiler=compiler, notes=(*dict.fromkeys(trial.notes), *row.notes))

    def _row(self, finding: Finding | None) -> Result:
        """Make a row without the profile, which would be taken for the compiled graph's."""
        found = self.check.doubted(finding and replace(finding, location=Location(self.sample.folder.path_of(MODEL))))
        row = row_of(self.validated.sample, self.validated.dtype, found, self.device)
        return replace(
            row, notes=(*self.notes, *self.validated.notes), help=_HELP.get(row.code, row.help), profile=None
        )


def _short(figure: float | None) -> float | None:
    return figure and float(f"{figure:.4g}")
