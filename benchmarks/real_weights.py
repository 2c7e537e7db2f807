"""The `graphnet` backend on trained weights, beside torch.autocast.

    pip install ".[benchmarks]" && python benchmarks/real_weights.py [PART_OF_A_NAME ...]    # needs espeak-ng

Each model is compiled on its first input, and the errors are the worst on its other inputs. On a CPU both ways add up
half matmuls in float32, as a GPU does.
"""

import argparse
import logging
import warnings

import public_models
import torch
from beside_autocast import (
    DTYPES,
    autocast,
    error_cells,
    like_a_gpu,
    print_header,
    print_row,
    time_ratio,
    within,
    worst_error,
)


class Rows(logging.Handler):
    """The backend logs the row of each check."""

    def __init__(self):
        super().__init__()
        self.rows = []

    def emit(self, record):
        self.rows.append(record.row)


def emulated(graph, examples):
    """The emulation goes inside the backend, where Dynamo does not see it."""

    def run(*args):
        with like_a_gpu():
            return graph.forward(*args)

    return run


def measure(model, calls, expected, dtype, rounds):
    log, checks = logging.getLogger("graphnet"), Rows()
    log.handlers, log.propagate = [checks], False
    log.setLevel(logging.INFO)
    torch.compiler.reset()
    ours = torch.compile(model, backend="graphnet", dynamic=True, options={"dtype": dtype, "backend": emulated})
    theirs = within(like_a_gpu, autocast(model, dtype))
    ours(**calls[0])
    errors = [worst_error(run, calls[1:], expected) for run in (theirs, ours)]
    if missed := [row for row in checks.rows if row.verdict != "passed"]:  # it then runs as it was
        return [f"{errors[0]:.2g}", f"{missed[0].verdict}: {missed[0].message}", "-", "0%", str(len(checks.rows)), "-"]
    count, largest = len(checks.rows), max(reversed(checks.rows), key=lambda row: row.flops)
    ratio = time_ratio(ours, theirs, calls[0], rounds)
    assert len(checks.rows) == count, "a call that was timed needed a check"
    return [*error_cells(*errors), f"{largest.low_flops:.0%}", str(count), f"{ratio:.2f}"]


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("only", nargs="*", default=[""])
    parser.add_argument("--rounds", type=int, default=5, help="of timing, for each row")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print_header("Model", "dtype", "autocast", "Backend", "Error / autocast", "Low FLOPs", "Checks", "Time / autocast")
    for name in (name for name in public_models.MODELS if any(part in name for part in arguments.only)):
        model, calls = public_models.load(name)
        expected = [model(**call) for call in calls[1:]]
        for label, dtype in DTYPES.items():
            print_row(name.partition("/")[2], label, *measure(model, calls, expected, dtype, arguments.rounds))


if __name__ == "__main__":
    main()
