"""The folder that `reduce` writes. It replaces only what an earlier `reduce` wrote, and nobody has edited since."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from graphnet_cli.diagnostics import SampleError, UsageError
from graphnet_cli.files.swap import FolderSwap
from graphnet_cli.results import UNREADABLE
from graphnet_cli.sample.folder import FORMAT_FILES, INFO, Files, digest, read_folder

ORIGINAL = "original"  # the folder of the reduced original, within the reduced sample's
RULES = "rules.yaml"
SCRIPT = "repro.py"  # for a compiler's maintainers
MARK = "graphnet_reduced"  # a key of graph_net.json, with the digest of all that was written
_OUR_FILES = (*FORMAT_FILES, RULES, SCRIPT)


def require_free(out: Path, sources: Iterable[Path]) -> None:
    for source in sources:
        if out.resolve().is_relative_to(source.resolve()) or source.resolve().is_relative_to(out.resolve()):
            raise UsageError(f"--out {out} overlaps {source}, and originals are never written to; name a new folder")
    for folder in (out, out / ORIGINAL):
        is_vacant = not os.path.lexists(folder) or (folder.is_dir() and not any(folder.iterdir()))
        if not is_vacant and (not is_unedited(folder) or (folder != out and folder.is_symlink())):
            raise UsageError(f"{folder} holds something other than an unedited result of reduce; name a new --out")


def write(out: Path, sample: Files, original: Files | None) -> None:
    """Files that the user has added to an earlier result stay."""
    out = out.resolve()
    swap = FolderSwap.beside(out)
    swap.replace(out.name, _marked(sample), _OUR_FILES)
    if original or (out / ORIGINAL).exists():
        swap.replace(f"{out.name}/{ORIGINAL}", _marked(original) if original else {}, _OUR_FILES)


def _marked(files: Files) -> Files:
    files = {name: content for name, content in files.items() if name in _OUR_FILES}
    return files | {INFO: _printed(_info(files) | {MARK: _digest(files)})}


def is_unedited(folder: Path) -> bool:
    with suppress(SampleError, KeyError, TypeError, *UNREADABLE):
        files = {name: content for name, content in read_folder(folder).files.items() if name in _OUR_FILES}
        return bool(_info(files)[MARK] == _digest(files))
    return False


def _digest(files: Files) -> str:
    return digest(files | {INFO: _printed({key: value for key, value in _info(files).items() if key != MARK})})


def _info(files: Files) -> dict[str, object]:
    content = files[INFO]
    assert isinstance(content, bytes)
    return dict(json.loads(content))


def _printed(info: dict[str, object]) -> bytes:
    return f"{json.dumps(info, indent=4)}\n".encode()
