"""One self-contained page. Its template, styles and scripts are in `page/`.

The template renders what concerns the whole run. The table is drawn in the browser, a page at a time, from
text that is worded here.
"""

import base64
import gzip
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from graphnet_cli import __version__
from graphnet_cli.options import HALF_NAMES, Options
from graphnet_cli.report import census, speedups, text
from graphnet_cli.report.baseline import Changes, failing
from graphnet_cli.report.remarks import figures, remarks, warnings
from graphnet_cli.results import Compilation, Repair, Report, Result, Run, Verdict

# What people call a trouble, and how a row words it. The search finds a row by either.
_OTHER_WORDS = {
    "overflow": re.compile(r"non-finite|out-of-range\]|inf or NaN|float16 ends at"),
    "underflow": re.compile(r"loses digits"),
    "drift": re.compile(r"error grows|it grows from"),
}


def to_html(report: Report, changes: Changes | None) -> str:
    results = [result for group in text.causes(report.samples, by_operation=False) for result in group]
    results += [result for result in report.samples if result.verdict is Verdict.PASSED]
    fails = {result.key for result in failing(report, changes)}
    results.sort(key=lambda result: result.key not in fails)
    moved = {"worse": changes.worse, "better": changes.better} if changes else {}
    movements = {change.result.key: word for word, group in moved.items() for change in group}
    movements |= {change.result.key: "fails worse" for change in moved.get("worse", ()) if change.fails}
    before = {
        change.result.key: "absent" if change.before == "new" else change.before
        for group in moved.values()
        for change in group
    }
    return (
        _environment()
        .get_template("page.html")
        .render(
            report=report,
            failing=fails,
            remarks=remarks(report, changes),
            warnings=warnings(report, changes),
            figures=figures(report),
            has_a_compiler=speedups.has_a_compiler(report),
            plot=speedups.plot_of(results),
            moved=moved,
            added=changes.added if changes else [],
            settings=Counter(_settings(run) for run in report.runs if run.command),
            dtypes={spelling: name for name in HALF_NAMES for spelling in (name, text.short_dtype(name))},
            ranks=_ranks(results),
            rows=[_row(result, movements.get(result.key)) for result in results],
            details=_packed([_details(result, before.get(result.key)) for result in results]),
        )
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("graphnet_cli.report", "page"),
        autoescape=True,
        finalize=lambda value: text.printable(value) if type(value) is str else value,  # markup is of another type
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(text=text, version=__version__, verdicts=list(Verdict), link=_link, link_to=_link_to)
    return environment


def _link(**view: object) -> str:
    """To the table, with its filters set so. `table.js` reads it."""
    return "#" + urlencode({name: text.printable(str(value)) for name, value in view.items() if value is not None})


def _link_to(result: Result) -> str:
    """By name, since a row's position changes from one run to the next."""
    return _link(row=f"{result.dtype}:{result.sample}")


def _settings(run: Run) -> str:
    """What a run was asked to do, where that is not the default. Shards of one run read the same."""
    defaults = asdict(Options())
    said = [f"graphnet {run.command}", ", ".join(run.dtypes)]
    said += [f"{key}: {json.dumps(value)}" for key, value in run.options.items() if value != defaults.get(key)]
    return " · ".join(filter(None, said + ["listed samples only"] * run.listed))


def _row(result: Result, movement: str | None) -> list[str]:
    """In the order of `FIELDS` in `table.js`."""
    marks = [movement, "repaired" if result.repairs else "", "noted" if result.notes and not result.code else ""]
    marks += ["float32-output"] * census.has_a_float32_output(result)
    cells = (
        *(result.sample, result.dtype, result.verdict, result.code or "", result.op or ""),
        result.benchmark or "",
        text.figure(result.error),
        *text.compiler_figures(result),
        text.share(result.share_of_flops),
        "-" if result.casts is None else str(result.casts),
        "-" if result.seconds is None else f"{result.seconds:.1f}",
        " ".join(filter(None, marks)),
    )
    return [text.printable(cell) for cell in cells]


def _ranks(results: Sequence[Result]) -> dict[str, list[int | None]]:
    """For each column of figures, each row's place in their exact order. The cells are rounded, so many read alike."""
    compilers = [result.compiler or Compilation("") for result in results]
    columns: dict[str, Sequence[float | None]] = {
        "error": [result.error for result in results],
        "eager": [compiler.eager_error for compiler in compilers],
        "speedup": [compiler.speedup for compiler in compilers],
        "flops": [result.share_of_flops for result in results],
        "casts": [result.casts for result in results],
        "seconds": [result.seconds for result in results],
    }
    ranks = {}
    for name, column in columns.items():
        known = sorted({figure for figure in column if figure is not None})
        places: dict[float | None, int] = {figure: at for at, figure in enumerate(known)}
        ranks[name] = list(map(places.get, column)) if known else []
    return ranks


def _details(result: Result, before: str | None) -> dict[str, Any]:
    """What an opened row shows. `before` is what the baseline has, if that differs."""
    facts = {"baseline": before, **_facts(result)}
    said = " ".join([text.headline(result), *result.notes, *(step.reason for step in result.repairs)])
    return {
        "headline": text.headline(result) if result.code else None,
        "lines": [(line.kind, line.body) for line in _lines(result)],
        "line": result.line,
        "commands": [text.printable(command) for command in result.commands],
        "repairs": [_repair(step) for step in result.repairs],
        "words": [word for word, wording in _OTHER_WORDS.items() if wording.search(said)],
        "facts": {name: text.printable(fact) for name, fact in facts.items() if fact and fact != "-"},
        "profile": result.profile and vars(result.profile) | {"lines": _steps(result.profile.lines)},
    }


def _lines(result: Result) -> list[text.Detail]:
    """Those of a rules file as one, so that it can be copied whole."""
    lines = [line for line in text.details(result) if result.code or line.kind == "note"]
    rule = "\n".join(line.body for line in lines if line.kind == "rule")
    return [line for line in lines if line.kind != "rule"] + [text.Detail("rule", "", rule)] * bool(rule)


def _repair(step: Repair) -> list[str]:
    nodes = [f"{text.widened(step)}: {', '.join(step.widened)}"] if step.widened else []
    return [text.printable(part) for part in (step.reason, *nodes)]


def _facts(result: Result) -> dict[str, str | None]:
    scale = f", weights scaled to {result.scale:g}" if result.scale not in (None, 1) else ""
    before = f", from {_size(result.original_bytes)}" if result.original_bytes else ""
    compiler, (eager_error, speedup) = result.compiler or Compilation(""), text.compiler_figures(result)
    return {
        "compiler": compiler.name,
        "eager's error": eager_error,
        "speedup": speedup,
        "compiled in": f"{compiler.compile_seconds:.1f} s" if compiler.compile_seconds else None,
        "benchmark": result.benchmark,
        "rerun": "none: static checks only" if result.evidence == "static" else result.device or result.evidence,
        "values": result.values and result.values + scale,
        "arguments": _size(result.bytes) + before if result.bytes else None,
        "GPU peak": _size(result.peak_memory) if result.peak_memory else None,
        "FLOPs": f"{result.flops:.3g}" if result.flops else None,
        "low values": None if result.low_values is None else text.share(result.low_values),
    }


def _steps(lines: Sequence[int]) -> list[int]:
    """From each line to the next: these pack better than the lines do. `details.js` adds them up again."""
    return [line - previous for previous, line in pairwise((0, *lines))]


def _size(count: int) -> str:
    return f"{count / 2**20:,.1f} MiB" if count >= 2**20 else f"{count / 2**10:,.1f} KiB"


def _packed(details: Sequence[dict[str, Any]]) -> str:
    """Plots and diagnoses are most of the page, and gzip to a fraction. Browsers can unpack them on their own."""
    content = json.dumps(details, separators=(",", ":"), allow_nan=False).encode()
    return base64.b64encode(gzip.compress(content, compresslevel=6, mtime=0)).decode()
