"""The HTML report. Its template, styles and scripts are in `page/`; the browser draws the table from text made here."""

import base64
import gzip
import json
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from graphnet_cli import __version__
from graphnet_cli.options import HALF_NAMES, Options
from graphnet_cli.report import census, remarks, speedups, text
from graphnet_cli.report.baseline import Changes, failing
from graphnet_cli.report.causes import causes, key_of
from graphnet_cli.results import Compilation, Repair, Report, Result, Run, Verdict

# What people call a trouble, and how a row words it. The search finds a row by either.
_OTHER_WORDS = {
    "overflow": re.compile(r"non-finite|out-of-range\]|inf or NaN|float16 ends at"),
    "underflow": re.compile(r"loses digits"),
    "drift": re.compile(r"error grows|it grows from"),
}


def to_html(report: Report, changes: Changes | None) -> str:
    grouped, fails = causes(report.samples, by_operation=False), {result.key for result in failing(report, changes)}
    results = [result for cause in grouped for result in cause.rows]
    results += [result for result in report.samples if result.verdict is Verdict.PASSED]
    results.sort(key=lambda result: result.key not in fails)
    moved = {"worse": changes.worse, "better": changes.better, "slower": changes.slower} if changes else {}
    marks: dict[tuple[str, ...], list[str]] = defaultdict(list)
    before = {}
    for word, change in ((word, change) for word, group in reversed(moved.items()) for change in group):
        marks[change.result.key] += ["fails", word] if change.fails else [word]
        before[change.result.key] = "absent" if change.before == "new" else change.before
    places = {result.key: at for at, result in enumerate(results)}
    matrix = text.matrix(results) if report.compilers[1:] else {}
    table = {
        "cells": [_row(result, marks[result.key]) for result in results],
        "ranks": _ranks(results),
        "lines": [[places[row.key] for row in line.values()] for line in matrix.values()],
        "dtypes": {spelling: name for name in HALF_NAMES for spelling in (name, text.short_dtype(name))},
    }
    details = _packed([_details(result, before.get(result.key)) for result in results])
    settings = Counter(_settings(run) for run in report.runs if run.command)
    return _template().render(
        report=report, changes=changes, failing=fails, moved=moved, settings=settings, table=table, details=details
    )


def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("graphnet_cli.report", "page"),
        autoescape=True,
        finalize=lambda value: text.printable(value) if type(value) is str else value,  # markup is of another type
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(text=text, remarks=remarks, speedups=speedups, causes=causes, verdicts=list(Verdict))
    environment.filters["group"] = _group
    return environment.get_template("page.html", globals={"version": __version__, "link": _link})


def _link(**view: object) -> str:
    """Return the address of the table with these filters set. `table.js` reads it."""
    return "#" + urlencode({name: text.printable(str(value)) for name, value in view.items() if value})


def _group(result: Result) -> str:
    """Name the cause of a compiler's row in eight letters, which are the same in the page of the next run."""
    checksum = zlib.crc32(json.dumps([result.verdict, result.code, key_of(result)]).encode())
    return f"{checksum:08x}" if result.code and result.compiler_name else ""


def _settings(run: Run) -> str:
    """Say what a run was asked to do, where that is not the default. Shards of one run read the same."""
    defaults = asdict(Options())
    said = [f"graphnet {run.command}", ", ".join(run.dtypes)]
    said += [f"{key}: {json.dumps(value)}" for key, value in run.options.items() if value != defaults.get(key)]
    return " · ".join(filter(None, [*said, "listed samples only" if run.listed else ""]))


def _row(result: Result, changes: list[str]) -> list[str]:
    """Return a row's cells, in the order of `FIELDS` in `table.js`."""
    marks = {
        "half-only": result.compiler and result.compiler.in_float32 is False,
        "repaired": result.repairs,
        "noted": result.notes and not result.code,
        "float32-output": census.has_a_float32_output(result),
    }
    cells = (
        *(*result.key, result.verdict, result.code or "", result.op or "", result.benchmark or ""),
        *(text.figure(text.error_of(result)), *text.compiler_figures(result), text.share(result.share_of_flops)),
        "-" if result.casts is None else str(result.casts),
        "-" if result.seconds is None else f"{result.seconds:.1f}",
        " ".join([*changes, *(mark for mark, applies in marks.items() if applies)]),
        *((_group(result), text.cell(result)) if result.compiler_name else ()),
    )
    return [text.printable(cell) for cell in cells]


def _ranks(results: Sequence[Result]) -> list[list[int | None]]:
    """Rank the rows by each of `FIGURES` in `table.js`. The cells are rounded, so they cannot be sorted exactly."""
    figures = [
        (text.error_of(row), found.eager_error, found.speedup, row.share_of_flops, row.casts, row.seconds)
        for row, found in ((row, row.compiler or Compilation("")) for row in results)
    ]
    ranks = []
    for column in zip(*figures, strict=True):
        places = {figure: at for at, figure in enumerate(sorted(set(column) - {None}))}
        ranks.append(list(map(places.get, column)) if places else [])
    return ranks


def _details(result: Result, before: str | None) -> dict[str, Any]:
    """Return what an opened row shows. `before` is what the baseline has, if that differs."""
    said = " ".join([text.headline(result), *result.notes, *(step.reason for step in result.repairs)])
    lines = [line for line in text.details(result) if result.code or line.kind == "note"]
    return {
        "headline": text.headline(result) if result.code else None,
        "lines": [(line.kind, line.body) for line in lines if line.kind != "rule"],
        "rule": [line.body for line in lines if line.kind == "rule"],
        "line": result.line,
        "commands": [text.printable(command) for command in result.commands],
        "traceback": list(map(text.printable, ((result.compiler and result.compiler.traceback) or "").splitlines())),
        "repairs": [_repair(step) for step in result.repairs],
        "words": [word for word, wording in _OTHER_WORDS.items() if wording.search(said)],
        "facts": {name: text.printable(fact) for name, fact in {"baseline": before, **_facts(result)}.items() if fact},
        "profile": result.profile and vars(result.profile) | {"lines": _steps(result.profile.lines)},
    }


def _repair(step: Repair) -> list[str]:
    nodes = [f"{text.widened(step)}: {', '.join(step.widened)}"] if step.widened else []
    return [text.printable(part) for part in (step.reason, *nodes)]


def _facts(result: Result) -> dict[str, str | None]:
    scale = f", weights scaled to {result.scale:g}" if result.scale not in (None, 1) else ""
    before = f", from {_size(result.original_bytes)}" if result.original_bytes else ""
    compiler = result.compiler or Compilation(result.compiler_name)
    return {
        "compiler": compiler.name,
        "version": compiler.version,
        "in float32": {True: "fails in the same way", False: "does not fail this way", None: None}[compiler.in_float32],
        "compiled in": _duration(compiler.compile_seconds),
        "a compiled call": _duration(compiler.seconds),
        "an eager call": _duration(compiler.eager_seconds),
        "benchmark": result.benchmark,
        "rerun": "none: static checks only" if result.evidence == "static" else result.device or result.evidence,
        "values": result.values and result.values + scale,
        "arguments": _size(result.bytes) + before if result.bytes else None,
        "GPU peak": _size(result.peak_memory) if result.peak_memory else None,
        "FLOPs": f"{result.flops:.3g}" if result.flops else None,
        "low values": text.share(result.low_values),
    }


def _steps(lines: Sequence[int]) -> list[int]:
    """Return the steps between line numbers, which pack better than the numbers. `details.js` adds them up again."""
    return [line - previous for previous, line in pairwise((0, *lines))]


def _duration(seconds: float | None) -> str | None:
    return None if not seconds else f"{seconds:.2f} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def _size(count: int) -> str:
    return f"{count / 2**20:,.1f} MiB" if count >= 2**20 else f"{count / 2**10:,.1f} KiB"


def _packed(details: Sequence[dict[str, Any]]) -> str:
    """Pack the details with gzip, which browsers unpack on their own. Unpacked, they would be most of the page."""
    content = json.dumps(details, separators=(",", ":"), allow_nan=False).encode()
    return base64.b64encode(gzip.compress(content, compresslevel=6, mtime=0)).decode()
