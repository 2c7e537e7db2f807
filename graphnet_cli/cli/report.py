from pathlib import Path
from typing import Any

import click

from graphnet_cli.cli import parameters
from graphnet_cli.cli.reporting import Reporter
from graphnet_cli.cli.status import Status
from graphnet_cli.report.json_format import read_report
from graphnet_cli.report.merging import merge


@click.command(short_help="Merge JSON reports, print them, or change their format.")
@click.argument("reports", metavar="REPORT.json...", nargs=-1, required=True, type=parameters.FILE)
@click.option("--all", "everything", is_flag=True, help="List every sample, and explain every failure.")
@click.option("--strict", is_flag=True, help="Fail on unverified too.")
@parameters.report_options
def report(reports: tuple[Path, ...], everything: bool, strict: bool, **flags: Any) -> Status:
    """Merge the JSON reports of shards or runs, print the result, and write it in other formats."""
    merged = merge([(path, read_report(path)) for path in reports])
    merged.strict |= strict
    return Reporter(flags, {}).deliver(merged, everything, stands_for_all_shards=True)
