"""A slot is one long-lived worker that can be timed out and replaced on its own. These are the local ones."""

import importlib
import multiprocessing
import os
import signal
import threading
from concurrent.futures import CancelledError
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any, Protocol

import psutil
from pebble import ProcessExpired, ProcessPool

WORKER_MODULE = "graphnet_cli.batch.worker"
_MEMORY_PER_WORKER = 4 * 2**30
_WORKERS_PER_GPU = 2  # one reads and plans while the other computes


class WorkerDied(Exception):
    """The worker's process ended in the middle of a call."""


class Slot(Protocol):
    def call(self, function: str, *args: Any, timeout: float | None = None) -> Any:
        """Call a function of the worker module. Raises `TimeoutError` or `WorkerDied`, and recovers from both."""

    def restart(self) -> None:
        """Give the next call a fresh process."""

    def close(self) -> None:
        """End the worker now. May be called from another thread."""


class LocalSlot:
    def __init__(self) -> None:
        # Large tensors are made and freed all the time; on huge pages that costs a fraction of the page faults.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        # The server imports torch once and never touches CUDA, so every worker is a cheap, clean fork of it.
        self.context = multiprocessing.get_context("forkserver")
        self.context.set_forkserver_preload([WORKER_MODULE])
        self.pool: ProcessPool | None = None
        self.lock = threading.Lock()
        self.is_closed = False

    def call(self, function: str, *args: Any, timeout: float | None = None) -> Any:
        with self.lock:
            if self.is_closed:
                raise CancelledError
            self.pool = self.pool or ProcessPool(1, initializer=_start_worker, context=self.context)
            self.future = future = self.pool.schedule(call_worker, [function, *args], timeout=timeout)
        try:
            return future.result()
        except ProcessExpired as problem:
            raise WorkerDied(_describe_exit(problem.exitcode)) from problem

    def restart(self) -> None:
        with self.lock:
            if self.pool:
                self.pool.stop()
                self.pool.join()
                self.future.cancel()
            self.pool = None

    def close(self) -> None:
        self.is_closed = True
        self.restart()


def default_jobs(gpus: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    jobs = min(cores, psutil.virtual_memory().total // _MEMORY_PER_WORKER, gpus * _WORKERS_PER_GPU or cores)
    return max(jobs, gpus, 1)


def call_worker(function: str, *args: Any) -> Any:
    """Functions go by name, since the parent would have to import torch to refer to one."""
    return getattr(importlib.import_module(WORKER_MODULE), function)(*args)


def _start_worker() -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    """A parent that is killed outright cannot stop its workers, so they watch it."""
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(1)


def _describe_exit(status: int) -> str:
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"
