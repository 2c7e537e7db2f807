"""What got worse, got better or went missing since an earlier report."""

from dataclasses import dataclass, field

from graphnet_cli.report.merging import differences
from graphnet_cli.results import Report, Result, Run, Verdict

_RANK = {Verdict.PASSED: 0, Verdict.UNVERIFIED: 1, Verdict.FAILED: 2, Verdict.ERROR: 2}


@dataclass(frozen=True)
class Change:
    result: Result
    before: Verdict | None  # None for a sample that the baseline lacks

    def __str__(self) -> str:
        return f"{self.before or 'new'} -> {self.result.verdict}"


@dataclass
class Changes:
    worse: list[Change] = field(default_factory=list)
    better: list[Change] = field(default_factory=list)
    missing: list[Result] = field(default_factory=list)  # rows of the baseline that the run should have had
    of_absent_shards: list[Result] = field(default_factory=list)
    other_dtypes: set[str] = field(default_factory=set)
    other_settings: list[str] = field(default_factory=list)


def compare(report: Report, baseline: Report, stands_for_all_shards: bool) -> Changes:
    earlier = {result.key: result.verdict for result in baseline.samples}
    changes = Changes(other_settings=differences(baseline.runs, report.runs))
    for result in report.samples:
        before = earlier.get(result.key)
        movement = _RANK[result.verdict] - _RANK[before or Verdict.PASSED]
        if movement:
            (changes.worse if movement > 0 else changes.better).append(Change(result, before))
    _account_for_lacking_rows(report, baseline, changes)
    if not stands_for_all_shards:
        changes.of_absent_shards = []
    return changes


def failing(report: Report, changes: Changes | None) -> list[Result]:
    """The results that fail the run."""
    results = report.samples if changes is None else [change.result for change in changes.worse]
    return [result for result in results if result.verdict.fails_run(report.strict)]


def _account_for_lacking_rows(report: Report, baseline: Report, changes: Changes) -> None:
    keys, elsewhere = {result.key for result in report.samples}, set(report.elsewhere)
    names, dtypes = {name for name, _ in keys}, {dtype for _, dtype in keys}
    # A sample that is gone belongs to the shard that would take it if it came back.
    position = {name: at for at, name in enumerate(sorted({*names, *elsewhere, *(r.sample for r in baseline.samples)}))}
    shards_of_baseline = {run.shard for run in baseline.runs}

    def covers(run: Run, dtype: str) -> bool:
        """`validate` takes any dtype. What an earlier release was asked for shows only in its rows."""
        return run.command == "validate" or dtype in (run.dtypes or dtypes or [dtype])

    def selects(run: Run, name: str) -> bool:
        """A listed sample has a row even if it is gone, so a list selects none that lacks one."""
        is_in_shard = not run.shard or shards_of_baseline == {run.shard} or run.shard.takes(position[name])
        return is_in_shard and not run.listed and name not in elsewhere

    for row in baseline.samples:
        runs = [run for run in report.runs if covers(run, row.dtype)]
        # `validate` says "unknown" where it cannot read a sample's dtype, so there only the name counts.
        if row.key in keys or (row.sample in names and any(run.command == "validate" for run in runs)):
            continue
        if not runs:
            changes.other_dtypes.add(row.dtype)
        elif any(selects(run, row.sample) for run in runs):
            changes.missing.append(row)
        elif any(
            run.shard and shards_of_baseline != {run.shard} and (row.sample in elsewhere or not run.listed)
            for run in runs
        ):
            changes.of_absent_shards.append(row)
