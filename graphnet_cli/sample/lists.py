"""A `--list` file. A line names a sample, or one of its files as `git diff --name-only` prints them."""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path, PurePosixPath

from graphnet_cli.diagnostics import Code, Finding, Location, UsageError
from graphnet_cli.encoding import decode
from graphnet_cli.sample.folder import FORMAT_FILES, is_sample

# Git puts a path with unusual characters in double quotes, with C's escapes, and each byte above 127 in octal.
_QUOTED_BY_GIT = re.compile(r'"((?:[^"\\]|\\[abtnvfr"\\]|\\[0-3][0-7]{2})*)"')


@dataclass(frozen=True)
class Root:
    """A folder in which listed names are looked up. `prefix` leads its samples' names if it holds one dtype of many."""

    path: Path
    prefix: str = ""


@dataclass(frozen=True)
class Line:
    """A sample that a list names. With no `path` and no `problem`, it is a file of no sample, such as a README."""

    name: str  # empty for a root that is the sample itself
    path: Path | None = None
    problem: Finding | None = None


def read_list(list_file: Path, roots: Sequence[Root], dtype_folders: Sequence[Root]) -> Iterator[Line]:
    """Yield what each line names below the `roots`, or failing that below the `dtype_folders` in them."""
    try:
        lines = decode(list_file.read_bytes()).split("\n")
    except (OSError, UnicodeError) as problem:
        raise UsageError(f"cannot read {list_file}: {problem}") from problem
    for number, line in enumerate(lines, 1):
        if typed := re.sub(r"(^|\s)#.*", "", line).strip().strip("\"'").replace("\\", "/"):
            where = Location(str(list_file), number)
            # Git leaves a ` #` in a path as it is, so the whole line is tried before that is taken for a comment.
            found = _find(PurePosixPath(_unquoted(line)), roots, dtype_folders, where)
            is_no_path = all(each.problem for each in found) and not _is_escaped(line)
            yield from _find(PurePosixPath(typed), roots, dtype_folders, where) if is_no_path else found


def _is_escaped(line: str) -> bool:
    return bool(_QUOTED_BY_GIT.fullmatch(line) and re.search(r"\\[0-3]", line))


def _unquoted(line: str) -> str:
    if quoted := _QUOTED_BY_GIT.fullmatch(line):
        return os.fsdecode(codecs.decode(quoted[1].encode(), "unicode_escape").encode("latin-1"))
    return line


def _find(listed: PurePosixPath, roots: Sequence[Root], dtype_folders: Sequence[Root], where: Location) -> list[Line]:
    def lacking(name: str) -> Line:
        return Line(name, problem=Finding(Code.MISSING_FILE, f"{name} is listed, but is no sample", where))

    if listed.is_absolute() or ".." in listed.parts or "\0" in str(listed):
        return [Line(str(listed), problem=Finding(Code.REFUSED, f"{listed} is not a path below PATH", where))]
    for places, is_a_file in product((roots, dtype_folders), (False, True)):
        if names := {root: name for root in places if (name := _name_in(root.path, listed, is_a_file)) is not None}:
            lines = [Line(root.prefix + name, root.path / name) for root, name in names.items()]
            if any(root.prefix for root in names) and not any(root.path.name in listed.parts for root in names):
                name = next(iter(names.values()))  # the line names no dtype, so it stands for each
                lines += [lacking(root.prefix + name) for root in places if root.prefix and root not in names]
            return lines
    if any((folder / listed).is_file() for root in roots for folder in (root.path, *root.path.resolve().parents)):
        return [Line(str(listed))]
    return [lacking(str(listed.parent if listed.name in FORMAT_FILES else listed))]


def _name_in(root: Path, listed: PurePosixPath, is_a_file: bool) -> str | None:
    for parts in _below(root, listed.parts):
        path = root.joinpath(*parts)
        if not is_a_file and is_sample(path):
            return "/".join(parts)
        # A file that is gone is told from a misspelt sample by its name.
        is_file = path.is_file() or path.name in FORMAT_FILES or (path.suffix and len(parts) > 1 and not path.exists())
        if is_a_file and parts and is_file and is_sample(path.parent):
            return "/".join(parts[:-1])
    return None


def _below(root: Path, parts: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Yield each way to read a path as one below `root`. Git's paths, for one, start at the top of the checkout."""
    yield parts
    for above in dict.fromkeys([root.absolute().parts, root.resolve().parts, ("samples",)]):  # as GraphNet's lists do
        yield from (parts[count:] for count in range(1, len(parts) + 1) if parts[:count] == above[-count:])
