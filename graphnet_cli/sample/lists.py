"""A `--list` file. A line names a sample, or one of its files as `git diff --name-only` prints them."""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from graphnet_cli.diagnostics import Code, Finding, Location, UsageError
from graphnet_cli.encoding import decode
from graphnet_cli.sample.folder import FORMAT_FILES, is_sample

# Git puts a path with unusual characters in double quotes, with C's escapes, and each byte above 127 in octal.
_QUOTED_BY_GIT = re.compile(r'"((?:[^"\\]|\\[abtnvfr"\\]|\\[0-3][0-7]{2})*)"')


@dataclass(frozen=True)
class Line:
    """With neither a `root` nor a `problem`, it names a file that is no sample's, such as a README."""

    name: str  # below `root`, and empty for that folder itself
    root: Path | None = None
    problem: Finding | None = None


def read_list(list_file: Path, roots: Sequence[Path]) -> Iterator[Line]:
    try:
        lines = decode(list_file.read_bytes()).split("\n")
    except (OSError, UnicodeError) as problem:
        raise UsageError(f"cannot read {list_file}: {problem}") from problem
    for number, line in enumerate(lines, 1):
        if typed := re.sub(r"(^|\s)#.*", "", line).strip().strip("\"'").replace("\\", "/"):
            where = Location(str(list_file), number)
            # Git leaves a ` #` in a path as it is, so the whole line is tried before that is taken for a comment.
            whole = _find(PurePosixPath(_unquoted(line)), roots, where)
            yield _find(PurePosixPath(typed), roots, where) if whole.problem and not _is_escaped(line) else whole


def _is_escaped(line: str) -> bool:
    return bool(_QUOTED_BY_GIT.fullmatch(line) and re.search(r"\\[0-3]", line))


def _unquoted(line: str) -> str:
    if quoted := _QUOTED_BY_GIT.fullmatch(line):
        return os.fsdecode(codecs.decode(quoted[1].encode(), "unicode_escape").encode("latin-1"))
    return line


def _find(listed: PurePosixPath, roots: Sequence[Path], where: Location) -> Line:
    if listed.is_absolute() or ".." in listed.parts or "\0" in str(listed):
        return Line(str(listed), problem=Finding(Code.REFUSED, f"{listed} is not a path below PATH", where))
    readings = [(root, parts) for root in roots for parts in _below(root, listed.parts)]
    for root, parts in readings:
        if is_sample(root.joinpath(*parts)):
            return Line("/".join(parts), root)
    for root, parts in readings:
        path = root.joinpath(*parts)
        # A file that is gone is told from a misspelt sample by its name.
        is_file = path.is_file() or path.name in FORMAT_FILES or (path.suffix and len(parts) > 1 and not path.exists())
        if parts and is_file and is_sample(path.parent):
            return Line("/".join(parts[:-1]), root)
    if any((folder / listed).is_file() for root in roots for folder in (root, *root.resolve().parents)):
        return Line(str(listed))
    sample = listed.parent if listed.name in FORMAT_FILES else listed
    return Line(str(sample), problem=Finding(Code.MISSING_FILE, f"{sample} is listed, but is no sample", where))


def _below(root: Path, parts: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """A path may start at PATH or at any folder above it: git's start at the top of the checkout."""
    yield parts
    for above in dict.fromkeys([root.absolute().parts, root.resolve().parts, ("samples",)]):  # as GraphNet's lists do
        yield from (parts[count:] for count in range(1, len(parts) + 1) if parts[:count] == above[-count:])
