from pathlib import Path
from typing import Any

import click

from graphnet_cli.batch.job import Task
from graphnet_cli.cli import parameters
from graphnet_cli.cli.running import run_task
from graphnet_cli.cli.status import Status


@click.command(short_help="Check samples as they are, whoever converted them.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=parameters.FOLDER)
@click.option(
    "--against", type=parameters.FOLDER, metavar="ORIGINALS", help="Also compare graphs and values with these."
)
@click.option("--out", type=parameters.NEW_FOLDER, help="Keep receipts here, so that a second run resumes.")
@parameters.compiler_options
@parameters.check_options
@parameters.batch_options
@parameters.report_options
def validate(paths: tuple[Path, ...], **flags: Any) -> Status:
    """Check the samples below each PATH against the kernel contracts, and rerun them as they are."""
    compilers = tuple(dict.fromkeys(flags["compiler"]))
    return run_task(Task("validate", (), parameters.options_from(flags), compilers=compilers), paths, flags)
