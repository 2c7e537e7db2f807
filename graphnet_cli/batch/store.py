"""The `--out` folder: publish whole samples, and remember what is done.

A sample is written under `.graphnet/`, then renamed into place, all under a lock. Its receipt holds the key of the
job and a digest of the files, so a kill between any two steps, or an edit by hand, only makes it be done again.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock

from graphnet_cli.batch.job import Outcome
from graphnet_cli.diagnostics import SampleError, UsageError
from graphnet_cli.results import Result, Verdict
from graphnet_cli.sample.discovery import Entry
from graphnet_cli.sample.folder import STATE_FOLDER, digest, is_sample, read_folder, write_folder


class OutputError(UsageError):
    """`--out` cannot be written to."""


class Store:
    def __init__(self, out: Path) -> None:
        self.out, self.state = out, out / STATE_FOLDER

    def open(self, entries: Sequence[Entry], dtypes: Sequence[str]) -> None:
        """Refuse an `--out` that would overwrite an original or lead elsewhere, and make the state folder."""
        out = self.out.resolve()
        originals = {entry.path.resolve() for entry in entries if not entry.problem}
        if inside := next((path for path in (out, *out.parents) if path in originals), None):
            raise OutputError(f"--out {self.out} is inside the sample {inside}, and originals are never written to")
        for original in originals:
            if any(original.is_relative_to(out / dtype) for dtype in dtypes):
                raise OutputError(f"--out {self.out} holds the original {original}, which would be overwritten")
        with self._writing():
            self._require_no_link(self.state / "lock")
            self.state.mkdir(parents=True, exist_ok=True)
        with self._locked():
            pass

    def recall(self, name: str, dtype: str, key: str) -> Result | None:
        """The earlier result of this very job, if its output is still as it was written."""
        with suppress(OSError, ValueError, KeyError, TypeError, SampleError):
            receipt = json.loads(self._receipt(name, dtype).read_bytes())
            if receipt["key"] == key and receipt["files"] == self._digest(self.out / dtype / name):
                return Result.from_row(receipt["result"])
        return None

    def publish(self, outcome: Outcome, key: str | None) -> None:
        """Put a sample in place, or take away the earlier output of one that is now not written."""
        result, files = outcome.result, outcome.files
        destination, receipt = self.out / result.dtype / result.sample, self._receipt(result.sample, result.dtype)
        with self._locked() as scratch:
            self._require_no_link(destination.parent)
            self._require_no_link(receipt.parent)
            receipt.unlink(missing_ok=True)
            if files:
                write_folder(scratch / "new", files)
                destination.parent.mkdir(parents=True, exist_ok=True)
            self._replace(destination, scratch / "new" if files else None, scratch / "old")
            # An error may be the machine's and not the sample's, so it is always tried again.
            if key and result.verdict is not Verdict.ERROR:
                record = {"key": key, "files": digest(files) if files else None, "result": asdict(result)}
                (scratch / "receipt").write_text(json.dumps(record))
                receipt.parent.mkdir(exist_ok=True)
                (scratch / "receipt").replace(receipt)

    def _replace(self, destination: Path, new: Path | None, old: Path) -> None:
        if destination.is_symlink() or destination.exists():
            destination.rename(old)
        if new:
            new.rename(destination)
        if old.is_dir() and not old.is_symlink():
            for nested in [path for path in old.iterdir() if path.is_dir() and path.name != "__pycache__"]:
                destination.mkdir(exist_ok=True)
                nested.rename(destination / nested.name)  # other samples, which lie below this one

    def _receipt(self, name: str, dtype: str) -> Path:
        return self.state / dtype / f"{hashlib.sha256(ascii(name).encode()).hexdigest()[:32]}.json"

    def _digest(self, folder: Path) -> str | None:
        return digest(read_folder(folder).files) if is_sample(folder) else None

    def _require_no_link(self, path: Path) -> None:
        if path.resolve() != self.out.resolve() / path.relative_to(self.out):
            raise OutputError(f"{path} goes through a symbolic link, which could lead outside --out; remove the link")

    @contextmanager
    def _locked(self) -> Iterator[Path]:
        """Yields an empty scratch folder. Whatever was in it was left by a run that was killed."""
        scratch = self.state / "scratch"
        with self._writing(), FileLock(self.state / "lock"):
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            try:
                yield scratch
            finally:
                shutil.rmtree(scratch, ignore_errors=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as problem:
            raise OutputError(f"cannot write to --out {self.out}: {problem.strerror or problem}") from problem
