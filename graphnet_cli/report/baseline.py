"""What got worse, got better or went missing since an earlier report."""

from dataclasses import dataclass, field

from graphnet_cli.diagnostics import Code
from graphnet_cli.report import text
from graphnet_cli.report.causes import Cause, causes, key_of
from graphnet_cli.report.merging import differences
from graphnet_cli.results import Report, Result, Run, Verdict

_RANK = {Verdict.PASSED: 0, Verdict.UNVERIFIED: 1, Verdict.FAILED: 2, Verdict.ERROR: 2}
_MOST_DRIFT = 0.1  # of the share that is in the low dtype; repairs move it by a few points from one draw to the next
_MUCH_SLOWER = 2  # times; on a shared machine, a small graph's speedup moves by a third from one run to the next


@dataclass(frozen=True)
class Change:
    result: Result
    before: str  # its verdict in the baseline, or what else has changed; "new" if the baseline lacks the row
    after: str
    fails: bool = False

    def __str__(self) -> str:
        return text.printable(f"{self.before} -> {self.after}")


@dataclass
class Changes:
    worse: list[Change] = field(default_factory=list)
    better: list[Change] = field(default_factory=list)
    slower: list[Change] = field(default_factory=list)
    new_causes: list[Cause] = field(default_factory=list)  # of a compiler's failures
    added: list[str] = field(default_factory=list)  # the samples that the baseline lacks
    missing: list[Result] = field(default_factory=list)  # rows of the baseline that the run should have had
    of_absent_shards: list[Result] = field(default_factory=list)
    not_asked_for: set[str] = field(default_factory=set)  # the dtypes and compilers that only the baseline has
    other_settings: list[str] = field(default_factory=list)


def compare(report: Report, baseline: Report) -> Changes:
    earlier = {result.key: result for result in baseline.samples}
    changes = Changes(other_settings=differences(baseline.runs, report.runs))
    changes.added = sorted({row.sample for row in report.samples} - {row.sample for row in baseline.samples})
    for row in report.samples:
        # What is wrong with a sample before it is compiled is known from a run with no compiler too.
        before = earlier.get(row.key) or (None if row.compiler else earlier.get((row.sample, row.dtype, "")))
        if change := _worsening(before, row, report):
            changes.worse.append(change)
        elif before and (change := _improvement(before, row)):
            changes.better.append(change)
        elif before and (change := _slowing(before, row)):
            changes.slower.append(change)
    known = {key_of(row) for row in baseline.samples if row.compiler and row.compiler.cause}
    if known:
        changes.new_causes = [c for c in causes(report.samples) if c.is_a_compilers and key_of(c.first) not in known]
    changes.worse.sort(key=lambda change: not change.fails)  # a list that is cut short must keep what fails the run
    _account_for_lacking_rows(report, baseline, changes)
    return changes


def failing(report: Report, changes: Changes | None) -> list[Result]:
    """Return the rows that fail the run."""
    if changes is None:
        return [row for row in report.samples if report.is_failed_by(row)]
    return [change.result for change in changes.worse if change.fails]


def _worsening(before: Result | None, row: Result, report: Report) -> Change | None:
    is_lower = _RANK[row.verdict] > _RANK[before.verdict if before else Verdict.PASSED]
    was = before.verdict if before else "new"
    # An original that no longer runs is only `unverified`, since the conversion is not at fault. The change is.
    is_broken = row.code == Code.ORIGINAL_CRASHES and not (before and before.code == row.code)
    is_barred = row.code in report.fail_on and row.verdict is Verdict.UNVERIFIED
    if is_broken or (is_barred and not (before and (before.code == row.code or not before.verdict.is_written))):
        return Change(row, was, f"{row.verdict}[{row.code}]", fails=True)
    if before and (fall := _change_of_share(before, row, sign=-1)):
        return fall
    fails = report.is_failed_by(row)
    return Change(row, was, row.verdict + ("" if fails else " (does not fail the run)"), fails) if is_lower else None


def _improvement(before: Result, row: Result) -> Change | None:
    if _RANK[row.verdict] < _RANK[before.verdict]:
        return Change(row, before.verdict, row.verdict)
    return _change_of_share(before, row, sign=1)


def _slowing(before: Result, row: Result) -> Change | None:
    """Compare speedups and not seconds, since the baseline may come from another machine."""
    old, new = (each.compiler and each.verdict is Verdict.PASSED and each.compiler.speedup for each in (before, row))
    return Change(row, text.times(old), text.times(new)) if old and new and old >= _MUCH_SLOWER * new else None


def _change_of_share(before: Result, row: Result, sign: int) -> Change | None:
    """Return a large rise or fall of the low share. A conversion that stays in float32 passes, so only this shows."""
    if not all(each.verdict.is_written and each.code != Code.ORIGINAL_CRASHES for each in (before, row)):
        return None
    has_flops = 0 not in (before.flops, row.flops)
    old, new = (each.low_flops if has_flops else each.low_values for each in (before, row))
    if old is None or new is None or round(sign * (new - old), 9) <= _MOST_DRIFT:
        return None
    what = "low FLOPs" if has_flops else "low values"
    return Change(row, f"{text.share(old)} {what}", text.share(new), fails=sign < 0)


def _account_for_lacking_rows(report: Report, baseline: Report, changes: Changes) -> None:
    keys, elsewhere = {result.key for result in report.samples}, set(report.elsewhere)
    names, dtypes = {name for name, _, _ in keys}, {dtype for _, dtype, _ in keys}
    judged = {(name, compiler) for name, _, compiler in keys} | {(name, "") for name in names}
    # A sample that is gone belongs to the shard that would take it if it came back.
    position = {name: at for at, name in enumerate(sorted({*names, *elsewhere, *(r.sample for r in baseline.samples)}))}

    def covers(run: Run, row: Result) -> bool:
        """True if the run was asked for this row's dtype and compiler. `validate` takes any dtype."""
        has_dtype = run.command == "validate" or row.dtype in (run.dtypes or dtypes or [row.dtype])
        return has_dtype and row.compiler_name in ("", *(run.compilers if run.command else report.compilers))

    def selects(run: Run, name: str) -> bool:
        """True if the run would have had a row for this sample, were it still there."""
        is_in_shard = not run.shard or baseline.shards == {run.shard} or run.shard.takes(position[name])
        return is_in_shard and (not run.listed or name in report.deleted) and name not in elsewhere

    for row in baseline.samples:
        runs = [run for run in report.runs if covers(run, row)]
        # `validate` says "unknown" where it cannot read a sample's dtype, so there only the name counts.
        is_validated = any(run.command == "validate" for run in runs)
        if row.key in keys or (is_validated and (row.sample, row.compiler_name) in judged):
            continue
        if not runs:
            changes.not_asked_for.add(row.compiler_name or row.dtype)
        elif any(selects(run, row.sample) for run in runs):
            changes.missing.append(row)
        elif report.is_whole and any(
            run.shard and baseline.shards != {run.shard} and (row.sample in elsewhere or not run.listed) for run in runs
        ):
            changes.of_absent_shards.append(row)
