"""The one answer to "did graphnet write this file?": it records a checksum of all that it writes, and compares.

Only the place of the record differs. A saved sample or a reproducer holds its own, an output of `convert` has it in
its receipt, and a line of a rules file ends in it. Where an earlier release left none, `earlier` works one out.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from graphnet_cli.encoding import decode
from graphnet_cli.results import UNREADABLE
from graphnet_cli.sample import limits
from graphnet_cli.sample.folder import INFO, VALUES, Files
from graphnet_cli.sample.large_files import FileOnDisk, LargeFile, checksum_of

Checksums = tuple[tuple[str, str], ...]  # each file's name and SHA-256; a name may have several


@dataclass(frozen=True)
class OwnFiles:
    """The files of a folder that graphnet wrote, as they are now, and the names of those that were edited since."""

    files: Files = field(default_factory=dict)
    edited: tuple[str, ...] = ()


def checksums(files: Files) -> Checksums:
    return tuple((name, checksum_of(content)) for name, content in sorted(files.items()))


def own_files(folder: Path, record: Checksums) -> OwnFiles:
    """Compare a folder with a record of what was written there."""
    files: Files = {name: content for name, _ in record if (content := content_at(folder / name)) is not None}
    edited = (name for name in sorted(files) if not any((name, each) in record for each in _as_saved(files[name])))
    return OwnFiles(files, tuple(edited))


def content_at(path: Path) -> bytes | LargeFile | None:
    """Read a file, unless graphnet cannot have written it: a link, a folder, or a file too large for a sample."""
    with suppress(OSError, ValueError):
        is_plain = path.is_file() and not path.is_symlink()
        if is_plain and path.name == VALUES:
            return FileOnDisk.at(path)
        return path.read_bytes() if is_plain and path.stat().st_size <= limits.FILE_BYTES else None
    return None


def read_info(folder: Path) -> dict[str, Any]:
    """Read a sample's graph_net.json. One that is absent or damaged counts as empty."""
    with suppress(*UNREADABLE):
        if isinstance(content := content_at(folder / INFO), bytes) and isinstance(info := json.loads(content), dict):
            return info
    return {}


def _as_saved(content: bytes | LargeFile) -> Iterator[str]:
    """Yield the checksums that a file may have been saved with. A BOM, or line endings that git changed, is no edit."""
    yield checksum_of(content)
    if isinstance(content, bytes):
        with suppress(UnicodeError):
            yield checksum_of(decode(content).encode())
