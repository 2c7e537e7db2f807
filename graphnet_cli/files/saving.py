"""One sample in a folder that the user names, as `capture`, `reduce` and `Sample.save` write it.

Such a folder may hold anything, so a file is replaced only if it is as graphnet wrote it.
"""

import json
import os
from contextlib import suppress
from pathlib import Path

from graphnet_cli.files import earlier
from graphnet_cli.files.receipts import Output
from graphnet_cli.files.swap import BYTECODE, FolderSwap
from graphnet_cli.files.written import Checksums, checksums, own_files
from graphnet_cli.options import OUTPUT_NAMES
from graphnet_cli.results import UNREADABLE, parse_record
from graphnet_cli.sample.folder import FORMAT_FILES, MODEL, WRITTEN, Files, write_folder


def save_sample(path: Path, files: Files, replace: bool) -> None:
    """Write a sample with its record, or raise `FileExistsError` if a file would be lost. Other files there stay."""
    if files:
        files = files | {WRITTEN: f"{json.dumps(dict(checksums(files)), indent=4)}\n".encode()}
    if replace:
        discard, path = replaceable_files(path, files), path.resolve()
        FolderSwap.beside(path).replace(path.name, files, {*discard, WRITTEN})
    else:
        write_folder(path, files)


def replaceable_files(path: Path, new: Files) -> set[str]:
    """Return the files that `new` would take the place of, or raise `FileExistsError` for one that is a person's."""
    FolderSwap.beside(path.resolve()).settle()
    if os.path.lexists(path) and not path.is_dir():
        raise FileExistsError(f"{path} is not a folder; move it, or name a new folder")
    present = {entry.name for entry in path.iterdir()} - {BYTECODE, WRITTEN} if path.is_dir() else set()
    record = _record_of(path)
    claimed, own = {name for name, _ in record}, own_files(path, record + checksums(new))
    # Every file of the format counts: a stranger's values.safetensors, left there, would pass for the new sample's.
    at_stake = present & {*FORMAT_FILES, *claimed, *new} if claimed else present
    for name in sorted(at_stake, key=lambda name: (name != MODEL, name not in FORMAT_FILES, name)):
        if name in own.edited or name not in own.files:
            why = "was edited since graphnet wrote it" if name in claimed else "is not as graphnet wrote it"
            raise FileExistsError(f"{path / name} {why}, so it is not replaced; move it, or name a new folder")
    return at_stake


def _record_of(path: Path) -> Checksums:
    if os.path.lexists(path / WRITTEN):
        with suppress(OSError, *UNREADABLE):
            return tuple(parse_record((path / WRITTEN).read_bytes(), dict[str, str]).items())
        return ()
    real = path.resolve()
    for folder in (folder for folder in real.parents if folder.name in OUTPUT_NAMES):
        if receipt := Output(folder.parent, folder.name, real.relative_to(folder).as_posix()).read_receipt():
            return receipt.written
    return earlier.of_saved_sample(path)
