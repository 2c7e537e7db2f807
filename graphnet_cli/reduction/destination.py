"""The folder that `reduce` writes. It replaces only what an earlier `reduce` wrote, and nobody has edited since."""

import json
from collections.abc import Iterable
from pathlib import Path

from graphnet_cli.diagnostics import UsageError
from graphnet_cli.files.disk import writing
from graphnet_cli.files.earlier import REDUCED
from graphnet_cli.files.saving import replaceable_files, save_sample
from graphnet_cli.files.written import read_info
from graphnet_cli.sample.folder import INFO, Files

ORIGINAL = "original"  # the folder of the reduced original, within the reduced sample's
RULES = "rules.yaml"
SCRIPT = "repro.py"  # for a compiler's maintainers
BACKEND = "backend.py"


def require_free(out: Path, sources: Iterable[Path]) -> None:
    for source in sources:
        if out.resolve().is_relative_to(source.resolve()) or source.resolve().is_relative_to(out.resolve()):
            raise UsageError(f"--out {out} overlaps {source}, and originals are never written to; name a new folder")
    for folder in (out, out / ORIGINAL):
        with writing(out):
            is_a_sample = bool(replaceable_files(folder, {}))
        if (is_a_sample and REDUCED not in read_info(folder)) or (folder != out and folder.is_symlink()):
            raise UsageError(f"{folder} holds something other than a result of reduce; name a new --out")


def write(out: Path, sample: Files, original: Files | None) -> None:
    out = out.resolve()  # first, since it may be the current folder, which the swap replaces
    save_sample(out, _marked(sample), replace=True)
    save_sample(out / ORIGINAL, _marked(original) if original else {}, replace=True)


def _marked(files: Files) -> Files:
    content = files[INFO]
    assert isinstance(content, bytes)
    return files | {INFO: f"{json.dumps(json.loads(content) | {REDUCED: True}, indent=4)}\n".encode()}
