"""A slot is one long-lived worker that can be timed out and replaced on its own. These are the local ones."""

import importlib
import multiprocessing
import os
import signal
import threading
from concurrent.futures import BrokenExecutor, CancelledError, Future
from functools import cache
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import wait
from typing import Any, Protocol

from pebble import ProcessExpired, ProcessPool

from graphnet_cli.diagnostics import describe_exit
from graphnet_cli.machine import shared_memory_limit, usable_cores

WORKER_MODULE = "graphnet_cli.batch.worker"
_MEMORY_PER_WORKER = 4 * 2**30
_WORKERS_PER_GPU = 2  # one reads and plans while the other computes


class WorkerDied(Exception):
    """The worker's process ended in the middle of a call."""

    def __init__(self, how: str, for_memory: bool = False) -> None:
        super().__init__(how)
        self.for_memory = for_memory


class Slot(Protocol):
    def call(self, function: str, *args: Any, timeout: float | None = None) -> Any:
        """Call a function of the worker module. After `TimeoutError` or `WorkerDied`, call `restart`."""

    def restart(self) -> None:
        """Give the next call a fresh process."""

    def close(self) -> None:
        """End the worker now. May be called from another thread."""


class LocalSlot:
    def __init__(self) -> None:
        self.context = fork_server()
        self.pool: ProcessPool | None = None
        self.pending: Future[Any] = Future()
        self.lock = threading.Lock()
        self.is_closed = False

    def call(self, function: str, *args: Any, timeout: float | None = None) -> Any:
        with self.lock:
            if self.is_closed:
                raise CancelledError
            self.pool = self.pool or ProcessPool(1, initializer=start_worker, context=self.context)
            try:
                self.pending = self.pool.schedule(call_worker, [function, *args], timeout=timeout)
            except RuntimeError as problem:
                raise WorkerDied("ended while it was idle") from problem
        try:
            # The pool's own clock starts when the worker takes the job, which one that is stuck never does.
            return self.pending.result(timeout)
        except ProcessExpired as problem:
            # SIGKILL is how the kernel ends a process for memory, and it tells the parent no more than that.
            raise WorkerDied(describe_exit(problem.exitcode), problem.exitcode == -signal.SIGKILL) from problem
        except BrokenExecutor as problem:
            raise WorkerDied("ended as it was handed the sample") from problem

    def restart(self) -> None:
        with self.lock:
            if self.pool:
                self.pool.stop()
                self.pool.join()
                self.pending.cancel()
            self.pool = None

    def close(self) -> None:
        self.is_closed = True
        self.restart()


def default_jobs(gpus: int) -> int:
    cores = usable_cores()
    jobs = min(cores, shared_memory_limit() // _MEMORY_PER_WORKER, gpus * _WORKERS_PER_GPU or cores)
    return max(jobs, gpus, 1)


def call_worker(function: str, *args: Any) -> Any:
    """Call a function of the worker module by name, since the parent would have to import torch to refer to it."""
    return getattr(importlib.import_module(WORKER_MODULE), function)(*args)


@cache
def fork_server() -> Any:
    """Start the server that workers are forked from. It imports torch once, and never touches CUDA."""
    # Large tensors are made and freed all the time; on huge pages that costs a fraction of the page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["graphnet_cli.batch.preload"])
    resource_tracker.ensure_running()  # now, since it unblocks SIGINT as it starts
    # Ctrl-C is the parent's to handle. A signal that is blocked stays so in a child, and reaches us a moment later.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return context


def start_worker() -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    """End this worker when its parent ends, since a parent that is killed outright cannot stop its workers."""
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(1)
