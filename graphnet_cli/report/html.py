"""One self-contained page. Its template, styles and scripts are in `page/`.

The template renders what concerns the whole run. The table is drawn in the browser, a page at a time, from
text that is worded here.
"""

import base64
import gzip
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from graphnet_cli import __version__
from graphnet_cli.options import Options
from graphnet_cli.report import census, speedups, text
from graphnet_cli.report.baseline import Changes, failing
from graphnet_cli.report.remarks import figures, remarks, warnings
from graphnet_cli.results import Compilation, Report, Result, Run, Verdict


def to_html(report: Report, changes: Changes | None) -> str:
    results = [result for group in text.causes(report.samples, by_operation=False) for result in group]
    results += [result for result in report.samples if result.verdict is Verdict.PASSED]
    moved = {"worse": changes.worse, "better": changes.better} if changes else {}
    movements = {change.result.key: word for word, group in moved.items() for change in group}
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
            failing=failing(report, changes),
            remarks=remarks(report, changes),
            warnings=warnings(report, changes),
            figures=figures(report),
            has_a_compiler=speedups.has_a_compiler(report),
            plot=speedups.plot_of(results),
            moved=moved,
            added=changes.added if changes else [],
            settings=Counter(_settings(run) for run in report.runs if run.command),
            position={result.key: at for at, result in enumerate(results)},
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
    environment.globals.update(text=text, version=__version__, verdicts=list(Verdict), link=_link)
    return environment


def _link(**view: object) -> str:
    """To the table, with its filters set so. `table.js` reads it."""
    return "#" + urlencode({name: text.printable(str(value)) for name, value in view.items() if value is not None})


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


def _details(result: Result, before: str | None) -> dict[str, Any]:
    """What an opened row shows. `before` is what the baseline has, if that differs."""
    facts = {"baseline": before, **_facts(result)}
    return {
        "headline": text.headline(result) if result.code else None,
        "lines": [(line.kind, line.body) for line in text.details(result) if result.code or line.kind == "note"],
        "repairs": [[text.printable(part) for part in (step.reason, *step.widened)] for step in result.repairs],
        "facts": {name: text.printable(fact) for name, fact in facts.items() if fact and fact != "-"},
        "profile": result.profile and vars(result.profile) | {"lines": _steps(result.profile.lines)},
    }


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
