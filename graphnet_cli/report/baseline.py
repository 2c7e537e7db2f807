"""What got worse or better since an earlier report."""

from dataclasses import dataclass

from graphnet_cli.results import Report, Result, Verdict

_RANK = {Verdict.PASSED: 0, Verdict.UNVERIFIED: 1, Verdict.FAILED: 2, Verdict.ERROR: 2}


@dataclass(frozen=True)
class Change:
    result: Result
    before: Verdict | None  # None for a sample that the baseline lacks

    def __str__(self) -> str:
        return f"{self.before or 'new'} -> {self.result.verdict}"


@dataclass(frozen=True)
class Changes:
    worse: list[Change]
    better: list[Change]


def compare(report: Report, baseline: Report) -> Changes:
    earlier = {result.key: result.verdict for result in baseline.samples}
    changes = Changes([], [])
    for result in report.samples:
        before = earlier.get(result.key)
        movement = _RANK[result.verdict] - _RANK[before or Verdict.PASSED]
        if movement:
            (changes.worse if movement > 0 else changes.better).append(Change(result, before))
    return changes


def failing(report: Report, changes: Changes | None) -> list[Result]:
    """The results that fail the run."""
    results = report.samples if changes is None else [change.result for change in changes.worse]
    return [result for result in results if result.verdict.fails_run(report.strict)]
