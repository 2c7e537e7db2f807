"""Write a file so that a kill or a full disk leaves it whole: the new text, or the old."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from graphnet_cli.diagnostics import UsageError


def replace_file(path: Path, content: str | bytes, draft: Path | None = None) -> None:
    """Write a draft, and rename it. A caller that holds a lock can name the `draft`, so that kills leave only one."""
    content = content.encode() if isinstance(content, str) else content
    if (stream := stream_to(path)) is not None:
        with suppress(BrokenPipeError), open(stream, "wb", closefd=stream == path) as file:
            file.write(content)
        return
    path = Path(os.path.realpath(path))  # a link stays a link
    draft = draft or path.with_name(f".graphnet-{uuid4().hex}")
    try:
        draft.unlink(missing_ok=True)
        draft.write_bytes(content)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def stream_to(path: Path) -> int | Path | None:
    """Return what to open if `path` must be written to and not replaced: a pipe, a device, or a file of the shell's.

    After `>> ci.log`, /dev/stdout is a link to the log. Only the descriptor that the shell passed on knows its end.
    """
    if not path.exists():
        return None
    for descriptor in sorted(int(entry.name) for entry in Path("/dev/fd").iterdir()):
        with suppress(OSError):
            is_writable = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
            if is_writable and os.get_inheritable(descriptor) and os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
    return None if path.is_file() else path


def is_same_file(one: Path, other: Path) -> bool:
    with suppress(OSError, ValueError):
        return one.samefile(other)
    return False


@contextmanager
def writing(place: object) -> Iterator[None]:
    """Turn an `OSError` into a `UsageError` that says what could not be written."""
    try:
        yield
    except OSError as problem:
        raise UsageError(f"cannot write {place}: {problem.strerror or problem}") from problem
