"""What is to be said of a run as a whole. Every format shows these, and the exit status follows from them too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from graphnet_cli.report import census, speedups, text
from graphnet_cli.report.baseline import Changes
from graphnet_cli.report.merging import absent_shards
from graphnet_cli.results import Report


@dataclass(frozen=True)
class Remark:
    message: str
    items: Sequence[str] = ()
    fails_as: str | None = None  # a short name, if it fails the run


def remarks(report: Report, changes: Changes | None) -> list[Remark]:
    return [*_of_coverage(report), *(_of_baseline(report, changes) if changes else ())]


def figures(report: Report) -> list[str]:
    """Word the census on the benchmark's values, and how each compiler did."""
    return [*census.sentences(report), *speedups.sentences(report)]


def warnings(report: Report, changes: Changes | None) -> list[str]:
    found = [*report.warnings, *_idle_patterns(report)]
    if changes and changes.other_settings:
        found.append(f"the baseline and this run were made with different {', '.join(changes.other_settings)}")
    if changes and changes.not_asked_for:
        found.append(f"the baseline also has rows in {', '.join(sorted(changes.not_asked_for))}, and this run has none")
    return found


def _of_coverage(report: Report) -> Iterator[Remark]:
    absent, is_merged = absent_shards(report), len(report.runs) > 1
    lacks_shards = (is_merged or (report.is_whole and report.strict)) and bool(absent or report.elsewhere)
    since = all(run.changed_since for run in report.runs) and next((run.changed_since for run in report.runs), None)
    if lacks_shards:
        which = f"Shards are absent ({', '.join(absent)})" if absent else "Some samples are in none of the shards"
        yield Remark(f"{which}, so this report is partial.", [] if absent else report.elsewhere, "partial")
    elif absent:
        others = text.plural(len(report.elsewhere), "sample")
        yield Remark(f"This is shard {report.runs[0].shard} alone; the other shards hold {others}.")
    if not all(run.finished for run in report.runs) or not (report.complete or lacks_shards):
        advice = " Run it again to resume." if all(run.is_resumable for run in report.runs if not run.finished) else ""
        yield Remark(f"The run was cut short, so this report is partial.{advice}", (), "partial")
    elif not report.samples and not report.elsewhere and since:
        rest = "Nothing is left to check of what" if report.deleted or report.unconverted else "No sample"
        yield Remark(f"{rest} has changed since {since}.")
    elif not report.samples and not (report.runs and all(run.shard for run in report.runs)):
        yield Remark("This report has no samples.", (), "empty")
    if report.deleted:
        yield Remark(f"Samples that were deleted: {len(report.deleted):,}", report.deleted)
    if report.unconverted:
        yield Remark(f"Originals with no conversion: {len(report.unconverted):,}", report.unconverted)


def _of_baseline(report: Report, changes: Changes) -> Iterator[Remark]:
    if missing := [text.label(row) for row in changes.missing]:
        message = f"In the baseline, but missing from this run: {len(missing):,}"
        yield Remark(message, missing, "missing" if report.strict else None)
    if others := [text.label(row) for row in changes.of_absent_shards]:
        yield Remark(f"In the baseline, but in shards that are absent: {len(others):,}", others, "absent-shards")
    if slower := [f"{text.label(change.result)}: speedup {change}" for change in changes.slower]:
        yield Remark(f"Much slower than the baseline: {len(slower):,}", slower)
    if new := [f"{cause.title}: {cause.first.message}" for cause in changes.new_causes]:
        yield Remark(f"Causes that the baseline lacks: {len(new):,}", new)


def _idle_patterns(report: Report) -> Iterator[str]:
    """Yield a warning for each pattern of the rules that matched in no shard, once all shards are here."""
    if report.complete and not absent_shards(report):
        for rules in dict.fromkeys(run.rules for run in report.runs):
            first, *others = (run.idle_patterns for run in report.runs if run.rules == rules)
            yield from (pattern for pattern in first if all(pattern in idle for idle in others))
