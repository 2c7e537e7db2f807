"""Time `graphnet convert` on a folder of samples, beside the work that no converter can skip.

    python benchmarks/speed.py SAMPLES [--list FILE] [--only static|run|cpu|scaling]

Times are whole-process wall times with two workers. A floor is timed on one thread, halved, and has the import of
torch added. Memory is the peak resident size of the largest worker, and of the parent.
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
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import torch

from graphnet_cli.run.arguments import Arguments
from graphnet_cli.run.typed_sample import prepare_as_recorded
from graphnet_cli.run.values import Values
from graphnet_cli.sample.discovery import Search
from graphnet_cli.sample.folder import MODEL, WEIGHTS, read_folder, write_folder
from graphnet_cli.sample.sample import parse_sample

JOBS = 2


@dataclass
class Run:
    seconds: float
    worker_bytes: int
    parent_bytes: int
    cpu_seconds: float  # of all its processes

    def show(self, what, base=None, base_name=""):
        ratio = f"{self.seconds / base:5.2f} x {base_name}" if base else ""
        memory = f"worker {self.worker_bytes / 1e9:.2f} GB, parent {self.parent_bytes / 1e6:.0f} MB"
        print(f"{what:26}{self.seconds:7.1f} s  {ratio:28}{memory}", flush=True)
        return self.seconds


def high_water_mark(process):
    with suppress(OSError, IndexError):  # Linux keeps the true peak
        return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    return process.memory_info().rss


def convert(out, *arguments):
    command = [
        sys.executable,
        "-m",
        "graphnet_cli",
        "convert",
        "--out",
        out,
        "--jobs",
        JOBS,
        "--device",
        "cpu",
        *arguments,
    ]
    start, worker, parent = time.perf_counter(), 0, 0
    cpu = {}
    run = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while run.poll() is None:
        with suppress(psutil.Error):
            parent = max(parent, high_water_mark(run))
            children = run.children(recursive=True)
            worker = max([worker, *map(high_water_mark, children)])
            cpu |= {process.pid: sum(process.cpu_times()[:2]) for process in (run, *children)}
            run.wait(0.2)
    if run.returncode:
        print(f"warning: the next run ended with status {run.returncode}")
    return Run(time.perf_counter() - start, worker, parent, sum(cpu.values()))


def timed(work, *args):
    start = time.perf_counter()
    work(*args)
    return time.perf_counter() - start


def parse_time(path):
    return sum(timed(ast.parse, (path / name).read_text()) for name in (MODEL, WEIGHTS))


@torch.no_grad()
def two_forwards_time(path):
    """Twice float32: without half hardware, a CPU's own half kernels would make any converter look fast."""
    sized = prepare_as_recorded(parse_sample(read_folder(path)))
    interpreter = Arguments(sized, Values(), torch.device("cpu")).interpreter(sized)
    for argument in sized.typed.graph.find_nodes(op="placeholder"):
        interpreter.value_of(argument)
    return 2 * timed(interpreter.run_to, sized.typed.graph.output_node())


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


def cpu_per_sample(scratch, paths, selection):
    """For pieces, which are so small that the fixed cost of a sample is most of it."""
    seconds = convert(scratch / "cpu", *selection, "--dtype", "bf16").cpu_seconds / len(paths)
    print(f"{'CPU time of a sample':26}{seconds:7.3f} s  for {len(paths)} samples, start and rerun included")


def chain(layers):
    """A sample of `layers` residual layers, each with a weight of its own."""
    shapes = {"x": [8, 32]} | {f"w{index}": [32, 32] for index in range(layers)}
    body = "".join(
        f"        h{at} = x @ w{at}\n        a{at} = h{at}.tanh_()\n        a{at} += x\n        x = a{at}.softmax(-1)\n"
        for at in range(layers)
    )
    record = (
        'class {0}:\n    name = "{0}"\n    shape = {1}\n    dtype = "torch.float32"\n    mean = 0.0\n    std = 0.2\n'
    )
    texts = {
        MODEL: f"import torch\nclass GraphModule(torch.nn.Module):\n    def forward(self, {', '.join(shapes)}):\n"
        f"{body}        return (x,)\n",
        WEIGHTS: "".join(record.format(name, shape) for name, shape in shapes.items()),
        "graph_net.json": json.dumps({"framework": "torch"}),
    }
    return {name: text.encode() for name, text in texts.items()}


def scaling(scratch, paths, selection):
    for name, cases in (("operations", [(1, 1750), (1, 17500)]), ("samples", [(200, 20), (2000, 20)])):
        base = None
        for samples, layers in cases:
            for index in range(samples):
                write_folder(scratch / "scaled/in" / str(index), chain(layers))
            label = f"{samples if name == 'samples' else 4 * layers:,} {name}"
            base = convert(scratch / "scaled/out", scratch / "scaled/in", "--dtype", "bf16").show(
                label, base, "a tenth"
            )
            shutil.rmtree(scratch / "scaled")


def main():
    parts = {"static": static, "run": rerun, "cpu": cpu_per_sample, "scaling": scaling}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--list", type=Path)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    torch.set_num_threads(1)
    paths = [entry.path for entry in Search().discover([options.samples], options.list)]
    selection = [options.samples, *(["--list", options.list] if options.list else [])]
    with TemporaryDirectory() as scratch:
        for name in [options.only] if options.only else parts:
            parts[name](Path(scratch), paths, selection)


if __name__ == "__main__":
    main()
