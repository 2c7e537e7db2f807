"""Hand around files that may be too large for memory, without reading them."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from graphnet_cli.diagnostics import Code, Finding, Location, SampleError

_CHUNK_BYTES = 2**24


class LargeFile(ABC):
    @abstractmethod
    def chunks(self) -> Iterator[bytes | memoryview]: ...

    @cached_property
    def checksum(self) -> str:
        total = hashlib.sha256()
        for chunk in self.chunks():
            total.update(chunk)
        return total.hexdigest()


@dataclass(frozen=True)
class FileOnDisk(LargeFile):
    """A file as it was at one moment. A verdict speaks of those bytes, so a file that has since changed is refused."""

    path: Path
    size: int
    times: tuple[int, int]  # a program can set the first back, as `cp -p` does, but not the second

    @classmethod
    def at(cls, path: Path) -> "FileOnDisk":
        status = path.stat()
        return cls(path.absolute(), status.st_size, (status.st_mtime_ns, status.st_ctime_ns))

    def require_unchanged(self) -> None:
        if not self.path.is_file():
            notes = ("it is too large to be sent to a worker, so with --ray every node must see it at this path",)
            raise SampleError(Finding(Code.MISSING_FILE, f"{self.path} is gone", Location(str(self.path)), notes=notes))
        if self.at(self.path) != self:
            message = f"{self.path.name} has changed since its sample was loaded"
            raise SampleError(Finding(Code.MISMATCHED_VALUES, message, Location(str(self.path))))

    def chunks(self) -> Iterator[bytes]:
        self.require_unchanged()
        with self.path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
        self.require_unchanged()


def checksum_of(content: bytes | LargeFile) -> str:
    return content.checksum if isinstance(content, LargeFile) else hashlib.sha256(content).hexdigest()
