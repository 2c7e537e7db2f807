"""Check the files that flags name as outputs, before the run, so that none takes the place of another file."""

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
    read, reports = [*inputs, *filter(None, [flags.get("list_file")])], [*reports, *filter(None, [flags["baseline"]])]
    if any(path.is_file() for path in outputs.values()):
        read += [file for sample in samples for file in sample.glob("*") if not _is_an_earlier_output(file, outputs)]
    for flag, path in outputs.items():
        with writing(path):
            others = [] if stream_to(path) else [other for other in outputs if other != flag]
            if other := next((other for other in others if _holds(path, outputs[other])), None):
                raise UsageError(f"{flag} {path} is given to another flag too, {other}; name another file")
            if path.is_file() and any(
                is_same_file(path, file) for file in (*read, *(reports if flag != "--json" else ()))
            ):
                raise UsageError(f"{flag} {path} would overwrite a file that this command reads; name another file")
            if {path.name, path.resolve().name} & {*FORMAT_FILES}:
                raise UsageError(f"{flag} {path} has the name of a sample's file; name another file")
            if (out := flags.get("out")) and (_holds(path, out / REPAIRS) or _holds(out / STATE_FOLDER, path)):
                raise UsageError(f"{flag} {path} is where --out {out} keeps its own files; name another file")
    for path in outputs.values():
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)


def _is_an_earlier_output(file: Path, outputs: dict[str, Path]) -> bool:
    """Tell a report that an earlier run left in a sample's folder from a file of that sample."""
    if not any(path.name == file.name for path in outputs.values()) or not file.is_file():
        return False
    return file.read_bytes().startswith((b'{\n "schema"', b"## graphnet", b"<?xml", b"<!doctype html>"))


def _holds(outer: Path, inner: Path) -> bool:
    return is_same_file(outer, inner) or inner.resolve().is_relative_to(outer.resolve())
