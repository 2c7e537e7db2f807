"""Check the files that flags name as outputs, before the run, so that none takes the place of another file."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from graphnet_cli.diagnostics import UsageError
from graphnet_cli.files.disk import is_same_file, stream_to, writing
from graphnet_cli.files.signed_rules import REPAIRS
from graphnet_cli.sample.folder import FORMAT_FILES, STATE_FOLDER

_FLAGS = ("json", "junit", "markdown", "html", "benchmark_list")


def prepare_outputs(
    flags: dict[str, Any], inputs: Iterable[Path] = (), reports: Sequence[Path] = (), samples: Iterable[Path] = ()
) -> None:
    """Refuse an output that names an input or another output, and make the folders of the rest.

    Only `--json` may name one of the `reports` or the baseline. It holds all their rows, or `Reporter` leaves it out.
    """
    outputs = {f"--{flag.replace('_', '-')}": flags[flag] for flag in _FLAGS if flags.get(flag)}
    read, reports = [*inputs, flags.get("list_file")], [*reports, flags["baseline"]]
    if any(path.is_file() for path in outputs.values()):
        read += [file for sample in samples for file in sample.glob("*") if not _is_a_report(file, outputs.values())]
    for flag, path in outputs.items():
        others = [other for name, other in outputs.items() if name != flag]
        with writing(path):
            if clash := _clash(path, others, read if flag == "--json" else read + reports, flags.get("out")):
                raise UsageError(f"{flag} {path} {clash}; name another file")
    for path in outputs.values():
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)


def _clash(path: Path, outputs: list[Path], read: list[Path | None], out: Path | None) -> str | None:
    if path.is_file() and any(file and is_same_file(path, file) for file in read):
        return "would overwrite a file that this command reads"
    if not stream_to(path) and any(_holds(path, other) for other in outputs):
        return "is given to another flag too"
    if os.path.realpath(path).endswith((".py", *(f"/{name}" for name in FORMAT_FILES))):
        return "is named like a file of a sample or a backend"
    if out and (_holds(path, out / REPAIRS) or _holds(out / STATE_FOLDER, path)):
        return f"is where --out {out} keeps its own files"
    return None


def _is_a_report(file: Path, outputs: Iterable[Path]) -> bool:
    """Tell a report that an earlier run left in a sample's folder from a file of that sample."""
    is_named = any(is_same_file(file, path) and path.is_file() for path in outputs)
    return is_named and file.read_bytes().startswith((b'{\n "schema"', b"## graphnet", b"<?xml", b"<!doctype html>"))


def _holds(outer: Path, inner: Path) -> bool:
    return Path(os.path.realpath(inner)).is_relative_to(os.path.realpath(outer))
