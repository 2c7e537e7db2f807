"""Find the cores and memory that this process may use, which in a container are less than the host's.

psutil reports the host. The libraries that know of control groups (loky, Dask, Ray) read only the topmost one, and so
miss the limit of a systemd slice or a Slurm job. A limit may stand on the process's own group or on any above it.
"""

import math
import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

MEMBERSHIPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = (*_limits("cpu.max"), *_limits("cpu.cfs_quota_us", "cpu.cfs_period_us"))
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas)])


def shared_memory_limit() -> int:
    """Return the bytes that this process and its workers may use together."""
    limits = (*_limits("memory.max"), *_limits("memory.limit_in_bytes"))
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def process_memory_limit() -> int:
    """Return the bytes that one process may use, which `ulimit` can lower further."""
    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min([shared_memory_limit(), *(limit for limit in limits if limit != resource.RLIM_INFINITY)])


def _limits(*files: str) -> Iterator[list[int]]:
    """Yield the numbers in these files for each control group that sets them. No limit is `max` in v2, and -1 in v1."""
    for group in _groups():
        with suppress(OSError, ValueError):
            numbers = [int(word) for file in files for word in (group / file).read_bytes().split()]
            if min(numbers) > 0:
                yield numbers


def _groups() -> Iterator[Path]:
    """Yield the folders of this process's control groups, from lines such as `4:memory:/a/b` (v1) or `0::/a/b` (v2)."""
    with suppress(OSError):  # not Linux
        for membership in os.fsdecode(MEMBERSHIPS.read_bytes()).splitlines():
            _, controllers, path = membership.split(":", 2)
            own = PurePosixPath(path.lstrip("/"))
            yield from (CGROUPS / controllers / group for group in (own, *own.parents))
