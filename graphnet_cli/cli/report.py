from pathlib import Path
from typing import Any

import click

from graphnet_cli.cli import parameters
from graphnet_cli.cli.outputs import prepare_outputs
from graphnet_cli.cli.reporting import Reporter
from graphnet_cli.cli.status import Status
from graphnet_cli.report.json_format import read_report
from graphnet_cli.report.merging import merge


@click.command(short_help="Merge JSON reports, print them, or change their format.")
@click.argument("reports", metavar="REPORT.json...", nargs=-1, required=True, type=parameters.FILE)
@click.option("--all", "everything", is_flag=True, help="List every sample, and explain every failure.")
@click.option("--strict", is_flag=True, help="Fail on unverified too, and on a shard without the others.")
@parameters.report_options
def report(reports: tuple[Path, ...], everything: bool, strict: bool, **flags: Any) -> Status:
    """Merge the JSON reports of shards or runs, print the result, and write it in other formats."""
    prepare_outputs(flags, reports=reports)
    merged, reporter = merge([(path, read_report(path)) for path in reports]), Reporter(flags, {})
    merged.strict |= strict
    # Only a baseline of the very same shards shows that the other shards are left out on purpose.
    merged.is_whole = not reporter.baseline or reporter.baseline.shards != merged.shards
    return reporter.deliver(merged, everything)
