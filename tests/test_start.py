"""What a worker imports before and during its first sample. Each import is paid for in every run."""

import subprocess
import sys

from builders import SAMPLES

CONVERT = """
import gc, pathlib, sys
import graphnet_cli.batch.preload
from graphnet_cli.batch import job, worker
from graphnet_cli.options import Options
from graphnet_cli.rules.loader import load_rules
from graphnet_cli.sample.folder import read_folder

worker.warm_up()
task = job.Task("convert", ("bfloat16",), Options(), load_rules("default"))
(outcome,) = worker.run_job(job.Job(task, "sample", read_folder(pathlib.Path(sys.argv[1]))), "cpu")
print(outcome.result.verdict.value, "torch._dynamo" in sys.modules, gc.isenabled())
"""
TWO_WORKERS = """
import os
from graphnet_cli.batch.slots import fork_server
from graphnet_cli.inputs.normal_stream import seeded_stream

def print_size_and_draw():
    print(os.fstat(seeded_stream().file.fileno()).st_size > 0, flush=True)
    next(seeded_stream().read(0, 1))

if __name__ == "__main__":
    for _ in range(2):
        worker = fork_server().Process(target=print_size_and_draw)
        worker.start()
        worker.join()
"""


def printed_by(code, *arguments):
    return subprocess.check_output([sys.executable, "-c", code, *map(str, arguments)], text=True).split()


def test_a_worker_converts_and_reruns_without_importing_dynamo():
    assert printed_by(CONVERT, SAMPLES / "mask_decoder") == ["passed", "False", "True"]


def test_a_worker_finds_the_benchmarks_numbers_that_another_has_drawn(tmp_path):
    (tmp_path / "two.py").write_text(TWO_WORKERS)
    assert subprocess.check_output([sys.executable, tmp_path / "two.py"], text=True).split() == ["False", "True"]


def test_importing_the_script_loads_no_command():
    assert printed_by("import sys, graphnet_cli.__main__; print('click' in sys.modules)") == ["False"]
