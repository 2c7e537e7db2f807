"""The command line in tests: in this process where that will do, since workers then fork from one import of torch."""

import json
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing import forkserver
from pathlib import Path

import psutil
from builders import command, files, tensor
from click.testing import CliRunner

from graphnet_cli.cli.main import main

STATIC = ("--check", "static", "--jobs", 1)
# Minutes of matmuls, in a few megabytes.
ENDLESS = files("x = (x @ x).tanh()\n" * 3000 + "return (x,)", x=tensor(1500, 1500, std=0.03))


@cache
def start_fork_server():
    """With Dynamo, which each worker would otherwise take seconds to import as it warms up."""
    forkserver.set_forkserver_preload(["graphnet_cli.batch.worker", "torch._dynamo"])
    forkserver.ensure_running()


def invoke(*arguments):
    """The exit status, and all that was printed as one line."""
    status, output = invoke_verbatim(*arguments)
    return status, " ".join(output.split())


def invoke_verbatim(*arguments):
    start_fork_server()
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    return done.exit_code, done.output


@contextmanager
def running(*arguments, **settings):
    """The command as a process that hears Ctrl-C even if pytest runs in the background, and does not outlive a test."""
    process = psutil.Popen(
        command(*arguments),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **settings,
    )
    with process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()  # its workers end with it


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return value


def workers(run):
    return [worker for server in run.children() for worker in server.children()]


def have_ended(processes):
    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return lambda: not any(map(is_alive, processes))


def load(report):
    return json.loads(Path(report).read_bytes())


def untimed_rows(report):
    return [row | {"seconds": None} for row in load(report)["samples"]]


def names(report):
    return [row["sample"] for row in load(report)["samples"]]
