"""Reduce one sample: see how it fails, then search for its smallest part that fails in the same way."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from graphnet_cli.diagnostics import Code, UsageError
from graphnet_cli.options import Options
from graphnet_cli.pipeline.convert import convert_sample
from graphnet_cli.pipeline.validate import validate_sample
from graphnet_cli.reduction.destination import ORIGINAL
from graphnet_cli.reduction.search import PartSearch
from graphnet_cli.reduction.subject import Judge, Judged, Subject
from graphnet_cli.reduction.trials import OF_DRIFT, PartTrials, Reduced
from graphnet_cli.results import Result, Verdict
from graphnet_cli.rules.resolved import ResolvedRules


def judge_of(name: str, dtype: str | None, rules: ResolvedRules, options: Options, device: torch.device) -> Judge:
    """Return a function that judges a subject as `convert` would with `dtype`, or as `validate` would without."""

    def judge(subject: Subject) -> Judged:
        if dtype in (None, "float32", subject.sample.converted_to):
            row, found = validate_sample(name, subject.sample, subject.against, options, device)
        else:
            (conversion,) = convert_sample(name, subject.sample, [str(dtype)], rules, options, device)
            row, found = conversion.result, conversion.check
        errors = found.deciding.errors if found.deciding else {}
        first_off = next((node for node in errors if errors[node] > found.metric.tolerance), None)
        return Judged(row, first_off, found.deciding is not None and not found.deciding.case.dims)

    return judge


def reduce_subject(
    whole: Subject, judge: Judge, options: Options, device: torch.device, out: Path, on_trial: Callable[[Reduced], None]
) -> bool:
    """Search, and tell `on_trial` the best so far. Return False if the part was too large to try without each call."""
    row, first_off, is_at_recorded_sizes = judge(whole)
    options = replace(options, dims={}) if is_at_recorded_sizes else options
    if row.verdict is Verdict.PASSED:
        raise UsageError(_nothing_to_reduce(whole, row))
    if row.code == Code.SIZE_FIXED:
        raise UsageError(f"there is nothing to reduce, since --dim is the cause: {row.file}:{row.line}: {row.message}")
    paths = [str(out / ORIGINAL), str(out)] if whole.against else [str(out)]
    search = PartSearch(PartTrials(whole, row, judge, options, device, paths, on_trial))
    search.run(first_off if row.code in OF_DRIFT else None)
    return search.is_thorough


def _nothing_to_reduce(whole: Subject, row: Result) -> str:
    """Say that the sample does not fail, and name the flag that may be missing if it was only checked alone."""
    said = f"{whole.sample.folder.path} does not fail in {row.dtype}, so there is nothing to reduce"
    if row.dtype == "float32":
        return f"{said}; to keep a failure of its conversion, give --dtype bf16 or fp16"
    if whole.sample.converted_to == row.dtype and not whole.against:
        return f"{said}; to compare its values too, give --against ORIGINAL"
    return said
