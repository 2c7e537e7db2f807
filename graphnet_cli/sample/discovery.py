"""Find the samples below some paths, or the ones that a list names."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from graphnet_cli.diagnostics import Code, Finding, Location, UsageError
from graphnet_cli.encoding import decode
from graphnet_cli.options import HALF_NAMES
from graphnet_cli.sample.folder import STATE_FOLDER, is_sample


@dataclass(frozen=True)
class Entry:
    """A sample's name (its path below PATH) and its folder; or why a listed name has none."""

    name: str
    path: Path
    problem: Finding | None = None


def discover(paths: Sequence[Path], list_file: Path | None = None, out: Path | None = None) -> list[Entry]:
    found = _listed(paths, list_file) if list_file else (entry for path in paths for entry in _walk(path, out))
    entries: dict[str, Entry] = {}
    for entry in found:
        first = entries.setdefault(entry.name, entry)
        if first is not entry and not entry.problem and first.path.resolve() != entry.path.resolve():
            raise UsageError(f"{first.path} and {entry.path} are both named {entry.name}; pass a folder above both")
    if all(entry.problem for entry in entries.values()):
        listed = f" of {list_file}" if list_file else ""
        raise UsageError(f"no sample{listed} found in {', '.join(map(str, paths))}; a sample's folder has a model.py")
    return sorted(entries.values(), key=lambda entry: entry.name)


def original_of(entry: Entry, originals: Path) -> Path:
    """The folder below `originals` that `entry` was converted from."""
    if is_sample(originals):
        return originals
    dtype, _, rest = entry.name.partition("/")
    names = [entry.name, rest] if dtype in HALF_NAMES and rest else [entry.name]
    # A sample given by its own path has lost the folders above it.
    parts = entry.path.absolute().parts
    names += ["/".join(parts[start:]) for start in range(1, len(parts)) if parts[start - 1] in HALF_NAMES]
    return next((originals / name for name in names if is_sample(originals / name)), originals / entry.name)


def _own_name(path: Path) -> str:
    return path.name if path.name not in ("", "..") else path.resolve().name


def _walk(root: Path, out: Path | None) -> Iterator[Entry]:
    if is_sample(root):
        yield Entry(_own_name(root), root)
        return
    outputs = {(out / name).resolve() for name in (".", *HALF_NAMES)} if out else set()

    def refuse_to_skip(problem: OSError) -> None:
        raise UsageError(f"cannot read {problem.filename}: {problem.strerror}")

    for parent, names, _ in os.walk(root, onerror=refuse_to_skip):
        for name in list(names):
            path = Path(parent, name)
            if name in (STATE_FOLDER, ".git") or (path / STATE_FOLDER).is_dir() or path.resolve() in outputs:
                names.remove(name)
            elif is_sample(path):
                yield Entry(path.relative_to(root).as_posix(), path)


def _listed(roots: Sequence[Path], list_file: Path) -> Iterator[Entry]:
    try:
        lines = decode(list_file.read_bytes()).split("\n")
    except (OSError, UnicodeError) as problem:
        raise UsageError(f"cannot read {list_file}: {problem}") from problem
    for number, line in enumerate(lines, 1):
        if text := re.sub(r"(^|\s)#.*", "", line).strip().strip("\"'").replace("\\", "/"):
            yield _find(PurePosixPath(text), roots, Location(str(list_file), number))


def _find(listed: PurePosixPath, roots: Sequence[Path], where: Location) -> Entry:
    if listed.is_absolute() or ".." in listed.parts or "\0" in str(listed):
        return Entry(str(listed), Path(), Finding(Code.REFUSED, f"{listed} is not a path below PATH", where))
    for root in roots:
        # GraphNet's own lists start at its checkout, with `samples/`.
        prefixed = listed.parts[:1] in (("samples",), (_own_name(root),))
        for parts in (listed.parts, listed.parts[1:]) if prefixed else (listed.parts,):
            if is_sample(root.joinpath(*parts)):
                return Entry("/".join(parts) or _own_name(root), root.joinpath(*parts))
    return Entry(str(listed), Path(), Finding(Code.MISSING_FILE, f"{listed} is listed, but is no sample", where))
