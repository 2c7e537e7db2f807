"""The JSON report: write it, read it back, and merge shards."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from graphnet_cli import __version__
from graphnet_cli.diagnostics import UsageError
from graphnet_cli.results import Report, Result

SCHEMA = 1
_TEXT_FIELDS = ("code", "message", "op", "file", "source", "help", "device")
_NUMBER_FIELDS = ("error", "low_flops", "casts", "peak_memory", "line")


def to_json(report: Report) -> str:
    return json.dumps({"schema": SCHEMA, "version": __version__, **asdict(report)}, indent=1, allow_nan=False) + "\n"


def read_report(path: Path) -> Report:
    try:
        content = json.loads(path.read_bytes())
        if content["schema"] != SCHEMA:
            raise UsageError(f"{path} has schema {content['schema']!r}; this release reads schema {SCHEMA}")
        results = [_checked(Result.from_row(row)) for row in content["samples"]]
        devices = [str(device) for device in content.get("devices", [])]
        return Report(results, devices, bool(content.get("strict")), bool(content.get("complete", True)))
    except OSError as problem:
        raise UsageError(f"cannot read {path}: {problem.strerror}") from problem
    except KeyError as problem:
        raise UsageError(f"{path} is not a graphnet report: it lacks the key {problem}") from problem
    except (ValueError, TypeError, AttributeError, RecursionError) as problem:
        raise UsageError(f"{path} is not a graphnet report: {problem}") from problem


def merge(reports: Sequence[Report]) -> Report:
    """Where two reports have a row for one sample and dtype, the later wins."""
    results = {result.key: result for report in reports for result in report.samples}
    return Report(
        [results[key] for key in sorted(results)],
        sorted({device for report in reports for device in report.devices}),
        any(report.strict for report in reports),
        all(report.complete for report in reports),
    )


def _checked(result: Result) -> Result:
    texts = (result.sample, result.dtype, result.evidence, *result.notes)
    if not (
        all(isinstance(text, str) for text in texts)
        and all(isinstance(getattr(result, name), str | None) for name in _TEXT_FIELDS)
        and all(isinstance(getattr(result, name), int | float | None) for name in _NUMBER_FIELDS)
    ):
        raise TypeError(f"a field of the row for {result.sample!r} has the wrong type")
    return result
