"""Ctrl-C, and SIGTERM, with which CI runners cancel a job. Both end a command with status 130."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from graphnet_cli.cli.status import Status


def exit_on_signal() -> AbstractContextManager[None]:
    """End the process at once on a signal. An exception would not do: inside torch's import it turns into a crash."""
    return _handled_by(_leave)


@contextmanager
def exit_on_signal_to_the_end() -> Iterator[None]:
    """Handle signals until the process ends. A second Ctrl-C while Python shuts down would print a traceback."""
    heeded = _handle_with(_leave)
    try:
        yield
    except SystemExit as end:
        for number in heeded if end.code == Status.INTERRUPTED else ():
            signal.signal(number, signal.SIG_IGN)
        raise


def _leave() -> None:
    with suppress(OSError):
        os.write(2, b"\ninterrupted\n")
    os._exit(Status.INTERRUPTED)


class Interruption:
    """Raises only the first signal, so that a second cannot disturb the stopping of workers or the partial report."""

    def __init__(self) -> None:
        self.has_come = False
        self.is_armed = False

    def raised_once(self) -> AbstractContextManager[None]:
        """Note each signal. Within `run`, the first is raised as a `KeyboardInterrupt`."""
        return _handled_by(self._interrupt)

    def run(self, work: Callable[[], None]) -> BaseException | None:
        """Do work that a signal may stop. Return what stopped it, to be raised once the results so far are written."""
        try:
            try:
                self.is_armed = True
                if self.has_come:
                    self._interrupt()
                work()
            finally:
                self.is_armed = False
        except (KeyboardInterrupt, Exception) as problem:
            # A library may turn the KeyboardInterrupt that passes through it into an error of its own.
            return KeyboardInterrupt() if self.has_come else problem
        return None

    def _interrupt(self) -> None:
        self.has_come = True
        if self.is_armed:
            self.is_armed = False
            raise KeyboardInterrupt


@contextmanager
def _handled_by(handler: Callable[[], None]) -> Iterator[None]:
    earlier = _handle_with(handler)
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)


def _handle_with(handler: Callable[[], None]) -> dict[int, Any]:
    """Install a handler, and return the earlier ones. An ignored signal stays so, as in a shell's background job."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    heeded = [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]
    return {number: signal.signal(number, lambda *_: handler()) for number in heeded}
