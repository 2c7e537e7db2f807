"""The exit statuses."""

from enum import IntEnum


class Status(IntEnum):
    OK = 0
    FAILURES = 1
    USAGE = 2
    BUG = 3
    INTERRUPTED = 130
