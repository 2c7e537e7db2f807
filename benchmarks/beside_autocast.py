"""What the benchmarks on a user's model share: errors and times beside those of torch.autocast."""

import time
from contextlib import nullcontext
from statistics import median

import torch
from public_models import DEVICE, error_of

from graphnet_cli.model.half.weight import HalfWeight
from graphnet_cli.run.arithmetic import WideAccumulation

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
# A CPU's time is that of this process, which other work on the machine disturbs less.
CLOCK = time.process_time if DEVICE == "cpu" else lambda: torch.cuda.synchronize() or time.perf_counter()


class Emulation(WideAccumulation):
    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        """A halved weight answers first, and its own kernels then come here."""
        return NotImplemented if HalfWeight in types else super().__torch_dispatch__(kernel, types, args, kwargs)


def like_a_gpu():
    return Emulation() if DEVICE == "cpu" else nullcontext()


def within(context, model):
    def run(**call):
        with context():
            return model(**call)

    return run


def autocast(model, dtype):
    return within(lambda: torch.autocast(DEVICE, dtype), model)


def worst_error(run, calls, expected):
    found = [error_of(want, run(**call)) for call, want in zip(calls, expected, strict=True)]
    return torch.tensor(found).max().item()  # which keeps a NaN


def error_cells(theirs, ours):
    return [f"{theirs:.2g}", f"{ours:.2g}", f"{ours / theirs:.2f}" if theirs < torch.inf else "-"]


def time_ratio(ours, theirs, call, rounds, repeats=1):
    """Return the median ratio of calls that are made in turns."""

    def seconds(run):
        began = CLOCK()
        for _ in range(repeats):
            run(**call)
        return CLOCK() - began

    return median(seconds(ours) / seconds(theirs) for _ in range(rounds))


def print_header(*columns):
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)
