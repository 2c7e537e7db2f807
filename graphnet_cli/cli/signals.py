"""Ctrl-C, and SIGTERM, with which CI runners cancel a job. Both end a command with status 130."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from graphnet_cli.cli.status import Status


def exit_on_signal() -> AbstractContextManager[None]:
    """Where there is nothing to save. An exception would not do: inside torch's import it turns into a crash."""

    def leave() -> None:
        with suppress(OSError):
            os.write(2, b"\ninterrupted\n")
        os._exit(Status.INTERRUPTED)

    return _handled_by(leave)


class Interruption:
    """Where there are workers to stop and a report to write, which a second signal must not disturb."""

    def __init__(self) -> None:
        self.has_come = False
        self.is_armed = True

    def raised_once(self) -> AbstractContextManager[None]:
        return _handled_by(self._interrupt)

    def _interrupt(self) -> None:
        self.has_come = True
        if self.is_armed:
            self.is_armed = False
            raise KeyboardInterrupt


@contextmanager
def _handled_by(handler: Callable[[], None]) -> Iterator[None]:
    """A signal that is ignored stays so: that is how a shell shields its background jobs from Ctrl-C."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    heeded = [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]
    earlier = {number: signal.signal(number, lambda *_: handler()) for number in heeded}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)
