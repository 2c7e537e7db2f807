from pathlib import Path
from typing import Any

import click
from rich.console import Console

from graphnet_cli.batch.selection import require_symbols
from graphnet_cli.cli import parameters
from graphnet_cli.cli.status import Status
from graphnet_cli.diagnostics import UsageError, did_you_mean
from graphnet_cli.report.explanation import print_everything, print_explanation, print_step
from graphnet_cli.report.highlights import print_timing
from graphnet_cli.report.progress import heartbeat
from graphnet_cli.rules.loader import load_rules
from graphnet_cli.sample.discovery import Entry
from graphnet_cli.sample.folder import is_sample, read_folder


@click.command(short_help="Show where one sample overflows or errs, and each decision.")
@click.argument("sample", type=parameters.FOLDER)
@click.option("--dtype", type=parameters.DTYPE, required=True, help="The target.")
@click.option("--all", "everything", is_flag=True, help="Leave nothing out; by default it fits 80 lines of 80 columns.")
@click.option("--node", metavar="NAME|LINE", help="Show only this node, by its variable or its line.")
@click.option("--time", "is_timed", is_flag=True, help="Time the original and the result on the device's own kernels.")
@parameters.pass_options
@parameters.check_options
def explain(sample: Path, dtype: str, everything: bool, node: str | None, is_timed: bool, **flags: Any) -> Status:
    """Show how SAMPLE is converted: the first overflow, where the error arises, and each dtype with its rule."""
    from graphnet_cli.batch.worker import explain_folder

    if not is_sample(sample):
        raise UsageError(f"{sample} is not a sample; give the folder that holds its model.py")
    options = parameters.options_from(flags)
    if is_timed and options.check == "static":
        raise UsageError("--time runs the graphs, which --check static rules out; drop one of the two")
    require_symbols([Entry(sample.name, sample)], options.dims)
    rules = load_rules(flags["rules"])
    with heartbeat(lambda: f"still checking {sample}"):
        explanation = explain_folder(read_folder(sample), dtype, rules, options, flags["device"], is_timed)
    console = Console(highlight=False)
    if node is None:
        (print_everything if everything else print_explanation)(console, explanation, options.tolerance_for(dtype))
    elif steps := [step for step in explanation.steps if node in (step.node, str(step.line))]:
        for step in steps:
            print_step(console, step, dtype)
        print_timing(console, explanation.timing, dtype)
    else:
        hint = did_you_mean(node, (step.node for step in explanation.steps))
        raise UsageError(f"--node {node}: no float operation has this name or line{hint}")
    return Status.FAILURES if explanation.result.verdict.fails_run(options.strict) else Status.OK
