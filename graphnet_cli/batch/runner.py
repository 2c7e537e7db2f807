"""Run a task on many samples: a thread per worker feeds it, and only this process writes to `--out`."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import NamedTuple, Protocol

from graphnet_cli.batch.crew import UnfitWorker, Worker, employed
from graphnet_cli.batch.job import Batch, Job, Outcome, Platform, Task, errors_for
from graphnet_cli.batch.order import dearest_first
from graphnet_cli.batch.origin import Origin, origin_of
from graphnet_cli.batch.sites import open_site
from graphnet_cli.batch.store import Store
from graphnet_cli.diagnostics import Code, SampleError, sample_error
from graphnet_cli.sample.discovery import Entry, original_of
from graphnet_cli.sample.folder import Folder, is_sample, read_folder


class Listener(Protocol):
    say: Callable[[str], None]  # tells the user now why the run waits
    working_on: Callable[[str], AbstractContextManager[None]]  # marks the time for which a job runs

    def started(self, platform: Platform) -> None:
        """A worker is ready."""

    def finished(self, outcomes: list[Outcome], were_recalled: bool) -> None:
        """A job is done, in every dtype."""

    def warn(self, warning: str) -> None:
        """Tell the user in the report."""


class _Item(NamedTuple):
    """One sample to be done, with the task of one compiler."""

    entry: Entry
    task: Task

    def __str__(self) -> str:
        return " with ".join(filter(None, [self.entry.name, self.task.options.compiler]))


def run_batch(task: Task, entries: Sequence[Entry], batch: Batch, store: Store | None, listener: Listener) -> None:
    if not entries:
        return
    tasks = task.by_compiler()
    with open_site(task, batch, listener.say, len(entries) * len(tasks)) as site:
        ordered = dearest_first(entries, task.options.check == "run") if site.jobs > 1 else entries
        together = _Round(
            task, batch, store, listener, deque(_Item(entry, each) for each in tasks for entry in ordered)
        )
        together.run(site.hire(len(together.waiting)))
        for item in together.crowded:
            listener.say(f"{item} lacked memory beside another worker; trying it again with the device to itself")
        apart = _Round(task, batch, store, listener, deque(together.crowded))
        apart.run(site.hire_one_per_device(len(together.crowded)))
        killed = deque([*together.killed, *apart.killed])
        for item in killed:
            listener.say(f"the worker of {item} was killed, most likely for memory; trying it again alone")
        _Round(task, batch, store, listener, killed, is_last=True).run(site.hire(1))


@dataclass
class _Round:
    """One pass over some samples. Unless it is the last, those that may fare better with more memory are set aside."""

    task: Task
    batch: Batch
    store: Store | None
    listener: Listener
    waiting: deque[_Item]
    is_last: bool = False
    crowded: list[_Item] = field(default_factory=list)
    killed: list[_Item] = field(default_factory=list)
    in_hand: int = 0
    is_stopping: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)

    def run(self, workers: Sequence[Worker]) -> None:
        """Run until the last sample is done, even if some workers never started."""
        if not self.waiting:
            return
        unfit: list[UnfitWorker] = []
        with employed(workers) as threads:
            try:
                feeds = {threads.submit(self._feed, worker) for worker in workers}
                while feeds and (self.waiting or self.in_hand):
                    ended, feeds = wait(feeds, return_when=FIRST_COMPLETED)
                    for feed in ended:
                        try:
                            feed.result()
                        except UnfitWorker as problem:
                            unfit.append(problem)
            finally:
                self.is_stopping = True
        if self.waiting:
            raise unfit[0]
        for reason in unfit:
            self.listener.warn(f"a worker was left out: {reason}")

    def _feed(self, worker: Worker) -> None:
        while self.waiting and not self.is_stopping:
            platform = worker.start(self.task)  # before taking a sample, which a free worker could take meanwhile
            with self.lock:
                if not self.waiting:
                    return
                self.in_hand += 1
                item = self.waiting.popleft()
                self.listener.started(platform)
            with self.listener.working_on(str(item)):
                done = self._handle(item, worker, platform)
            with self.lock:
                if done:
                    self.listener.finished(*done)
                self.in_hand -= 1

    def _handle(self, item: _Item, worker: Worker, platform: Platform) -> tuple[list[Outcome], bool] | None:
        """Return a job's outcomes, and whether all were recalled; or None if it is to be tried again."""
        (entry, task), store, began = item, self.store, perf_counter()
        if entry.problem:
            return _stamped(errors_for(entry.name, task, entry.problem), task, 0.0), False
        task = replace(task, rules=task.rules.at(entry.name, entry.path))
        try:
            job = Job(task, entry.name, read_folder(entry.path), self._original(entry))
            origin = origin_of(job, store.source_of(entry), platform, self.batch.timeout) if store else None
        except SampleError as problem:
            return self._published(errors_for(entry.name, task, problem.finding), task, None, 0.0), False
        recalled = _stamped(store.recall(job, origin) if store and origin else [], task, perf_counter() - began)
        left = tuple(dtype for dtype in task.dtypes if all(done.result.dtype != dtype for done in recalled))
        if recalled and not left:
            return recalled, True
        attempt = worker.run(replace(job, task=replace(task, dtypes=left)), self.batch.timeout)
        if self.is_stopping:  # a worker that we ended says nothing of its sample
            raise CancelledError
        if (attempt.was_killed or attempt.was_crowded) and not self.is_last:
            (self.killed if attempt.was_killed else self.crowded).append(item)
            return None
        return recalled + self._published(attempt.outcomes, task, origin, attempt.seconds), False

    def _original(self, entry: Entry) -> Folder | None:
        if self.batch.originals is None:
            return None
        path = original_of(entry, self.batch.originals)
        if not is_sample(path):
            raise sample_error(Code.MISSING_FILE, f"there is no original at {path}", str(path))
        return read_folder(path)

    def _published(self, outcomes: list[Outcome], task: Task, origin: Origin | None, seconds: float) -> list[Outcome]:
        published = [self.store.publish(each, task, origin) for each in outcomes] if self.store else outcomes
        return _stamped(published, task, seconds)


def _stamped(outcomes: list[Outcome], task: Task, seconds: float) -> list[Outcome]:
    """Add the compiler and the time to each row. The dtypes share one run of the original, and so its time too."""
    share, compiler = round(seconds / max(len(outcomes), 1), 4), task.options.compiler
    return [replace(each, result=replace(each.result, seconds=share, asked_compiler=compiler)) for each in outcomes]
