"""Ctrl-C, and SIGTERM, with which CI runners cancel a job. Both end a command with status 130."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from graphnet_cli.cli.status import Status


def exit_on_signal() -> AbstractContextManager[None]:
    """Where there is nothing to save. An exception would not do: inside torch's import it turns into a crash."""
    return _handled_by(_leave)


@contextmanager
def exit_on_signal_to_the_end() -> Iterator[None]:
    """For a whole process. Python takes a moment to shut down, and a second Ctrl-C then would print a traceback."""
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
    """Where there are workers to stop and a report to write, which a second signal must not disturb."""

    def __init__(self) -> None:
        self.has_come = False
        self.is_armed = False

    def raised_once(self) -> AbstractContextManager[None]:
        """Signals are noted, and within `armed` the first is raised as a `KeyboardInterrupt`."""
        return _handled_by(self._interrupt)

    @contextmanager
    def armed(self) -> Iterator[None]:
        self.is_armed = True
        try:
            if self.has_come:
                self._interrupt()
            yield
        finally:
            self.is_armed = False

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
    """Returns the earlier handlers. An ignored signal stays so: that is how a shell shields its background jobs."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    heeded = [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]
    return {number: signal.signal(number, lambda *_: handler()) for number in heeded}
