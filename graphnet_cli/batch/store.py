"""The `--out` folder: publish whole samples, and remember what is done.

A sample is written under `.graphnet/`, then renamed into place, all under a lock. Its receipt holds the key of the
job and a checksum of each file, so a kill between any two steps, or an edit by hand, only makes it be done again.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from graphnet_cli.batch.job import Outcome
from graphnet_cli.batch.receipts import Output, Receipt, checksums
from graphnet_cli.diagnostics import SampleError, UsageError
from graphnet_cli.results import Verdict
from graphnet_cli.sample.discovery import Entry
from graphnet_cli.sample.folder import STATE_FOLDER, Files
from graphnet_cli.sample.swap import FolderSwap


class Store:
    def __init__(self, out: Path, warn: Callable[[str], None]) -> None:
        self.out, self.state, self.warn = out, out / STATE_FOLDER, warn
        self.swap = FolderSwap(out, self.state / "scratch")

    def open(self, entries: Sequence[Entry], dtypes: Sequence[str]) -> None:
        """Refuse an `--out` that would overwrite an original or lead elsewhere, and make the state folder."""
        out = self.out.resolve()
        originals = {entry.path.resolve() for entry in entries if not entry.problem}
        if inside := next((path for path in (out, *out.parents) if path in originals), None):
            raise UsageError(f"--out {self.out} is inside the sample {inside}, and originals are never written to")
        for original in sorted(originals):
            if any(original.is_relative_to(out / dtype) for dtype in dtypes):
                raise UsageError(f"--out {self.out} holds the original {original}, which would be overwritten")
        with self._writing():
            self._require_no_link(self.state / "lock")
            self._require_no_link(self.swap.scratch)
            self.state.mkdir(parents=True, exist_ok=True)
        with self.locked():
            pass

    def recall(self, name: str, dtype: str, key: str) -> Outcome | None:
        """The earlier outcome of this very job, if its output is still as it was written."""
        output = Output(self.out, dtype, name)
        receipt = output.read_receipt()
        if receipt is None and output.receipt_file.exists():
            self.warn(f"the receipt {output.receipt_file} is damaged, so {name} ({dtype}) is done again")
        if receipt and receipt.result and receipt.key == key:
            files = output.own_files()
            if checksums(files) == receipt.written:
                return Outcome(receipt.result, files or None, receipt.matched)
        return None

    def publish(self, outcome: Outcome, key: str | None) -> None:
        """Put a sample in place, or take away the earlier output of one that is now not written."""
        result, files = outcome.result, outcome.files or {}
        output = Output(self.out, result.dtype, result.sample)
        with self.locked():
            self._require_no_link(output.folder.parent)
            self._require_no_link(output.receipt_file)
            own = output.own_files()
            self._require_room(output, files, own)
            if files or own:
                # Whichever of the two a kill leaves in the folder, the next run knows it for ours.
                output.write_receipt(Receipt(None, None, checksums(own) + checksums(files)))
                self.swap.replace(f"{output.dtype}/{output.name}", files, discard=own)
            # An error may be the machine's and not the sample's, so it is always tried again.
            if key and result.verdict is not Verdict.ERROR:
                untimed = replace(result, seconds=None)  # so that the same run gives the same bytes
                output.write_receipt(Receipt(key, untimed, checksums(files), outcome.matched))
            else:
                output.receipt_file.unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Excludes the other runs that share this `--out`, and first tidies up after one that was killed."""
        with self._writing(), FileLock(self.state / "lock"):
            self.swap.settle()
            yield

    def _require_room(self, output: Output, files: Files, own: Files) -> None:
        if not files or output.folder.is_symlink():  # a link is replaced, and what it led to is left alone
            return
        taken = [name for name in files if name not in own and os.path.lexists(output.folder / name)]
        theirs = [output.folder / name for name in taken if not output.holds(name, files[name])]
        if output.folder.exists() and not output.folder.is_dir():
            theirs = [output.folder]
        if theirs:
            raise UsageError(f"{theirs[0]} would be overwritten, and is not graphnet's; move it, or use another --out")

    def _require_no_link(self, path: Path) -> None:
        if path.resolve() != self.out.resolve() / path.relative_to(self.out):
            raise UsageError(f"{path} goes through a symbolic link, which could lead outside --out; remove the link")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as problem:
            place = problem.filename or f"to --out {self.out}"
            raise UsageError(f"cannot write {place}: {problem.strerror or problem}") from problem
        except SampleError as problem:  # stored values are read as they are written
            raise UsageError(f"cannot write to --out {self.out}: {problem}") from problem
