from pathlib import Path
from typing import Any

import click

from graphnet_cli.batch.job import Task
from graphnet_cli.cli import parameters
from graphnet_cli.cli.running import run_task
from graphnet_cli.cli.status import Status
from graphnet_cli.diagnostics import UsageError
from graphnet_cli.options import HALF_NAMES
from graphnet_cli.rules.loader import load_rules


@click.command(short_help="Convert samples, rerun them and report.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=parameters.FOLDER)
@click.option(
    "--dtype",
    type=parameters.OUTPUT_DTYPE,
    multiple=True,
    required=True,
    help="The target; fp32 validates and copies the original. Repeats.",
)
@click.option(
    "--out",
    type=parameters.NEW_FOLDER,
    default="graphnet-out",
    help="Samples are written to DIRECTORY/<dtype>/<path below PATH>.",
)
@click.option("--skip-unverified", is_flag=True, help="Write only the samples that passed.")
@click.option(
    "--benchmark-list",
    type=parameters.NEW_FILE,
    help="Check each result on the values of GraphNet's benchmark, and list those that are fit for it.",
)
@parameters.pass_options
@parameters.check_options
@parameters.batch_options
@parameters.report_options
def convert(paths: tuple[Path, ...], dtype: tuple[str, ...], skip_unverified: bool, **flags: Any) -> Status:
    """Convert the samples below each PATH, rerun them beside their originals, and report."""
    options, rules = parameters.options_from(flags), load_rules(flags["rules"])
    if options.benchmark and set(dtype).isdisjoint(HALF_NAMES):
        raise UsageError("--benchmark-list lists conversions, so it needs --dtype bf16 or fp16")
    task = Task("convert", tuple(sorted(set(dtype))), options, rules, skip_unverified)
    return run_task(task, paths, flags)
