"""A container's limits, from control groups that the tests make, and workers that are killed for memory."""

import os
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from builders import PLAIN, files, save, tensor
from processes import ENDLESS, have_ended, invoke, load, running, wait_until, workers

from graphnet_cli.batch.job import Batch, Task
from graphnet_cli.batch.sites import open_site
from graphnet_cli.options import Options

GIB = 2**30
V1 = "4:memory:/jobs/7\n2:cpu,cpuacct:/jobs/7\n0::/\n"
V2 = "0::/jobs/7\n"


@pytest.fixture
def container(monkeypatch):
    """On a host with 6 cores and 64 GiB."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=64 * GIB))
    monkeypatch.setattr("graphnet_cli.machine.MEMBERSHIPS", Path("cgroup"))
    monkeypatch.setattr("graphnet_cli.machine.CGROUPS", Path("groups"))

    def make(memberships, limits):
        Path("cgroup").write_text(memberships)
        for name, limit in limits.items():
            Path("groups", name).parent.mkdir(parents=True, exist_ok=True)
            Path("groups", name).write_text(f"{limit}\n")

    return make


@pytest.mark.parametrize(
    ("memberships", "limits", "jobs"),
    [
        (V2, {"jobs/7/cpu.max": "max 100000", "jobs/7/memory.max": "max", "jobs/8/cpu.max": "100000 100000"}, 6),
        (V2, {"jobs/7/cpu.max": "400000 100000", "jobs/cpu.max": "150000 100000"}, 2),
        (V2, {"jobs/7/memory.max": 13 * GIB}, 3),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": 100000, "cpu,cpuacct/cpu.cfs_period_us": 50000}, 2),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 100000}, 6),
        (V1, {"memory/jobs/memory.limit_in_bytes": GIB, "memory/memory.limit_in_bytes": 2**63 - 4096}, 1),
    ],
)
def test_the_default_jobs_follow_the_tightest_limit(memberships, limits, jobs, container):
    container(memberships, limits)
    with open_site(Task("convert", ("bfloat16",), Options()), Batch("cpu"), print) as site:
        assert site.jobs == jobs


def test_a_sample_must_fit_the_limit_of_the_processs_own_group(container):
    container(V2, {"memory.max": "max", "jobs/7/memory.max": 10**8})
    save(Path("a"), files("return (x @ x,)", x=tensor(4000, 4000)))
    status, output = invoke("explain", "a", "--dtype", "bf16", "--device", "cpu")
    assert (status, "cpu has 0.1 GB" in output) == (1, True), output


def test_a_sample_whose_worker_is_killed_is_tried_once_more_alone():
    save(Path("in/a"), ENDLESS)
    save(Path("in/b"), PLAIN)

    def computing(run):
        return [worker for worker in workers(run) if worker.cpu_times().user > 4]

    with running("convert", "in", "--dtype", "bf16", "--device", "cpu", "--jobs", 2, "--json", "report.json") as run:
        wait_until(Path("graphnet-out/bfloat16/b").exists)
        first_crew = workers(run)
        for worker in wait_until(lambda: computing(run)):
            worker.kill()
        said = next((line for line in run.stdout if "alone" in line), "")
        assert "the worker of a was killed" in said
        assert have_ended(first_crew)()
        (second,) = wait_until(lambda: computing(run))
        second.kill()
        run.communicate()
    assert (run.returncode, [row["code"] for row in load("report.json")["samples"]]) == (1, ["worker-died", None])
