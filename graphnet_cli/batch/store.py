"""The `--out` folder: publish whole samples, lose nothing that is there, and remember what is done.

A sample is written under `.graphnet/`, then renamed into place, all under a lock. Its receipt holds the key of the
job and a checksum of each file, so a kill between any two steps, or an edit by hand, only makes it be done again.
"""

import filecmp
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from filelock import FileLock

from graphnet_cli.batch.job import Job, Outcome, Task
from graphnet_cli.batch.origin import Origin, error_spares, outweighs, plan_digest
from graphnet_cli.diagnostics import SampleError, UsageError
from graphnet_cli.files.disk import writing
from graphnet_cli.files.receipts import DRAFT, Output, Receipt, read_receipt, write_receipt
from graphnet_cli.files.swap import FolderSwap
from graphnet_cli.files.written import OwnFiles, checksums, own_files
from graphnet_cli.results import Result, Verdict
from graphnet_cli.sample.discovery import Entry
from graphnet_cli.sample.folder import MODEL, STATE_FOLDER, Files, digest, is_sample, read_folder
from graphnet_cli.sample.large_files import checksum_of

EDITED = "edited"  # the folder below --out for the files that a person changed, and a run then replaced


class Store:
    def __init__(self, out: Path, task: Task, force: bool, warn: Callable[[str], None]) -> None:
        self.out, self.task, self.force, self.warn = out, task, force, warn
        self.state = out / STATE_FOLDER
        self.swap = FolderSwap(out, self.state / "scratch")
        self.turn = threading.Lock()  # our own threads queue here, since one that waits for a file lock sleeps 50 ms

    def open(self, samples: Sequence[Path], mine: Sequence[Entry]) -> None:
        """Refuse an `--out` that would overwrite an original or lead elsewhere, and make the state folder."""
        out, originals = self.out.resolve(), {sample.resolve() for sample in samples}
        if inside := next((path for path in (out, *out.parents) if path in originals), None):
            raise UsageError(f"--out {self.out} is inside the sample {inside}, and originals are never written to")
        for original in sorted(originals):
            if any(original.is_relative_to(out / dtype) for dtype in self.task.dtypes):
                raise UsageError(f"--out {self.out} holds the original {original}, which would be overwritten")
        with writing(f"to --out {self.out}"):
            self._require_no_link(self.state / "lock")
            self._require_no_link(self.swap.scratch)
            self.state.mkdir(parents=True, exist_ok=True)
        with self.locked():
            pass
        for entry in mine:
            self._require_no_namesake(entry)

    def source_of(self, entry: Entry) -> str:
        """Return the path of a sample from `--out`, so that a project can be moved or cached together with that."""
        return os.path.relpath(entry.path.resolve(), self.out.resolve())

    def _require_no_namesake(self, entry: Entry) -> None:
        """Refuse to replace another model's conversion: `a/model` and `b/model` are both named `model`."""
        for output in (Output(self.out, dtype, entry.name) for dtype in self.task.dtypes if not entry.problem):
            receipt = output.read_receipt()
            if not receipt or receipt.source in (None, self.source_of(entry)) or not is_sample(output.folder):
                continue
            with suppress(SampleError):
                if digest(read_folder(entry.path).files) == receipt.sample:
                    continue
            other = Path(os.path.relpath(self.out.resolve() / str(receipt.source)))
            clash = f"{output.folder} is the conversion of {other}, not of {entry.path}"
            if is_sample(other) and not self.force:
                raise UsageError(f"{clash}; convert a folder above both, use another --out, or replace it with --force")
            self.warn(f"{clash}, which now takes its place")

    def recall(self, job: Job, origin: Origin) -> list[Outcome]:
        """Return the earlier outcomes of this very job, as far as their files are still as they were written."""
        if job.task.command == "convert":
            found = (self._recall_output(Output(self.out, dtype, job.name), origin) for dtype in job.task.dtypes)
            return list(filter(None, found))
        receipt = read_receipt(self._verdict_file(job.task, origin))
        is_valid = receipt and receipt.key == origin.key and not self.force
        return [Outcome(receipt.result, warning=receipt.warning)] if is_valid and receipt and receipt.result else []

    def publish(self, outcome: Outcome, task: Task, origin: Origin | None) -> Outcome:
        """Keep an outcome. An error gets no receipt: it may be the machine's, so it is always tried again."""
        row = outcome.result
        if task.command == "convert":
            try:
                return self._publish_output(outcome, origin)
            except SampleError as problem:  # stored values are read as they are copied, and have changed meanwhile
                error = Result.of(row.sample, row.dtype, Verdict.ERROR, problem.finding)
                return self._publish_output(Outcome(error), None)
        if origin:
            with self.locked():
                self._require_no_link(file := self._verdict_file(task, origin))
                key = None if row.verdict is Verdict.ERROR else origin.key
                write_receipt(file, Receipt(key, row, warning=outcome.warning), self.out)
        return outcome

    def _verdict_file(self, task: Task, origin: Origin) -> Path:
        """Return the path of `validate`'s receipt. There is one for each sample, compiler and set of options."""
        return self.state / "validated" / f"{checksum_of(ascii((origin.source, task.options)).encode())[:32]}.json"

    def _recall_output(self, output: Output, origin: Origin) -> Outcome | None:
        receipt = output.read_receipt()
        if receipt is None and output.receipt_file.exists():
            self.warn(f"the receipt {output.receipt_file} is damaged, so {output.name} ({output.dtype}) is done again")
        if receipt and receipt.result and receipt.key == origin.key and not self.force:
            files = output.own_files().files
            if checksums(files) == receipt.written:
                return Outcome(receipt.result, files or None, receipt.matched)
        return None

    def _publish_output(self, outcome: Outcome, origin: Origin | None) -> Outcome:
        """Put a sample in place, take away the output of one that now fails, or leave that alone and note so."""
        output = Output(self.out, outcome.result.dtype, outcome.result.sample)
        with self.locked():
            self._require_no_link(output.folder.parent)
            self._require_no_link(output.receipt_file)
            earlier, own = output.read_receipt(), output.own_files()
            if MODEL in own.files and (reason := self._reason_to_spare(outcome, origin, earlier, own.files)):
                note = f"{output.folder} is an earlier run's, and is left as it was: {reason}"
                row = replace(outcome.result, notes=(*outcome.result.notes, note))
                return replace(outcome, result=row, files=None, is_spared=True)
            self._replace(output, outcome.files or {}, earlier, own)
            if origin and outcome.result.verdict is not Verdict.ERROR:
                write_receipt(output.receipt_file, self._receipt(outcome, origin, earlier), self.out)
            else:
                output.receipt_file.unlink(missing_ok=True)
        return outcome

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep out the other runs that share this `--out`, and first tidy up after one that was killed."""
        with writing(f"to --out {self.out}"), self.turn, FileLock(self.state / "lock"):
            self.swap.settle()
            yield

    def _reason_to_spare(
        self, outcome: Outcome, origin: Origin | None, earlier: Receipt | None, own: Files
    ) -> str | None:
        row = outcome.result
        if row.verdict is Verdict.ERROR:
            return "an error says nothing against it" if error_spares(earlier, row, origin) else None
        if self.force or not (earlier and earlier.result and origin and outweighs(earlier, row, origin, self.task)):
            return None
        is_whole = own.keys() >= {name for name, _ in earlier.written}
        is_repeated = row.evidence != "static" and checksums(outcome.files or {}) == earlier.written
        had = "repaired" if earlier.result.repairs else "rerun"
        return f"it was {had}, and only a full run or --force replaces it" if is_whole and not is_repeated else None

    def _replace(self, output: Output, files: Files, earlier: Receipt | None, own: OwnFiles) -> None:
        self._require_room(output, files, own.files)
        if not files and not own.files:
            return
        new, old = checksums(files), checksums(own.files)
        for name in (name for name, checksum in old if name in own.edited and (name, checksum) not in new):
            self._set_aside(output, name, is_certain=bool(earlier and earlier.written))
        # Whichever of the two a kill leaves in the folder, the next run knows it for ours.
        claim = Receipt(None, None, old + new, source=earlier.source if earlier else None)
        write_receipt(output.receipt_file, claim, self.out)
        try:
            self.swap.replace(f"{output.dtype}/{output.name}", files, discard=own.files)
        except (OSError, SampleError):
            if earlier:  # the swap is undone
                write_receipt(output.receipt_file, earlier, self.out)
            raise

    def _set_aside(self, output: Output, name: str, is_certain: bool) -> None:
        """Copy an edited file away under a new number, which also keeps a model.py from being taken for a sample."""
        file, folder = output.folder / name, self.out / EDITED / output.dtype / output.name
        self._require_no_link(folder)
        folder.mkdir(parents=True, exist_ok=True)
        for copy in (folder / f"{name}.{number}" for number in count(1)):
            if not os.path.lexists(copy):
                (self.out / DRAFT).unlink(missing_ok=True)
                shutil.copy2(file, self.out / DRAFT)
                (self.out / DRAFT).replace(copy)
            if copy.is_file() and filecmp.cmp(file, copy, shallow=False):
                what = "was edited" if is_certain else "has no receipt, and may have been edited"
                self.warn(f"{file} {what}; that version is now {copy}")
                return

    def _receipt(self, outcome: Outcome, origin: Origin, earlier: Receipt | None) -> Receipt:
        row, written = outcome.result, checksums(outcome.files or {})
        plans = {plan_digest(self.task, row)} if written and row.evidence != "static" else set()
        # `--no-repair --rules repairs.yaml` gives the same bytes under other rules. They hold for the first ones too.
        if earlier and (earlier.sample, earlier.written) == (origin.sample, written):
            plans.update(earlier.rerun_under)
        return Receipt(
            origin.key,
            replace(row, seconds=None),  # so that the same run gives the same bytes
            written,
            outcome.matched,
            source=origin.source,
            sample=origin.sample,
            rerun_under=tuple(sorted(plans)),
        )

    def _require_room(self, output: Output, files: Files, own: Files) -> None:
        if not files or output.folder.is_symlink():  # a link is replaced, and what it led to is left alone
            return
        taken = [name for name in files if name not in own and os.path.lexists(output.folder / name)]
        there = own_files(output.folder, checksums({name: files[name] for name in taken}))
        theirs = [output.folder / name for name in taken if name in there.edited or name not in there.files]
        if output.folder.exists() and not output.folder.is_dir():
            theirs = [output.folder]
        if theirs:
            raise UsageError(f"{theirs[0]} would be overwritten, and is not graphnet's; move it, or use another --out")

    def _require_no_link(self, path: Path) -> None:
        if path.resolve() != self.out.resolve() / path.relative_to(self.out):
            raise UsageError(f"{path} goes through a symbolic link, which could lead outside --out; remove the link")
