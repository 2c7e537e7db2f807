"""Replace a sample's folder whole, and keep whatever else its owner has put there."""

import json
import os
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from graphnet_cli.files.disk import replace_file
from graphnet_cli.sample.folder import STATE_FOLDER, Files, write_folder

BYTECODE = "__pycache__"  # left by GraphNet's loader, and stale once the sample changes


@dataclass(frozen=True)
class FolderSwap:
    """Swaps folders below `root`, by way of `scratch` on the same disk.

    The new folder is written aside, two renames put it in place, and what is to be kept moves over. A journal names
    those entries first, so that after a kill at any step `settle` can still bring them home.
    """

    root: Path
    scratch: Path

    @classmethod
    def beside(cls, path: Path) -> "FolderSwap":
        """Make a swap for one folder, given by its resolved path."""
        return cls(path.parent, path.parent / f"{STATE_FOLDER}-{path.name}")

    def replace(self, name: str, files: Files, discard: Collection[str]) -> None:
        """Make `root/name` hold `files`, and all that it holds now but `discard`. An empty folder is removed."""
        self.settle()
        path = self.root / name
        present = path.iterdir() if path.is_dir() and not path.is_symlink() else ()
        kept = [entry.name for entry in present if entry.name not in (*discard, *files, BYTECODE)]
        try:
            write_folder(self.scratch / "new", files)
            replace_file(self.scratch / "journal", json.dumps({"name": name, "kept": kept}))
            path.parent.mkdir(parents=True, exist_ok=True)
            if os.path.lexists(path):
                path.rename(self.scratch / "old")
            if files or kept:
                (self.scratch / "new").rename(path)
            else:
                (self.scratch / "new").rmdir()
        finally:
            self.settle()

    def settle(self) -> None:
        """Finish the latest swap, or undo it if the new folder never got into place."""
        old, journal = self.scratch / "old", self.scratch / "journal"
        if journal.exists() and old.is_dir() and not old.is_symlink():
            self._bring_home(old, **json.loads(journal.read_bytes()))
        journal.unlink(missing_ok=True)  # first, so that a kill in the middle of the next line undoes nothing
        shutil.rmtree(self.scratch, ignore_errors=True)

    def _bring_home(self, old: Path, name: str, kept: list[str]) -> None:
        path = self.root / name
        if not path.resolve().is_relative_to(self.root.resolve()):
            raise OSError(f"{self.scratch} holds files of {path}, which is outside {self.root}")
        if (self.scratch / "new").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            old.rename(path)
        else:
            for entry in [entry for entry in old.iterdir() if entry.name in kept]:
                path.mkdir(parents=True, exist_ok=True)
                entry.rename(path / entry.name)
