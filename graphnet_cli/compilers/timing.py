"""Time eager and a compiled graph fairly: in turns, on the same values, and on the same core."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from statistics import median

import psutil
import torch

_WARM_UPS = 2
MOST_ROUNDS = 200
# Timing ends at the first of these pairs of rounds and seconds that it has reached. A fast graph is called a few
# hundred times and a slow one seven, since some backends change to another path once they are warm.
_ENOUGH = ((MOST_ROUNDS, 0.0), (30, 1.0), (7, 5.0))


def medians(one_round: Callable[[int], tuple[float, float]], most_seconds: float) -> tuple[float, float]:
    """Return the typical seconds of each side. They take turns, so that a busy neighbour slows both alike."""
    rounds, spent = list[tuple[float, float]](), 0.0
    while not any(len(rounds) >= count and spent >= seconds for count, seconds in (*_ENOUGH, (1, most_seconds))):
        rounds.append(one_round(len(rounds)))
        spent += sum(rounds[-1])
    eager, compiled = map(median, zip(*rounds[_WARM_UPS:] or rounds, strict=True))
    return float(eager), float(compiled)


@contextmanager
def on_one_core(caveats: list[str]) -> Iterator[None]:
    """Confine every thread and helper, since a compiler's runtime may ignore torch's thread count."""
    torch.set_num_threads(1)
    can_confine, others = hasattr(os, "sched_setaffinity"), time.process_time() - time.thread_time()
    cores, start = os.sched_getaffinity(0) if can_confine else None, time.process_time()
    _confine(cores and {psutil.Process().cpu_num()})
    try:
        yield
    finally:
        _confine(cores)
    if time.process_time() - time.thread_time() - others > (time.process_time() - start) / 10:
        shared = "had to share eager's one core" if can_confine else "this system cannot confine to eager's one core"
        caveats.append(f"the compiler was timed with threads of its own, which {shared}; tell it to use one thread")


def _confine(cores: set[int] | None) -> None:
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)) if cores else ():
        with suppress(psutil.Error, ProcessLookupError):
            for thread in process.threads():
                os.sched_setaffinity(thread.id, cores or ())
