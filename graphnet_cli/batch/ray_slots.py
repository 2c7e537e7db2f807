"""Slots on a Ray cluster. Every node needs this package installed, but none needs the samples."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from graphnet_cli.batch.slots import WorkerDied, call_worker
from graphnet_cli.diagnostics import UsageError, first_line

try:
    import ray
except ImportError as missing:
    raise UsageError('--ray needs the extra "ray": run `pip install ".[ray]"` in a checkout') from missing


class _Worker:
    def call(self, function: str, *args: Any) -> Any:
        return call_worker(function, *args)


class RaySlot:
    """An actor, which unlike a task can be killed when it hangs."""

    def __init__(self, needs_gpu: bool) -> None:
        self.actor_class = ray.remote(num_cpus=1, num_gpus=int(needs_gpu))(_Worker)
        self.actor: Any = None
        self.lock = threading.Lock()
        self.is_closed = False

    def call(self, function: str, *args: Any, timeout: float | None = None) -> Any:
        with self.lock:
            if self.is_closed:
                raise CancelledError
            self.actor = self.actor or self.actor_class.remote()
            pending = self.actor.call.remote(function, *args)
        try:
            return ray.get(pending, timeout=timeout)
        except ray.exceptions.RayTaskError as problem:
            raise problem.cause from None
        except ray.exceptions.GetTimeoutError as problem:
            raise TimeoutError from problem
        except ray.exceptions.RayError as problem:
            raise WorkerDied(f"was lost: {first_line(problem)}") from problem

    def restart(self) -> None:
        with self.lock:
            if self.actor:
                ray.kill(self.actor)
            self.actor = None

    def close(self) -> None:
        self.is_closed = True
        self.restart()


@contextmanager
def connect(address: str, device: str) -> Iterator[tuple[bool, int]]:
    """Yields whether each worker takes a GPU, and how many workers the cluster has room for."""
    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as problem:
        raise UsageError(f"--ray {address}: {first_line(problem)}") from problem
    try:
        resources = ray.cluster_resources()
        cores, gpus = int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
        needs_gpu = device.startswith("cuda") or (device == "auto" and gpus > 0)
        room = min(cores, gpus) if needs_gpu else cores
        if not room:
            raise UsageError(f"--ray {address}: the cluster has no {'GPU' if needs_gpu and not gpus else 'CPU'}")
        yield needs_gpu, room
    finally:
        ray.shutdown()
