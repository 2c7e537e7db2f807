"""The search of `graphnet reduce`, in a process set up as a worker is, so that a verdict is the same as there."""

from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import mkdtemp

import torch

from graphnet_cli.batch.reduce_job import Draft, ReduceJob, SearchProgress
from graphnet_cli.batch.worker import first_device
from graphnet_cli.compilers.calls import Trait
from graphnet_cli.compilers.sandbox import Sandbox
from graphnet_cli.compilers.script import reproducer_of
from graphnet_cli.compilers.steps import CompiledSample
from graphnet_cli.compilers.trial import CompilerTrial, Fault
from graphnet_cli.explanation import Reduction
from graphnet_cli.files.disk import writing
from graphnet_cli.pipeline.reduce import judge_of, reduce_subject
from graphnet_cli.reduction import destination
from graphnet_cli.reduction.notes import notes_on
from graphnet_cli.reduction.subject import Judged, Subject
from graphnet_cli.reduction.trials import Reduced
from graphnet_cli.rules.printer import print_rules
from graphnet_cli.rules.resolved import check_rules
from graphnet_cli.run.session import inference_session
from graphnet_cli.sample.folder import FORMAT_FILES, Files, Folder, read_folder, write_folder
from graphnet_cli.sample.large_files import FileOnDisk
from graphnet_cli.sample.sample import parse_sample


class Reducer:
    """Runs the search, and sends the parent each better result at once, since it may be ended at any moment."""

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
            self.judge, self.sandbox = self._judged_with_the_compiler, Sandbox(job.options.compiler, str(self.device))
            self.sandbox.start()
        self.latest: tuple[CompilerTrial, Fault] | None = None  # of the part that was judged last
        self.found: tuple[CompilerTrial, Fault] | None = None  # of the best part
        self.best: Reduced | None = None
        self.draft: Draft | None = None

    def search(self) -> Draft:
        """Find the smallest failing part, and check it once more in the form in which it will be written."""
        job = self.job
        with inference_session():
            is_thorough = reduce_subject(self.whole, self.judge, job.options, self.device, job.out, self._on_trial)
            assert self.best and self.draft
            sample, original = self.draft.sample, self.draft.original
            against = Folder(str(job.out / destination.ORIGINAL), original) if original else None
            row = self.judge(_case_of(Folder(str(job.out), sample), against)).row
        if job.options.compiler:
            self.sandbox.stop()
        notes, _ = notes_on(self.best, self.whole, is_finished=True, is_thorough=is_thorough)
        if row.code != self.best.row.code:
            news = f"as written, {job.out} gives {row.code or 'a pass'}, not {self.best.row.code}"
            if not job.options.compiler:  # our own checks are deterministic, and a race in a kernel is not
                raise RuntimeError(news)
            row, notes = self.best.row, (*notes, f"{news}: the compiler's fault comes and goes")
        return replace(self.draft, reduction=replace(self.draft.reduction, result=row, notes=notes))

    def _judged_with_the_compiler(self, subject: Subject) -> Judged:
        """Make every call of the whole sample. Of its parts, make only those that have shown the fault."""
        assert subject.against
        options, only = self.job.options, self.found[1].call.trait if self.found else None
        steps = CompiledSample(
            self.job.out.resolve().name, subject.sample, subject.against, options, self.sandbox, only
        )
        if (row := steps.prepare()).compiler:
            steps.compile()
            if only in (None, Trait.TIMED) and not steps.trial.has_failed:
                steps.time()
            row = steps.finish(tries_float32=False)
        self.latest = (steps.trial, steps.trial.fault) if row.compiler and steps.trial.fault else None
        # A dynamic build is compiled at the recorded sizes, so its parts are cut there, and keep their symbols.
        return Judged(row, None, options.dynamic or not (self.latest and self.latest[1].call.dims))

    def _on_trial(self, best: Reduced) -> None:
        is_better, self.best = best is not self.best, best
        if is_better:
            self.found = self.latest
            self.draft = self._draft_of(best)
        self.parent.send(SearchProgress(str(best.row.code), best.calls, self.draft if is_better else None))

    def _draft_of(self, best: Reduced) -> Draft:
        calls_before = self.draft.reduction.calls_before if self.draft else best.calls
        notes = notes_on(best, self.whole, is_finished=False, is_thorough=True)
        reduction = Reduction(str(self.job.out), best.row, calls_before, best.calls, best.is_cut, *notes)
        rules: Files = {destination.RULES: f"{print_rules(self.rules)}\n".encode()} if self.rules.files else {}
        sample, against = best.subject.sample, best.subject.against
        files = {name: file for name, file in sample.folder.files.items() if name in FORMAT_FILES} | rules
        if self.found:
            files |= reproducer_of(*self.found)
            reduction = replace(reduction, script=str(self.job.out / destination.SCRIPT))
        original = self._sendable(against.folder.files) if against else None
        return Draft(reduction, self._sendable(files), original)

    def _sendable(self, files: Files) -> Files:
        """Write a part's values to a file. They are computed as they are read, which only this process can do."""
        unwritten: Files = {name: file for name, file in files.items() if not isinstance(file, bytes | FileOnDisk)}
        if not unwritten:
            return files
        with writing(self.job.out):
            write_folder(folder := Path(mkdtemp(dir=self.scratch), "part"), unwritten)
        return files | read_folder(folder).files


def _case_of(sample: Folder, original: Folder | None) -> Subject:
    with inference_session():
        return Subject(parse_sample(sample), parse_sample(original) if original else None)
