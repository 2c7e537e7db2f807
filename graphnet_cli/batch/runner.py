"""Run a task on many samples: a thread per worker feeds it, and only this process writes to `--out`."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import cycle
from pathlib import Path

import graphnet_cli
from graphnet_cli.batch.job import Job, Outcome, Platform, Task, errors_for
from graphnet_cli.batch.slots import LocalSlot, Slot, WorkerDied, default_jobs
from graphnet_cli.batch.store import Store
from graphnet_cli.diagnostics import Code, Finding, SampleError, sample_error
from graphnet_cli.results import Result
from graphnet_cli.sample.discovery import Entry, original_of
from graphnet_cli.sample.folder import Folder, digest, is_sample, read_folder

_SPOILS_WORKER = (Code.DEVICE_ERROR, Code.OUT_OF_MEMORY, Code.TIMEOUT, Code.WORKER_DIED, Code.INTERNAL_ERROR)


@dataclass(frozen=True)
class Batch:
    """How a task is run. Nothing here changes a result."""

    device: str = "auto"
    jobs: int | None = None
    timeout: float | None = None
    ray: str | None = None
    out: Path | None = None
    force: bool = False
    originals: Path | None = None


@dataclass(frozen=True)
class Listener:
    started: Callable[[Platform], None]
    finished: Callable[[list[Result], bool], None]  # a sample's results, and whether all were recalled


def run_batch(task: Task, entries: Sequence[Entry], batch: Batch, listener: Listener) -> None:
    store = Store(batch.out) if batch.out else None
    if store:
        store.open(entries, task.dtypes)
    # The slots close first, which is what ends the threads that wait on them.
    with ThreadPoolExecutor(max(len(entries), 1)) as threads, _slots(task, batch, len(entries)) as (slots, platform):
        listener.started(platform)
        feeder = _Feeder(task, batch, platform, store, listener, iter(entries))
        try:
            feeds = [threads.submit(feeder.feed, *pair) for pair in zip(slots, cycle(platform.devices or ["cpu"]))]
            for feed in wait(feeds, return_when=FIRST_EXCEPTION).done:
                feed.result()
        finally:
            feeder.stopping.set()


@contextmanager
def _slots(task: Task, batch: Batch, samples: int) -> Iterator[tuple[list[Slot], Platform]]:
    with ExitStack() as stack:
        make: Callable[[], Slot] = LocalSlot
        device, room = batch.device, None
        if batch.ray:
            from graphnet_cli.batch import ray_slots

            needs_gpu, room = stack.enter_context(
                ray_slots.connect(batch.ray, device if task.options.check == "run" else "cpu")
            )
            make, device = partial(ray_slots.RaySlot, needs_gpu), "cuda" if needs_gpu else "cpu"
        slots = [make()]
        stack.callback(_close, slots)
        platform = _probe(slots[0], task, device)
        jobs = (
            min(batch.jobs or room, room)
            if room
            else batch.jobs or default_jobs(sum(name != "cpu" for name in platform.devices))
        )
        slots += [make() for _ in range(min(jobs, samples) - 1)]
        yield slots, replace(platform, devices=dict(list(platform.devices.items())[: len(slots)]))


def _probe(slot: Slot, task: Task, device: str) -> Platform:
    """A worker that dies here has no sample to blame, so it gets a second chance."""
    try:
        platform: Platform = slot.call("probe", task, device)
    except WorkerDied:
        slot.restart()
        platform = slot.call("probe", task, device)
    return platform


def _close(slots: list[Slot]) -> None:
    """All at once, since a worker in the middle of a kernel takes seconds to stop."""
    with ThreadPoolExecutor(len(slots)) as closers:
        list(closers.map(lambda slot: slot.close(), slots))


class _Feeder:
    def __init__(
        self,
        task: Task,
        batch: Batch,
        platform: Platform,
        store: Store | None,
        listener: Listener,
        entries: Iterator[Entry],
    ) -> None:
        self.task, self.batch, self.store, self.listener, self.entries = task, batch, store, listener, entries
        kinds = sorted({name.partition(":")[0] for name in platform.devices})
        options = replace(task.options, dims=dict(sorted(task.options.dims.items())))
        self.settings = repr((options, task.rules, kinds, platform.torch, _source_digest()))
        self.lock, self.stopping = threading.Lock(), threading.Event()
        self.warm: set[Slot] = set()

    def feed(self, slot: Slot, device: str) -> None:
        while not self.stopping.is_set():
            with self.lock:
                entry = next(self.entries, None)
            if entry is None:
                return
            results, recalled = self._handle(entry, slot, device)
            with self.lock:
                self.listener.finished(results, recalled)

    def _handle(self, entry: Entry, slot: Slot, device: str) -> tuple[list[Result], bool]:
        if entry.problem:
            return [outcome.result for outcome in errors_for(entry.name, self.task, entry.problem)], False
        key, recalled = None, []
        try:
            folder, original = read_folder(entry.path), self._original(entry)
        except SampleError as problem:
            outcomes = errors_for(entry.name, self.task, problem.finding)
        else:
            key = hashlib.sha256(ascii((self.settings, folder.path, digest(folder.files))).encode()).hexdigest()
            if self.store and not self.batch.force:
                recalled = [done for dtype in self.task.dtypes if (done := self.store.recall(entry.name, dtype, key))]
            left = tuple(dtype for dtype in self.task.dtypes if all(done.dtype != dtype for done in recalled))
            if recalled and not left:
                return recalled, True
            outcomes = self._run(Job(replace(self.task, dtypes=left), entry.name, folder, original), slot, device)
        if self.store:
            for outcome in outcomes:
                self.store.publish(outcome, key)
        return recalled + [outcome.result for outcome in outcomes], False

    def _original(self, entry: Entry) -> Folder | None:
        if self.batch.originals is None:
            return None
        path = original_of(entry, self.batch.originals)
        if not is_sample(path):
            raise sample_error(Code.MISSING_FILE, f"there is no original at {path}", str(path))
        return read_folder(path)

    def _run(self, job: Job, slot: Slot, device: str) -> list[Outcome]:
        try:
            if slot not in self.warm:
                slot.call("warm_up")
                self.warm.add(slot)
            outcomes: list[Outcome] = slot.call("run_job", job, device, timeout=self.batch.timeout)
        except TimeoutError:
            finding = Finding(Code.TIMEOUT, f"no result within {self.batch.timeout:g} s")
            outcomes = errors_for(job.name, job.task, finding)
        except WorkerDied as problem:
            if self.stopping.is_set():
                raise
            outcomes = errors_for(job.name, job.task, Finding(Code.WORKER_DIED, f"the worker {problem}"))
        if any(outcome.result.code in _SPOILS_WORKER for outcome in outcomes):
            slot.restart()
            self.warm.discard(slot)
        return outcomes


@cache
def _source_digest() -> str:
    """Stands for our version, which does not change between two installs from git."""
    package = Path(graphnet_cli.__file__).parent
    return digest({path.relative_to(package).as_posix(): path.read_bytes() for path in package.rglob("*.py")})
