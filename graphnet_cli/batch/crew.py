"""The parent's side of the workers: starting and ending them, and what their death means for a job."""

import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from time import perf_counter

from graphnet_cli.batch.job import Job, Outcome, Platform, Task, errors_for
from graphnet_cli.batch.slots import LocalSlot, Slot, WorkerDied
from graphnet_cli.batch.turns import Turns
from graphnet_cli.diagnostics import Code, Finding, UsageError, describe_exit
from graphnet_cli.results import Verdict

_SPOILS_WORKER = (Code.DEVICE_ERROR, Code.OUT_OF_MEMORY, Code.TIMEOUT, Code.WORKER_DIED, Code.INTERNAL_ERROR)


class UnfitWorker(UsageError):
    """This worker cannot do the task, though one on another node may."""


@dataclass(frozen=True)
class Attempt:
    outcomes: list[Outcome]
    seconds: float
    was_killed: bool  # most likely for the host's memory
    was_crowded: bool  # it ran out of memory on a device that it shared, and may fit there alone


class Worker:
    def __init__(
        self,
        slot: Slot,
        device: str,
        turns: Turns | None = None,
        sharers: int = 1,
        most_devices: int | None = 1,
        timeout: float | None = None,
    ) -> None:
        self.slot, self.device, self.turns = slot, device, turns or Turns()
        self.sharers = sharers  # the workers on its device, with itself
        self.most_devices = most_devices  # that it starts, if `device` means several
        self.seat = ""  # its host and device, once it has started
        self.platform: Platform | None = None
        self.timeout = timeout  # for importing a compiler, and for each call of one
        self.is_warm = self.has_compiled = False

    def start(self, task: Task) -> Platform:
        """Wait until the worker runs, and return its devices and versions. A new process may be on another node."""
        try:
            if not self.platform:
                # Importing a compiler keeps a core busy. A Ray actor may wait for room, and must hold up nobody.
                with self.turns.take(self.seat if isinstance(self.slot, LocalSlot) else ""):
                    self.platform = self._probe(task)
                self.seat = f"{self.platform.host} {self.device}"
        except UsageError as problem:
            raise UnfitWorker(str(problem)) from problem
        except WorkerDied as problem:
            raise UnfitWorker(f"a worker {problem} before it was given a sample") from problem
        return self.platform

    def run(self, job: Job, timeout: float | None) -> Attempt:
        """Run a job. After a GPU's fault, which comes late and spoils the process, a fresh one looks for the line."""
        if job.task.options.compiler:
            return self._run_with_compiler(job, timeout)
        first = self._attempt("run_job", job, timeout)
        fault = first.outcomes[0].result
        if fault.code != Code.DEVICE_ERROR:
            return first
        try:
            self.start(job.task)
        except UnfitWorker:
            return first
        second = self._attempt("run_job_blocking", job, timeout)
        self._replace_process()
        seconds, result = first.seconds + second.seconds, second.outcomes[0].result
        if result.code == Code.DEVICE_ERROR:
            return replace(second, seconds=seconds)
        if result.verdict is Verdict.ERROR and not second.was_crowded:
            return replace(first, seconds=seconds)
        note = f"run twice, since the device failed the first time: {fault.message}"
        noted = [
            replace(each, result=replace(each.result, notes=(*each.result.notes, note))) for each in second.outcomes
        ]
        return replace(second, outcomes=noted, seconds=seconds)

    def _run_with_compiler(self, job: Job, timeout: float | None) -> Attempt:
        """Lead the worker through the steps. After the first, it holds the compiler to the time limit itself."""
        seconds, code, was_used, self.has_compiled = 0.0, None, self.has_compiled, True
        for step in ("prepare", "compile", "time", "finish"):
            with self.turns.take(self.seat, alone=step == "time" and code != Code.COMPILER_CRASH):
                attempt = self._attempt("try_compiler", job, timeout if step == "prepare" else None, step)
            seconds, (outcome,) = seconds + attempt.seconds, attempt.outcomes
            code = outcome.result.code
            if not outcome.result.compiler:
                break
        if code == Code.OUT_OF_MEMORY and was_used and not outcome.is_too_large:
            self.start(job.task)  # the compiler may have leaked the memory on an earlier sample
            return self._run_with_compiler(job, timeout)
        if code == Code.NOT_COMPARED:
            self._replace_process()  # an exception in the middle of a graph leaves its vmap or autocast open
        was_killed = attempt.was_killed or str(outcome.result.message).endswith(describe_exit(-signal.SIGKILL))
        return replace(attempt, seconds=seconds, was_killed=was_killed)

    def _attempt(self, function: str, job: Job, timeout: float | None, *more: str) -> Attempt:
        began, was_killed = perf_counter(), False
        device = next(iter(self.platform.devices if self.platform else ()), "cpu")
        try:
            if not self.is_warm:
                self.slot.call("warm_up")
                self.slot.call("settle_on", device, self.sharers)
                began, self.is_warm = perf_counter(), True
            outcomes: list[Outcome] = self.slot.call(function, job, device, *more, timeout=timeout)
        except TimeoutError:
            outcomes = errors_for(job.name, job.task, Finding(Code.TIMEOUT, f"no result within {timeout:g} s"))
        except WorkerDied as problem:
            outcomes = errors_for(job.name, job.task, Finding(Code.WORKER_DIED, f"the worker {problem}"))
            was_killed = problem.for_memory
        codes, seconds = {outcome.result.code for outcome in outcomes}, perf_counter() - began
        if codes.intersection(_SPOILS_WORKER):
            self._replace_process()
        may_fit = Code.OUT_OF_MEMORY in codes and not any(outcome.is_too_large for outcome in outcomes)
        return Attempt(outcomes, seconds, was_killed, may_fit and self.sharers > 1)

    def _replace_process(self) -> None:
        self.slot.restart()
        self.platform, self.is_warm, self.has_compiled = None, False, False

    def _probe(self, task: Task) -> Platform:
        """Ask the process what it has. If it dies here, no sample is to blame, so it gets a second chance."""
        arguments = self.device, self.most_devices, self.sharers, self.timeout
        try:
            platform: Platform = self.slot.call("probe", task, *arguments)
        except WorkerDied:
            self.slot.restart()
            platform = self.slot.call("probe", task, *arguments)
        return platform


@contextmanager
def employed(workers: Sequence[Worker]) -> Iterator[ThreadPoolExecutor]:
    """Yield a thread for each worker. Only those threads call workers, so Ctrl-C never lands in a call."""
    with ThreadPoolExecutor(len(workers)) as threads:
        try:
            yield threads
        finally:
            # This ends the threads that wait. All at once, since a worker in a kernel takes seconds to stop.
            with ThreadPoolExecutor(len(workers)) as closers:
                list(closers.map(lambda worker: worker.slot.close(), workers))
