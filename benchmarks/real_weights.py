"""The `graphnet` backend on trained weights, beside torch.autocast and `.to(dtype)`.

    pip install ".[benchmarks]" && python benchmarks/real_weights.py [PART_OF_A_NAME ...]    # needs espeak-ng

Each graph is checked on a model's first input, and the errors are the worst on its other inputs. On a CPU they are
measured with half matmuls accumulated in float32, as on a GPU. Times are those of the device's own kernels.
"""

import argparse
import copy
import logging
import time
import warnings
from contextlib import nullcontext

import public_models
import torch
import transformers

from graphnet_cli.run.devices import WideAccumulation

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
COLUMNS = (
    *("Model", "dtype", "`.to(dtype)`", "autocast", "graphnet", "It reports", "Low FLOPs", "Time / `.to(dtype)`"),
    *("At 1.1 × autocast: reports", "Low FLOPs"),  # noqa: RUF001
)


class Rows(logging.Handler):
    """The backend logs the row of each graph that it checks."""

    def __init__(self):
        super().__init__()
        self.rows = []

    def emit(self, record):
        self.rows.append(record.row)


def like_a_gpu():
    return WideAccumulation() if DEVICE == "cpu" else nullcontext()


class Compiled:
    """The emulation goes inside the backend, where Dynamo does not see it."""

    def __init__(self, model, first, **options):
        self.kernels, log, handler = like_a_gpu, logging.getLogger("graphnet"), Rows()
        torch.compiler.reset()
        self.run = torch.compile(model, backend="graphnet", dynamic=True, options=options | {"backend": self.wrap})
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        with warnings.catch_warnings(action="ignore"):
            self.run(first)
        log.removeHandler(handler)
        self.row = max(handler.rows, key=lambda row: row.flops)

    def wrap(self, graph, examples):
        def run(*args):
            with self.kernels():
                return graph.forward(*args)

        return run

    def figures(self):
        return [f"{self.row.error:.2g}", f"{self.row.low_flops:.0%}"] if self.row.verdict == "passed" else ["-", "0%"]


def as_dtype(inputs, dtype):
    return {name: x.to(dtype) if x.is_floating_point() else x for name, x in inputs.items()}


def errors(run, inputs, expected):
    found = [((run(x).float() - y).norm() / y.norm()).item() for x, y in zip(inputs, expected, strict=True)]
    return torch.tensor(found)  # whose `max` keeps a NaN


def time_ratio(ours, theirs, seconds):
    """Of the fastest calls, taken in turns."""
    fastest, end = [float("inf")] * 2, time.perf_counter() + seconds
    while time.perf_counter() < end:
        for at, run in enumerate((ours, theirs)):
            began = time.perf_counter()
            run().sum().item()
            fastest[at] = min(fastest[at], time.perf_counter() - began)
    return fastest[0] / fastest[1]


def measure(model, inputs, expected, dtype, seconds):
    half = copy.deepcopy(model).to(dtype)
    with like_a_gpu():
        by_cast = errors(lambda x: half(as_dtype(x, dtype)), inputs[1:], expected[1:])
        with torch.autocast(DEVICE, dtype):
            by_autocast = errors(model, inputs, expected)
    theirs = [f"{found.max():.2g}" for found in (by_cast, by_autocast[1:])]
    ours = Compiled(model, inputs[0], dtype=dtype)
    if ours.row.verdict != "passed":  # it runs as it was, so there is nothing of ours to measure
        return [*theirs, ours.row.verdict.value, *ours.figures(), "-", *ours.figures()]
    with torch.compiler.set_stance("fail_on_recompile"):
        by_us = errors(ours.run, inputs[1:], expected[1:])
    ours.kernels, low = nullcontext, as_dtype(inputs[0], dtype)
    ratio = f"{time_ratio(lambda: ours.run(inputs[0]), lambda: half(low), seconds):.2f}" if seconds else "-"
    # Where autocast gives NaN there is no error to match, and the default tolerance stands.
    tolerance = 1.1 * by_autocast[0].item()
    strict = Compiled(model, inputs[0], dtype=dtype, tolerance=tolerance) if tolerance < 1 else ours
    return [*theirs, f"{by_us.max():.2g}", *ours.figures(), ratio, *strict.figures()]


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("only", nargs="*", default=[""])
    parser.add_argument("--seconds", type=float, default=4, help="to spend on timing each row; 0 for none")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.backends.cudnn.conv.fp32_precision = "ieee"  # the reference must not be TF32
    print(f"| {' | '.join(COLUMNS)} |\n" + "| --- " * len(COLUMNS) + "|")
    for name in (name for name in public_models.MODELS if any(part in name for part in arguments.only)):
        model, inputs = public_models.load(name)
        model, inputs = model.to(DEVICE), [{key: x.to(DEVICE) for key, x in item.items()} for item in inputs]
        expected = [model(x) for x in inputs]
        for label, dtype in (("bf16", torch.bfloat16), ("fp16", torch.float16)):
            cells = measure(model, inputs, expected, dtype, arguments.seconds)
            print(f"| {' | '.join([name.partition('/')[2], label, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
