"""The parent's side of `--compiler`: a worker is led through the steps, so that a death or a hang has a culprit."""

from dataclasses import replace
from typing import Protocol

from graphnet_cli.batch.job import Job, Outcome
from graphnet_cli.diagnostics import CURES, Code
from graphnet_cli.results import Compilation, Result, Verdict
from graphnet_cli.sample.folder import MODEL


class Step(Protocol):
    def __call__(self, function: str, alone: bool = False) -> Outcome:
        """Call this function of the worker module, with the whole time limit."""


def try_compiler(job: Job, step: Step) -> Outcome:
    outcome = step("prepare_trial")
    if (eager := outcome.result).verdict is not Verdict.PASSED:
        return outcome

    def blaming(found: Outcome, *codes: Code) -> Outcome:
        return Outcome(_crashed(job, eager, found.result)) if found.result.code in codes else found

    outcome = blaming(step("compile_trial"), Code.WORKER_DIED, Code.TIMEOUT)
    # The later steps run eager too, which without half arithmetic is slow enough to use up the time by itself.
    if outcome.result.code in (Code.COMPILER_INACCURATE, Code.NEAR_TIES):
        outcome = blaming(step("confirm_trial"), Code.WORKER_DIED)
    row = outcome.result
    if not job.is_timed or row.verdict is Verdict.ERROR or row.code == Code.COMPILER_CRASH:
        return outcome
    timed = blaming(step("time_trial", alone=True), Code.WORKER_DIED)
    if timed.result.code in (Code.TIMEOUT, Code.OUT_OF_MEMORY):
        return Outcome(replace(row, notes=(*row.notes, f"not timed: {timed.result.message}")))
    return timed


def _crashed(job: Job, eager: Result, mishap: Result) -> Result:
    what = "the compiler hangs, or is slow" if mishap.code == Code.TIMEOUT else "the compiler ends its process"
    return replace(
        eager,
        verdict=Verdict.FAILED,
        code=Code.COMPILER_CRASH.value,
        message=f"{what}: {mishap.message}",
        file=job.folder.path_of(MODEL),
        help=CURES[Code.COMPILER_CRASH],
        error=None,
        compiler=Compilation(str(job.task.options.compiler), eager.error),
    )
