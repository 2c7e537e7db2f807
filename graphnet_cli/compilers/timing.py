"""How many times faster a compiled graph is than eager, on the same values and the same device."""

import time
from collections.abc import Callable
from statistics import median
from typing import Any

import torch

from graphnet_cli.compilers.native import Forward

_WARM_UPS = 2
_FEWEST_ROUNDS, _MOST_ROUNDS = 5, 200
_SECONDS = 1.0  # rounds beyond the fewest stop here


def speedup(eager: Forward, compiled: Forward, make_values: Callable[[], list[Any]], device: torch.device) -> float:
    """Of the medians. The two take turns, so that a clock that ramps up or a busy neighbour slows both alike."""

    def one_round() -> tuple[float, float]:
        return _seconds_of(eager, make_values(), device), _seconds_of(compiled, make_values(), device)

    for _ in range(_WARM_UPS):
        one_round()
    rounds = [one_round() for _ in range(_FEWEST_ROUNDS)]
    while len(rounds) < _MOST_ROUNDS and sum(map(sum, rounds)) < _SECONDS:
        rounds.append(one_round())
    before, after = map(median, zip(*rounds, strict=True))
    return float(before / after)


def _seconds_of(forward: Forward, values: list[Any], device: torch.device) -> float:
    start = now(device)
    forward(*values)
    return now(device) - start


def now(device: torch.device) -> float:
    """A GPU's call returns before its work is done."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()
