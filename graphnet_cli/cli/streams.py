"""Standard output and error as CI has them: a log that a runner reads commands from, and that may take no more."""

import io
import os
import re
from typing import BinaryIO, TextIO

# GitHub Actions obeys `::name::` after the indentation of a line, and the older `##[name]` anywhere in one.
_BEFORE_A_COMMAND = re.compile(r"^[ \t]*(?=::)|##(?=\[)", re.MULTILINE)


def without_commands(text: str) -> str:
    return _BEFORE_A_COMMAND.sub(r"\g<0>\\", text)


class LogStream(io.TextIOBase):
    """Wraps a standard stream. A write that fails is remembered and not raised, so that the run can finish."""

    def __init__(self, stream: TextIO) -> None:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a log in ASCII must survive any sample's name
        self.stream = stream
        self.failure: OSError | None = None

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self.stream.encoding

    @property
    def buffer(self) -> BinaryIO:
        return self.stream.buffer  # click writes shell completions as bytes

    def isatty(self) -> bool:
        return self.stream.isatty()

    def fileno(self) -> int:
        return self.stream.fileno()

    def write(self, text: str) -> int:
        self.write_command(without_commands(text))
        return len(text)

    def write_command(self, text: str) -> None:
        """Write text that the runner is to obey. Whatever it quotes must be escaped already."""
        try:
            self.stream.write(text)
            self.stream.flush()
        except OSError as problem:
            self.failure = problem
            # Python flushes the stream again as it exits, and would change the status if that failed too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
