"""One sample in a folder that the user names, as `capture` and `Sample.save` write it.

Such a folder may hold anything, so a file is replaced only if a checksum shows it to be as graphnet wrote it.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from graphnet_cli.encoding import decode
from graphnet_cli.files.receipts import Checksums, Output, checksums, content_at, is_printed_by_us, read_info
from graphnet_cli.files.swap import BYTECODE, FolderSwap
from graphnet_cli.options import OUTPUT_NAMES
from graphnet_cli.reduction import destination
from graphnet_cli.results import UNREADABLE, parse_record
from graphnet_cli.sample.folder import FORMAT_FILES, HASH, MODEL, VALUES, WRITTEN, Files, write_folder
from graphnet_cli.sample.large_files import LargeFile, checksum_of


def save_sample(path: Path, files: Files, replace: bool) -> None:
    """Raises `FileExistsError` rather than lose a file. The user's other files in the folder stay."""
    files = files | {WRITTEN: f"{json.dumps(dict(checksums(files)), indent=4)}\n".encode()}
    if replace and path.is_dir():
        path = path.resolve()
        FolderSwap.beside(path).replace(path.name, files, discard=replaceable_files(path, files))
    else:
        write_folder(path, files)


def replaceable_files(path: Path, new: Files) -> set[str]:
    """The files of the sample in `path`, all unedited. Raises `FileExistsError`, naming one that is not."""
    FolderSwap.beside(path.resolve()).settle()
    present = {entry.name for entry in path.iterdir()} - {BYTECODE, WRITTEN} if path.is_dir() else set()
    written = _written_files(path)
    claimed = {name for name, _ in written}
    # Every file of the format counts: a stranger's values.safetensors, left there, would pass for the new sample's.
    at_stake = present & {*FORMAT_FILES, *claimed, *new} if claimed else present
    for name in sorted(at_stake, key=lambda name: (name != MODEL, name not in FORMAT_FILES, name)):
        allowed = {checksum for file, checksum in written if file == name}
        allowed |= {checksum_of(new[name])} if name in new else set()
        if allowed.isdisjoint(_checksums_as_saved(content_at(path / name))):
            why = "was edited since graphnet wrote it" if name in claimed else "is not as graphnet wrote it"
            raise FileExistsError(f"{path / name} {why}, so it is not replaced; move it, or name a new folder")
    return at_stake


def _written_files(path: Path) -> Checksums:
    """From the best record that the folder has."""
    if os.path.lexists(path / WRITTEN):
        with suppress(OSError, *UNREADABLE):
            return tuple(parse_record((path / WRITTEN).read_bytes(), dict[str, str]).items())
        return ()
    real = path.resolve()
    for folder in (folder for folder in real.parents if folder.name in OUTPUT_NAMES):
        if receipt := Output(folder.parent, folder.name, real.relative_to(folder).as_posix()).read_receipt():
            return receipt.written
    files = {name: content for name in FORMAT_FILES if (content := content_at(path / name)) is not None}
    if destination.MARK in read_info(files):
        return checksums(files) if destination.is_unedited(path) else ()
    return _vouched_for_by_the_graph_hash(files)


def _vouched_for_by_the_graph_hash(files: Files) -> Checksums:
    """Earlier releases left no record. Their values always came with a `call`."""
    model, graph_hash = files.get(MODEL), files.get(HASH)
    if not (isinstance(model, bytes) and isinstance(graph_hash, bytes) and is_printed_by_us(model)):
        return ()
    names = files.keys() - {MODEL} - (set() if "call" in read_info(files) else {VALUES})
    with suppress(UnicodeError):
        return ((MODEL, decode(graph_hash).strip()), *checksums({name: files[name] for name in names}))
    return ()


def _checksums_as_saved(content: bytes | LargeFile | None) -> Iterator[str]:
    """Line endings that git has changed, or a BOM, are no edit."""
    if content is not None:
        yield checksum_of(content)
    if isinstance(content, bytes):
        with suppress(UnicodeError):
            yield checksum_of(decode(content).encode())
