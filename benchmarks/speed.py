"""Time `graphnet convert` beside the work that no converter can skip, and see how its cost grows.

    python benchmarks/speed.py static SAMPLES [--list FILE]   `--check static`, beside parsing the files
    python benchmarks/speed.py run SAMPLES [--list FILE]      the rerun, beside two forward passes
    python benchmarks/speed.py both SAMPLES [--list FILE]     both dtypes with `--benchmark-list`, beside one draw
                                                              of the benchmark's values and six forward passes
    python benchmarks/speed.py cpu SAMPLES [--list FILE]      the CPU time of a sample, for pieces
    python benchmarks/speed.py growth [--check run]           each graph of `graphs.py` at two sizes
    python benchmarks/speed.py scale                          one very large graph, and very many samples
    python benchmarks/speed.py lists                          the memory that a long list literal takes

Times are whole-process wall times with two workers, except for `cpu` and `growth`. A floor is timed on one thread,
halved, and has the import of torch added. Memory is the peak resident size of the largest worker, and of the parent.
`growth` and `lists` end with status 1 if they miss their bound.
"""

import argparse
import ast
import gc
import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import graphs
import numpy as np
import psutil
import torch

from graphnet_cli.batch import worker
from graphnet_cli.batch.job import Job, Task
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.inputs.cases import cases_of
from graphnet_cli.inputs.typed_sample import prepare_as_recorded
from graphnet_cli.options import Options
from graphnet_cli.rules.loader import load_rules
from graphnet_cli.sample import limits
from graphnet_cli.sample.discovery import SampleFinder
from graphnet_cli.sample.folder import CONSTRAINTS, MODEL, WEIGHTS, Folder, read_folder, write_folder
from graphnet_cli.sample.sample import parse_sample

JOBS = 2
MOST_GROWTH = 15  # times the time, for ten times the work
MOST_BYTES = 1e9  # of a worker that reads a list


@dataclass
class Run:
    seconds: float
    worker_bytes: int
    parent_bytes: int
    cpu_seconds: float  # of all its processes
    status: int

    def show(self, what, base=None, note=""):
        ratio = f"{self.seconds / base:5.2f} x {note}" if base else note
        memory = f"worker {self.worker_bytes / 1e9:.2f} GB, parent {self.parent_bytes / 1e6:.0f} MB"
        used = f"{self.cpu_seconds:.1f} s of CPU, {memory}"
        print(f"{what:26}{self.seconds:7.1f} s  {ratio:28}{used}, status {self.status}", flush=True)
        return self.seconds


def high_water_mark(process):
    with suppress(OSError, IndexError):  # Linux keeps the true peak
        return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    return process.memory_info().rss


def convert(out, *arguments):
    options = ["--out", out, "--jobs", JOBS, "--device", "cpu"]
    command = [sys.executable, "-m", "graphnet_cli", "convert", *options, *arguments]
    start, child, parent = time.perf_counter(), 0, 0
    cpu = {}
    run = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while run.poll() is None:
        with suppress(psutil.Error):
            parent = max(parent, high_water_mark(run))
            children = run.children(recursive=True)
            child = max([child, *map(high_water_mark, children)])
            cpu |= {process.pid: sum(process.cpu_times()[:2]) for process in (run, *children)}
            run.wait(0.2)
    return Run(time.perf_counter() - start, child, parent, sum(cpu.values()), run.returncode)


def timed(work, *args):
    start = time.perf_counter()
    work(*args)
    return time.perf_counter() - start


def parse_time(path):
    return sum(timed(ast.parse, (path / name).read_text()) for name in (MODEL, WEIGHTS))


@torch.no_grad()
def two_forwards_time(path):
    """Time a float32 pass and double it. A CPU's own slow half kernels would make any converter look fast."""
    sized = prepare_as_recorded(parse_sample(read_folder(path)))
    interpreter = Arguments(sized.program, cases_of(sized, 0)[0], torch.device("cpu")).interpreter(sized.program)
    for argument in sized.typed.graph.find_nodes(op="placeholder"):
        interpreter.value_of(argument)
    return 2 * timed(interpreter.run_to, sized.typed.graph.output_node())


def replay_time(path):
    generator, records = np.random.RandomState(0), parse_sample(read_folder(path)).records.values()
    return sum(timed(generator.standard_normal, record.shape) for record in records) + 3 * two_forwards_time(path)


def floor(name, measure, paths):
    work = 0.0
    for path in paths:
        gc.disable()
        work += measure(path)
        gc.enable()
    seconds = work / JOBS + timed(subprocess.run, [sys.executable, "-c", "import torch"])
    print(f"{name:26}{seconds:7.1f} s  for {len(paths)} samples", flush=True)
    return seconds


def static(scratch, paths, selection):
    least = floor("floor: parse", parse_time, paths)
    arguments = (scratch / "static", *selection, "--dtype", "bf16", "--check", "static")
    first = convert(*arguments).show("static, bf16", least, "floor")
    convert(*arguments).show("static, unchanged", first, "the first")


def rerun(scratch, paths, selection):
    least = floor("floor: two forward passes", two_forwards_time, paths)
    first = convert(scratch / "run", *selection, "--dtype", "bf16").show("rerun, bf16", least, "floor")
    convert(scratch / "run", *selection, "--dtype", "fp16").show("rerun, fp16", first, "bf16")
    convert(scratch / "run", *selection, "--dtype", "bf16").show("rerun, unchanged", first, "the first")


def both(scratch, paths, selection):
    least = floor("floor: a draw, six passes", replay_time, paths)
    dtypes = ("--dtype", "bf16", "--dtype", "fp16", "--benchmark-list", scratch / "fit.txt")
    convert(scratch / "both", *selection, *dtypes).show("both, for the benchmark", least, "floor")


def cpu_per_sample(scratch, paths, selection):
    """Print the CPU time of one sample. For tiny pieces, this fixed cost is most of the work."""
    run = convert(scratch / "cpu", *selection, "--dtype", "bf16")
    run.show("rerun, bf16")
    seconds = run.cpu_seconds / len(paths)
    print(f"{'CPU time of a sample':26}{seconds:7.3f} s  for {len(paths)} samples, start and rerun included")


def job_seconds(scratch, case, check, repeats):
    """Measure the CPU time of a worker's job. A whole process would hide it behind the seconds it takes to start."""
    (scratch / "rules.yaml").write_text(f"extends: default\n{case.rules}")
    task = Task("convert", ("float16",), Options(check=check), load_rules(scratch / "rules.yaml"))
    times = []
    for _ in range(repeats):
        gc.collect()
        start = time.process_time()
        (outcome,) = worker.run_job(Job(task, "sample", Folder("sample", case.files)), "cpu")
        times.append(time.process_time() - start)
    return min(times), outcome.result


def growth(scratch, check, repeats, only):
    """Convert each growing graph at two sizes to float16, which loses the guards' eps and cannot hold the masks."""
    worker.warm_up()
    print(f"{'':22}{600:8,}{6000:10,}")
    worst = 0.0
    for case in (case for case in graphs.GROWING if not only or case.__name__ in only):
        small, _ = job_seconds(scratch, case(600), check, 3)
        large, result = job_seconds(scratch, case(6000), check, repeats)
        worst = max(worst, large / small)
        verdict = result.code or result.verdict.value
        print(f"{case.__name__:22}{small:8.3f} s{large:8.3f} s{large / small:6.1f} x  {verdict}", flush=True)
    return worst > MOST_GROWTH


def scale(scratch):
    for name, cases in (("operations", [(1, 7000), (1, 70_000)]), ("samples", [(200, 80), (2000, 80)])):
        base = None
        for samples, operations in cases:
            for index in range(samples):
                write_folder(scratch / "scaled/in" / str(index), graphs.operations(operations).files)
            run = convert(scratch / "scaled/out", scratch / "scaled/in", "--dtype", "bf16")
            base = run.show(f"{samples if name == 'samples' else operations:,} {name}", base, "a tenth")
            shutil.rmtree(scratch / "scaled")


def lists(scratch):
    """Measure the memory of reading, in each file, the longest list that is accepted and a list of 9 MB."""
    worst, longest = 0, limits.IN_LONG_LISTS - 10
    for file in (MODEL, WEIGHTS, CONSTRAINTS):
        for item, count in (("1", longest), ("-1", longest // 2), ("1", 2_990_000), ("0.12345", 1_000_000)):
            files = graphs.with_a_list(file, item, count)
            write_folder(scratch / "list/in", files)
            report = scratch / "list/report.json"
            run = convert(scratch / "list/out", scratch / "list/in", "--dtype", "bf16", "--json", report)
            (row,) = json.loads(report.read_text())["samples"]
            run.show(f"{file[:6]} {len(files[file]) / 1e6:.1f} MB of {item}", note=row["code"] or row["verdict"])
            worst = max(worst, run.worker_bytes)
            shutil.rmtree(scratch / "list")
    return worst > MOST_BYTES


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parts = parser.add_subparsers(required=True)
    for name, measure in {"static": static, "run": rerun, "both": both, "cpu": cpu_per_sample}.items():
        part = parts.add_parser(name)
        part.add_argument("samples", type=Path)
        part.add_argument("--list", dest="listed", type=Path)
        part.set_defaults(measure=partial(on_samples, measure))
    for measure in (growth, scale, lists):
        parts.add_parser(measure.__name__).set_defaults(measure=measure)
    part = parts.choices["growth"]
    part.add_argument("--check", choices=("static", "run"), default="static")
    part.add_argument("--repeats", type=int, default=3, help="of the larger graph; the best time counts")
    part.add_argument("--only", nargs="+", choices=[case.__name__ for case in graphs.GROWING])
    options = vars(parser.parse_args())
    torch.set_num_threads(1)
    with TemporaryDirectory() as scratch:
        return options.pop("measure")(Path(scratch), **options)


def on_samples(measure, scratch, samples, listed):
    paths = [entry.path for entry in SampleFinder().discover([samples], listed)]
    measure(scratch, paths, [samples, *(["--list", listed] if listed else [])])


if __name__ == "__main__":
    sys.exit(main())
