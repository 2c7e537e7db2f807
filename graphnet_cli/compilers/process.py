"""Make a worker a place where a compiler behaves as it does in a user's own script."""

import logging
import multiprocessing
import os
import signal
import threading
from contextlib import suppress

import psutil
import torch


def make_ready() -> None:
    if "TORCH_LOGS" not in os.environ:  # Dynamo warns of each graph break at length, and a row has a note on those
        torch._logging.set_logs(dynamo=logging.ERROR)  # type: ignore[attr-defined, unused-ignore]
    _allow_helpers()


def _allow_helpers() -> None:
    """Compilers build and tune in processes of their own. A pool's worker may not start any, which would be a crash."""
    multiprocessing.current_process().daemon = False
    multiprocessing.set_start_method(None, force=True)  # the platform's default, not the one that started this worker
    if multiprocessing.parent_process() and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, _end_with_helpers)


def _end_with_helpers(number: int, frame: object) -> None:
    """A helper that hangs would outlive its worker, and slow down all that is timed afterwards."""
    for helper in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            helper.kill()
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
