"""Slots on a Ray cluster. Every node needs this package installed, but none needs the samples."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from graphnet_cli.batch.slots import WorkerDied, call_worker
from graphnet_cli.diagnostics import UsageError, first_line

try:
    import ray
except ImportError as missing:
    raise UsageError('--ray needs the extra "ray": run `pip install ".[ray]"` in a checkout') from missing

_QUIET_SECONDS = 10  # an actor starts in a second or two where there is room for it
_LONGEST_WAIT_SECONDS = 3600  # far more than a cloud takes to bring up a node
_JOBS_OF_AN_EMPTY_CLUSTER = 8


class _Worker:
    def is_up(self) -> bool:
        return True

    def call(self, function: str, *args: Any) -> Any:
        return call_worker(function, *args)


class Cluster:
    """A Ray cluster. It may have no node yet, since an autoscaler adds nodes for the actors that wait."""

    def __init__(self, asked_device: str, say: Callable[[str], None]) -> None:
        resources = ray.cluster_resources()
        cores, gpus = int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
        needs_gpu = asked_device.startswith("cuda") or (asked_device == "auto" and gpus > 0)
        self.device = "cuda" if needs_gpu else "cpu"
        self.default_jobs = (min(cores, gpus) if needs_gpu else cores) or _JOBS_OF_AN_EMPTY_CLUSTER
        self.actor_class = ray.remote(num_cpus=1, num_gpus=int(needs_gpu))(_Worker)
        self.need = "a CPU and a GPU" if needs_gpu else "a CPU"
        self.say = say

    def make_slot(self) -> "RaySlot":
        return RaySlot(self)


class RaySlot:
    """A worker on Ray. It is an actor, because an actor can be killed when it hangs, and a task cannot."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.actor: Any = None
        self.lock = threading.Lock()
        self.is_closed = False

    def call(self, function: str, *args: Any, timeout: float | None = None) -> Any:
        try:
            if not self.actor:
                self._wait_for_room()
            return ray.get(self._submit("call", function, *args), timeout=timeout)
        except ray.exceptions.RayTaskError as problem:
            if isinstance(problem.cause, ImportError):
                raise UsageError(f"a node of the cluster lacks a package: {problem.cause}") from None
            raise problem.cause from None
        except ray.exceptions.GetTimeoutError as problem:
            raise TimeoutError from problem
        except ray.exceptions.RayError as problem:
            raise WorkerDied(f"was lost: {first_line(problem)}", _may_have_lacked_memory(problem)) from problem

    def restart(self) -> None:
        with self.lock:
            if self.actor:
                ray.kill(self.actor)
            self.actor = None

    def close(self) -> None:
        self.is_closed = True
        self.restart()

    def _submit(self, method: str, *args: Any) -> Any:
        with self.lock:
            if self.is_closed:
                raise CancelledError
            self.actor = self.actor or self.cluster.actor_class.remote()
            return getattr(self.actor, method).remote(*args)

    def _wait_for_room(self) -> None:
        """Wait for the actor to start, and tell the user if that takes long: Ray tells only its own log."""
        is_up = self._submit("is_up")
        for waited in range(_LONGEST_WAIT_SECONDS):
            if self.is_closed or ray.wait([is_up], timeout=1)[0]:
                return
            if waited == _QUIET_SECONDS:
                self.cluster.say(f"a worker is waiting for {self.cluster.need} on the Ray cluster; any others go on")
        self.restart()
        raise UsageError(f"the Ray cluster did not free {self.cluster.need} within {_LONGEST_WAIT_SECONDS} s")


def _may_have_lacked_memory(problem: Exception) -> bool:
    """Tell whether Ray's monitor ended the actor for memory, or whether the kernel may have, which Ray cannot see."""
    return isinstance(problem, ray.exceptions.OutOfMemoryError | ray.exceptions.ActorDiedError)


@contextmanager
def connect(address: str, device: str, say: Callable[[str], None]) -> Iterator[Cluster]:
    ours = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as problem:
        raise UsageError(f"--ray {address}: {first_line(problem)}") from problem
    except SystemExit as problem:
        raise KeyboardInterrupt from problem
    finally:
        signal.signal(signal.SIGTERM, ours)  # ray.init begins by setting a handler that calls sys.exit
    try:
        yield Cluster(device, say)
    finally:
        ray.shutdown()
