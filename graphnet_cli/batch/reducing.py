"""The search of `graphnet reduce`, in a process set up as a worker is, so that a verdict is the same as there."""

from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import torch

from graphnet_cli.batch.job import Job, Task
from graphnet_cli.batch.reduce_process import Draft, ReduceJob, Trial
from graphnet_cli.batch.worker import first_device
from graphnet_cli.compilers.script import print_script
from graphnet_cli.diagnostics import Code, Finding, SampleError, UsageError
from graphnet_cli.explanation import Reduction
from graphnet_cli.pipeline.reduce import judge_of, reduce_subject
from graphnet_cli.reduction import destination
from graphnet_cli.reduction.notes import notes_on
from graphnet_cli.reduction.subject import Judged, Subject
from graphnet_cli.reduction.trials import Reduced
from graphnet_cli.results import Result, Verdict
from graphnet_cli.rules.printer import print_rules
from graphnet_cli.rules.resolved import check_rules
from graphnet_cli.run.session import inference_session
from graphnet_cli.sample.folder import Files, Folder, read_folder, write_folder
from graphnet_cli.sample.large_files import FileOnDisk
from graphnet_cli.sample.sample import parse_sample


class Reducer:
    """Hands over each better result at once, since its process may be ended at any moment."""

    def __init__(self, job: ReduceJob, scratch: Path, parent: Connection) -> None:
        self.job, self.scratch, self.parent = job, scratch, parent
        self.whole = _case_of(read_folder(job.sample), read_folder(job.original) if job.original else None)
        self.device = torch.device(first_device(job.device, (job.dtype,) if job.dtype else (), job.options))
        # The result has another name, so the overrides for this sample become overrides for any.
        target = job.dtype or ""
        overrides = job.rules.for_sample(check_rules(job.rules).name_at(job.sample, target), target).overrides
        self.rules = replace(job.rules, overrides=tuple(replace(rule, sample="*") for rule in overrides))
        self.judge = judge_of(job.out.resolve().name, job.dtype, check_rules(self.rules), job.options, self.device)
        if job.options.compiler:
            self.judge = self._judged_by_a_worker
        self.best: Reduced | None = None
        self.draft: Draft | None = None

    def search(self) -> Draft:
        """The result, checked as it is to be written."""
        job = self.job
        with inference_session():
            is_thorough = reduce_subject(self.whole, self.judge, job.options, self.device, job.out, self._on_trial)
            assert self.best and self.draft
            sample, original = self.draft.sample, self.draft.original
            against = Folder(str(job.out / destination.ORIGINAL), original) if original else None
            row = self.judge(_case_of(Folder(str(job.out), sample), against)).row
        notes, _ = notes_on(self.best, self.whole, is_finished=True, is_thorough=is_thorough)
        if row.code != self.best.row.code:
            news = f"as written, {job.out} gives {row.code or 'a pass'}, not {self.best.row.code}"
            if not job.options.compiler:  # our own checks are deterministic, and a race in a kernel is not
                raise RuntimeError(news)
            row, notes = self.best.row, (*notes, f"{news}: the compiler's fault comes and goes")
        return replace(self.draft, reduction=replace(self.draft.reduction, result=row, notes=notes))

    def _judged_by_a_worker(self, subject: Subject) -> Judged:
        assert subject.against
        with TemporaryDirectory(dir=self.scratch) as scratch:
            sample, original = (
                replace(each.folder, files=self._sendable(each.folder.files, Path(scratch)))
                for each in (subject.sample, subject.against)
            )
            task = Task("validate", (), self.job.options)
            self.parent.send(Job(task, self.job.out.resolve().name, sample, original, is_timed=False))
            row: Result = self.parent.recv()
        if row.verdict is Verdict.ERROR:
            raise SampleError(Finding(Code(str(row.code)), str(row.message)))
        return Judged(row)

    def _on_trial(self, best: Reduced) -> None:
        is_better, self.best = best is not self.best, best
        if is_better:
            self.draft = self._draft_of(best)
        self.parent.send(Trial(str(best.row.code), best.calls, self.draft if is_better else None))

    def _draft_of(self, best: Reduced) -> Draft:
        calls_before = self.draft.reduction.calls_before if self.draft else best.calls
        notes = notes_on(best, self.whole, is_finished=False, is_thorough=True)
        reduction = Reduction(str(self.job.out), best.row, calls_before, best.calls, best.is_cut, *notes)
        rules: Files = {destination.RULES: f"{print_rules(self.rules)}\n".encode()} if self.rules.files else {}
        sample, against = best.subject.sample, best.subject.against
        # The script of an earlier reduction would show another graph.
        files = {name: file for name, file in sample.folder.files.items() if name != destination.SCRIPT} | rules
        if against and best.row.compiler:
            script = print_script(sample, against, best.row, best.row.compiler.name, self.job.options.seed, self.device)
            files[destination.SCRIPT] = script.encode()
            reduction = replace(reduction, script=str(self.job.out / destination.SCRIPT))
        original = self._sendable(against.folder.files, self.scratch) if against else None
        return Draft(reduction, self._sendable(files, self.scratch), original)

    def _sendable(self, files: Files, scratch: Path) -> Files:
        """A part's values are computed as they are read, which only this process can do. So they go to a file."""
        unwritten: Files = {name: file for name, file in files.items() if not isinstance(file, bytes | FileOnDisk)}
        if not unwritten:
            return files
        try:
            write_folder(folder := Path(mkdtemp(dir=scratch), "part"), unwritten)
        except OSError as problem:
            raise UsageError(f"cannot write beside {self.job.out}: {problem.strerror or problem}") from problem
        return files | read_folder(folder).files


def _case_of(sample: Folder, original: Folder | None) -> Subject:
    with inference_session():
        return Subject(parse_sample(sample), parse_sample(original) if original else None)
