"""Write a file so that a kill or a full disk leaves it whole: the new text, or the old."""

import os
import shutil
from pathlib import Path
from uuid import uuid4


def replace_file(path: Path, content: str | bytes, draft: Path | None = None) -> None:
    """A caller that holds a lock can name the `draft`, so that those which kills leave behind do not pile up."""
    content = content.encode() if isinstance(content, str) else content
    if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout, has nothing to lose
        path.write_bytes(content)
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
