"""`graphnet reduce` in the command's own process, set up as a worker is, so that a verdict is the same as there."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from graphnet_cli.batch.worker import first_device, inference_session, warm_up
from graphnet_cli.diagnostics import UsageError
from graphnet_cli.explanation import Reduction
from graphnet_cli.options import Options
from graphnet_cli.pipeline.reduce import judge_of, reduce_case
from graphnet_cli.reduction import destination
from graphnet_cli.reduction.case import Case
from graphnet_cli.reduction.notes import notes_on
from graphnet_cli.reduction.trials import Reduced
from graphnet_cli.rules.printer import print_rules
from graphnet_cli.rules.resolved import check_rules
from graphnet_cli.rules.ruleset import RuleSet
from graphnet_cli.sample.folder import is_sample, read_folder
from graphnet_cli.sample.sample import parse_sample


class Reducer:
    def __init__(
        self,
        sample: Path,
        original: Path | None,
        out: Path,
        dtype: str | None,
        rules: RuleSet,
        options: Options,
        device: str,
    ) -> None:
        warm_up()
        self.out, self.options, self.whole = out, options, _read_case(sample, original)
        self.device = torch.device(first_device(device, (dtype,) if dtype else (), options))
        # The result has another name, so the overrides for this sample become overrides for any.
        resolved, target = check_rules(rules), dtype or ""
        overrides = resolved.for_sample(resolved.name_at(sample, target), target).overrides
        self.rules = replace(rules, overrides=tuple(replace(rule, sample="*") for rule in overrides))
        self.judge = judge_of(out.resolve().name, dtype, check_rules(self.rules), options, self.device)
        self.first: Reduced | None = None
        self.best: Reduced | None = None
        self.is_thorough = True

    def search(self, show: Callable[[str, int], None], is_interrupted: Callable[[], bool]) -> None:
        """`show` is given the code, and the calls of the best so far."""

        def on_trial(best: Reduced) -> None:
            if is_interrupted():  # and a library has swallowed the exception, perhaps to give a wrong verdict
                raise KeyboardInterrupt
            self.first, self.best = self.first or best, best
            show(str(best.row.code), best.calls)

        with inference_session():
            self.is_thorough = reduce_case(self.whole, self.judge, self.options, self.device, self.out, on_trial)

    def write(self, with_rules: bool, is_finished: bool) -> Reduction | None:
        """None if the search ended before it had seen the sample fail."""
        if not self.first or not self.best:
            return None
        case, row = self.best.case, self.best.row
        rules = {destination.RULES: f"{print_rules(self.rules)}\n".encode()} if with_rules else {}
        destination.require_free(self.out, ())  # again, since the search may have taken minutes
        out = self.out.resolve()  # "." will name a folder that has been swapped away
        original = case.against.folder.files if case.against else None
        try:
            destination.write(out, case.sample.folder.files | rules, original)
        except OSError as problem:
            raise UsageError(f"cannot write {self.out}: {problem.strerror or problem}") from problem
        if is_finished:
            out = self.out if is_sample(self.out) else out  # as the user spells it, if that still leads there
            with inference_session():
                row = self.judge(_read_case(out, out / destination.ORIGINAL if original else None)).row
            if row.code != self.first.row.code:
                raise RuntimeError(f"as written, {self.out} gives {row.code or 'a pass'}, not {self.first.row.code}")
        notes = notes_on(self.best, self.whole, is_finished, self.is_thorough)
        return Reduction(str(self.out), row, self.first.calls, self.best.calls, self.best.is_cut, *notes)


def _read_case(sample: Path, original: Path | None) -> Case:
    with inference_session():
        return Case(parse_sample(read_folder(sample)), parse_sample(read_folder(original)) if original else None)
