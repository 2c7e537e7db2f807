"""`--ray`, on one cluster of the tests' own that gains a node at a time. So the first test must stay first."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from builders import OVERFLOWING, PLAIN, ROOT, save, tree
from processes import ENDLESS, invoke, load, running, untimed_rows, wait_until

pytest.importorskip("ray")

LOOPBACK_ONLY = os.environ | {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),  # or Ray would save one in the home folder
}
CONVERT = ("convert", "in", "--dtype", "fp16", "--device", "cpu", "--json", "report.json")


class Cluster:
    def __init__(self, process):
        self.process, self.address, self.nodes = process, process.stdout.readline().strip(), 0
        assert self.address.startswith("127.0.0.1:")

    def grow_to(self, nodes, **environment):
        while self.nodes < nodes:
            print(json.dumps({"cpus": 1, "environment": environment}), file=self.process.stdin, flush=True)
            assert self.process.stdout.readline() == "added\n"
            self.nodes += 1

    def convert(self, *flags):
        return running(*CONVERT, "--ray", self.address, *flags, env=LOOPBACK_ONLY)


@pytest.fixture(scope="module")
def cluster():
    script = Path(__file__).with_name("local_ray_cluster.py")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, script], env=LOOPBACK_ONLY, **pipes) as process:
        yield Cluster(process)


def test_an_empty_cluster_is_waited_for_and_one_worker_does_the_work_of_those_that_never_start(cluster):
    for name, sample in {"a": PLAIN, "b": OVERFLOWING, "c": PLAIN}.items():
        save(Path("in", name), sample)
    assert invoke(*CONVERT, "--out", "local", "--jobs", 1)[0] == 0
    expected = tree(Path("local")), untimed_rows("report.json")
    with cluster.convert("--out", "out", "--jobs", 3) as run:
        assert any("waiting for a CPU" in line for line in run.stdout)
        cluster.grow_to(1)
        output, _ = run.communicate(timeout=300)
    assert (run.returncode, "warning" in output) == (0, False), output
    assert (tree(Path("out")), untimed_rows("report.json")) == expected


def test_nodes_that_differ_a_hung_sample_and_sigterm_all_show_in_the_report(cluster, tmp_path):
    cluster.grow_to(1)
    package = shutil.copytree(ROOT / "graphnet_cli", tmp_path / "other/graphnet_cli")
    (package / "newer.py").touch()
    cluster.grow_to(2, PYTHONPATH=str(package.parent))
    # The first two hold a worker each, so both nodes are used. The last keeps the run going.
    for name, sample in {"a": ENDLESS, "b": ENDLESS, "c": PLAIN, "d": ENDLESS}.items():
        save(Path("in", name), sample)
    with cluster.convert("--timeout", 4) as run:
        wait_until(Path("graphnet-out/float16/c").exists)
        run.send_signal(signal.SIGTERM)
        output, _ = run.communicate(timeout=120)
    assert (run.returncode, "partial" in output, "Traceback" in output) == (130, True, False), output
    report = load("report.json")
    assert {row["code"] for row in report["samples"]} == {"timeout", None}
    assert "another version of graphnet" in " ".join(report["warnings"])
