"""Several reports as one: whether their shards add up, and where they contradict each other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from graphnet_cli.report import text
from graphnet_cli.results import Report, Result, Run, Shard

_MOST_SHARDS_NAMED = 10


def merge(parts: Sequence[tuple[Path, Report]]) -> Report:
    """Join reports. Where two have a row for one sample, dtype and compiler, the later wins."""
    reports = [report for _, report in parts]
    results = {result.key: result for report in reports for result in report.samples}
    warnings = [warning for report in reports for warning in report.warnings]
    merged = Report(
        samples=[results[key] for key in sorted(results)],
        devices=_union(report.devices for report in reports),
        strict=any(report.strict for report in reports),
        runs=[run for report in reports for run in report.runs],
        elsewhere=sorted(set(_union(report.elsewhere for report in reports)) - {key[0] for key in results}),
        unconverted=_union(report.unconverted for report in reports),
        deleted=_union(report.deleted for report in reports),
        fail_on=_union(report.fail_on for report in reports),
        torch=", ".join(_union(report.torch.split(", ") for report in reports if report.torch)) or None,
        warnings=list(dict.fromkeys([*warnings, *_other_settings(parts), *_disagreements(parts)])),
    )
    has_gaps = len(merged.runs) > 1 and (merged.elsewhere or absent_shards(merged))
    merged.complete = all(run.finished for run in merged.runs) and not has_gaps
    return merged


def absent_shards(report: Report) -> list[str]:
    """Name the shards that a report lacks, such as `2/4`. Those of each dtype and compiler must add up alone."""
    present: dict[object, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))  # for each N, each I
    for run in report.runs:
        for subject in run.dtypes or run.compilers or (None,):
            shard = run.shard or Shard(1, 1)
            if run.command and (run.shard or not run.listed):
                present[subject][shard.count].add(shard.index)
    # A report of an earlier release does not say which shard it is, but its rows can show that none is absent.
    if not report.elsewhere and not all(run.command for run in report.runs):
        return []
    absent = []
    for splits in present.values():
        count, indices = min(splits.items(), key=lambda split: split[0] - len(split[1]))
        lacking = (index for index in range(1, count + 1) if index not in indices)
        absent += [str(Shard(index, count)) for index in islice(lacking, _MOST_SHARDS_NAMED)]
    return list(dict.fromkeys(absent))


def differences(runs: Iterable[Run], others: Sequence[Run]) -> list[str]:
    """Name the rules and options in which two sets of runs differ. Different compilers do not count."""
    found = []
    for one, other in ((one, other) for one in runs for other in others if one.command and other.command):
        if one.command != other.command:
            found.append(f"commands ({one.command}, {other.command})")
            continue
        if one.rules != other.rules:
            found.append("rules")
        changed = [key for key in one.options if one.options[key] != other.options.get(key, one.options[key])]
        found += [f"options ({key}: {one.options[key]}, {other.options[key]})" for key in changed if key != "compiler"]
    return list(dict.fromkeys(found))


def _other_settings(parts: Sequence[tuple[Path, Report]]) -> Iterator[str]:
    recorded = [(path, report) for path, report in parts if any(run.command for run in report.runs)]
    for path, report in recorded[1:]:
        first_path, first = recorded[0]
        if different := differences(first.runs, report.runs):
            yield f"{first_path} and {path} were made with different {', '.join(different)}"


def _disagreements(parts: Sequence[tuple[Path, Report]]) -> Iterator[str]:
    seen: dict[object, tuple[Path, Result]] = {}
    for path, report in parts:
        for result in report.samples:
            earlier_path, earlier = seen.get(result.key, (path, result))
            if earlier.verdict is not result.verdict:
                verdicts = f"{earlier.verdict} in {earlier_path}, {result.verdict} in {path}"
                yield f"the reports disagree on {text.label(result)}: {verdicts}; the later counts"
            seen[result.key] = path, result


def _union(lists: Iterable[list[str]]) -> list[str]:
    return sorted({item for items in lists for item in items})
