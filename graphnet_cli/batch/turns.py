"""Workers share a device while they check and compile, and one has it alone while it takes times."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager


class Turns:
    """A readers-writer lock for each device. A worker that waits to be alone goes before newcomers."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.at_work, self.wanting_quiet = Counter[str](), Counter[str]()

    @contextmanager
    def take(self, device: str, alone: bool = False) -> Iterator[None]:
        with self.changed:
            self.wanting_quiet[device] += alone
            self.changed.wait_for(lambda: not (self.at_work if alone else self.wanting_quiet)[device])
            self.at_work[device] += 1
        try:
            yield
        finally:
            with self.changed:
                self.at_work[device] -= 1
                self.wanting_quiet[device] -= alone
                self.changed.notify_all()
