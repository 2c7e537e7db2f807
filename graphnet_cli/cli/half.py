from dataclasses import replace
from pathlib import Path
from typing import Literal

import click
from rich.console import Console

from graphnet_cli.cli import parameters
from graphnet_cli.cli.status import Status
from graphnet_cli.diagnostics import Code, UsageError
from graphnet_cli.files.signed_rules import REPAIRS
from graphnet_cli.report.half import HalfProgress, plain_cast, print_cure, print_plain_cast, print_saved
from graphnet_cli.results import Verdict
from graphnet_cli.rules.loader import load_rules


def _tolerance(text: str) -> float | str:
    return text if text == "autocast" else parameters.positive(text)


@click.command(short_help="Check and repair your own model in half precision. Runs your file.")
@click.argument("model", metavar="FILE.py:FUNCTION")
@click.option("--dtype", type=parameters.DTYPE, required=True, help="The type of its weights and matmuls.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, help=f"For {REPAIRS}.")
@click.option("--rules", type=parameters.RULES, default="default", help="A rules file, or a preset.")
@click.option(
    "--tolerance",
    type=parameters.Parsed("X|autocast", _tolerance, ("autocast",)),
    help="Relative L2 error per output; autocast is 1.1 times its error.  [default: bf16 0.05, fp16 0.01]",
)
def half(model: str, dtype: str, out: Path, rules: str, tolerance: float | Literal["autocast"] | None) -> Status:
    """Say where a plain model.half() fails, find the cure, and save it for `api.half`.

    FUNCTION takes no arguments, and returns the module, one call or a list of them, and optionally a metric. A call is
    a tensor, a tuple or a dict of keywords. This command runs FILE.py as Python, so give it only files that you trust.
    """
    loaded, console, progress = load_rules(rules), Console(highlight=False), HalfProgress()

    from graphnet_cli.model.half.halving import Halving
    from graphnet_cli.model.half.saved_cure import CureFile
    from graphnet_cli.model.user_code import build_model, parse_reference
    from graphnet_cli.rules.resolved import check_rules

    (file, function), resolved = parse_reference(model), check_rules(loaded)
    cure_file = CureFile(out / REPAIRS, file, function)  # now, since the model may take minutes to load
    with progress.step("running the model in float32"):
        module, calls, *metric = build_model(file, function, longest=3)
        halving = Halving(module, calls if isinstance(calls, list) else [calls], dtype, resolved, *metric)
    if not halving.original:
        raise UsageError(f"{function}() returns no call to check the model on")
    cure_file.require_its_model(halving.rules)
    with progress.step(f"trying {plain_cast(dtype)} and autocast"):
        others = {plain_cast(dtype): halving.plain_cast(tolerance), "autocast": halving.autocast.row}
    print_plain_cast(console, others[plain_cast(dtype)])
    with progress.step("checking and repairing the copy"):
        halved = halving.run(tolerance, progress.show_trial)
    row = halved.result
    if row.code == Code.INACCURATE and tolerance != "autocast" and halving.is_held_to_autocast("autocast"):
        with progress.step("trying autocast's error as the tolerance"):
            if halving.run("autocast", progress.show_trial).result.verdict is Verdict.PASSED:
                row = replace(row, help=f"use --tolerance autocast, under which it passes; or {row.help}")
    print_cure(console, row, others, halving.warnings)
    if halved.module is None:
        return Status.FAILURES
    cure_file.save(halved.layout, halving.rules, rules, loaded)
    print_saved(console, cure_file.path, dtype)
    return Status.OK
