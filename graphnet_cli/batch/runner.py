"""Run a task on many samples: a thread per worker feeds it, and only this process writes to `--out`."""

import hashlib
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, wait
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Protocol

from graphnet_cli.batch.crew import UnfitWorker, Worker, employed
from graphnet_cli.batch.job import Batch, Job, Outcome, Platform, Task, errors_for
from graphnet_cli.batch.order import dearest_first
from graphnet_cli.batch.origin import Origin
from graphnet_cli.batch.sites import open_site
from graphnet_cli.batch.store import Store
from graphnet_cli.diagnostics import Code, SampleError, sample_error
from graphnet_cli.results import Result, Verdict
from graphnet_cli.sample.discovery import Entry, original_of
from graphnet_cli.sample.folder import Folder, digest, is_sample, read_folder


class Listener(Protocol):
    def started(self, platform: Platform) -> None:
        """A worker is ready."""

    def finished(self, outcomes: list[Outcome], were_recalled: bool) -> None:
        """A sample is done, in every dtype."""

    def say(self, news: str) -> None:
        """Tell the user now why the run waits."""

    def warn(self, warning: str) -> None:
        """Tell the user in the report."""


def run_batch(task: Task, entries: Sequence[Entry], batch: Batch, store: Store | None, listener: Listener) -> None:
    if not entries:
        return
    with open_site(task, batch, listener.say, len(entries)) as site:
        waiting = dearest_first(entries, task.options.check == "run") if site.jobs > 1 else entries
        together = _Round(task, batch, store, listener, deque(waiting))
        together.run(site.hire(len(entries)))
        for entry in together.crowded:
            listener.say(f"{entry.name} lacked memory beside another worker; trying it again with the device to itself")
        apart = _Round(task, batch, store, listener, deque(together.crowded))
        apart.run(site.hire_one_per_device(len(together.crowded)))
        killed = deque([*together.killed, *apart.killed])
        for entry in killed:
            listener.say(f"the worker of {entry.name} was killed, most likely for memory; trying it again alone")
        _Round(task, batch, store, listener, killed, is_last=True).run(site.hire(1))


@dataclass
class _Round:
    """One pass over some samples. Unless it is the last, those that may fare better with more memory are set aside."""

    task: Task
    batch: Batch
    store: Store | None
    listener: Listener
    waiting: deque[Entry]
    is_last: bool = False
    crowded: list[Entry] = field(default_factory=list)
    killed: list[Entry] = field(default_factory=list)
    in_hand: int = 0
    is_stopping: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)

    def run(self, workers: Sequence[Worker]) -> None:
        """Ends with the last sample, even if some workers never started."""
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
                entry = self.waiting.popleft()
                self.listener.started(platform)
            done = self._handle(entry, worker, platform)
            with self.lock:
                if done:
                    self.listener.finished(*done)
                self.in_hand -= 1

    def _handle(self, entry: Entry, worker: Worker, platform: Platform) -> tuple[list[Outcome], bool] | None:
        """The sample's outcomes, and whether all were recalled. None if it is to be tried again."""
        began = perf_counter()
        if entry.problem:
            return _timed(errors_for(entry.name, self.task, entry.problem), 0.0), False
        try:
            folder, original = read_folder(entry.path), self._original(entry)
            origin = self._origin(entry, folder, platform)
        except SampleError as problem:
            return self._published(errors_for(entry.name, self.task, problem.finding), None, 0.0), False
        recalled = _timed(self._recall(entry, origin), perf_counter() - began)
        left = tuple(dtype for dtype in self.task.dtypes if all(done.result.dtype != dtype for done in recalled))
        if recalled and not left:
            return recalled, True
        attempt = worker.run(Job(replace(self.task, dtypes=left), entry.name, folder, original), self.batch.timeout)
        if self.is_stopping:  # a worker that we ended says nothing of its sample
            raise CancelledError
        if (attempt.was_killed or attempt.was_crowded) and not self.is_last:
            (self.killed if attempt.was_killed else self.crowded).append(entry)
            return None
        return recalled + self._published(attempt.outcomes, origin, attempt.seconds), False

    def _original(self, entry: Entry) -> Folder | None:
        if self.batch.originals is None:
            return None
        path = original_of(entry, self.batch.originals)
        if not is_sample(path):
            raise sample_error(Code.MISSING_FILE, f"there is no original at {path}", str(path))
        return read_folder(path)

    def _origin(self, entry: Entry, folder: Folder, platform: Platform) -> Origin | None:
        if not self.store:
            return None
        options = replace(self.task.options, dims=dict(sorted(self.task.options.dims.items())))
        rules = replace(self.task.rules, files=())  # a cached --out may be restored under another path
        kinds = sorted({name.partition(":")[0] for name in platform.devices})
        settings = replace(self.task, dtypes=(), options=options, rules=rules), kinds, platform.torch, platform.graphnet
        sample = digest(folder.files)
        key = hashlib.sha256(ascii((settings, folder.path, sample)).encode()).hexdigest()
        return Origin(self.store.source_of(entry), sample, key)

    def _recall(self, entry: Entry, origin: Origin | None) -> list[Outcome]:
        if not self.store or not origin:
            return []
        return [done for dtype in self.task.dtypes if (done := self.store.recall(entry.name, dtype, origin.key))]

    def _published(self, outcomes: list[Outcome], origin: Origin | None, seconds: float) -> list[Outcome]:
        return _timed([_publish(self.store, each, origin) for each in outcomes] if self.store else outcomes, seconds)


def _publish(store: Store, outcome: Outcome, origin: Origin | None) -> Outcome:
    try:
        return store.publish(outcome, origin)
    except SampleError as problem:  # stored values are read as they are written, and have changed since the verdict
        return store.publish(Outcome(Result.of(*outcome.result.key, Verdict.ERROR, problem.finding)), None)


def _timed(outcomes: list[Outcome], seconds: float) -> list[Outcome]:
    """The dtypes of a sample share one run of its original, so they share its time too."""
    return [replace(each, result=replace(each.result, seconds=round(seconds / len(outcomes), 4))) for each in outcomes]
