"""The `graphnet` command, and the one place where exceptions become exit statuses."""

import io
import sys
import traceback
from typing import Any

import click

from graphnet_cli import __version__
from graphnet_cli.cli.capture import capture
from graphnet_cli.cli.convert import convert
from graphnet_cli.cli.explain import explain
from graphnet_cli.cli.report import report
from graphnet_cli.cli.rules import rules
from graphnet_cli.cli.status import Status
from graphnet_cli.cli.validate import validate
from graphnet_cli.diagnostics import SampleError, UsageError
from graphnet_cli.report.text import printable


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a log in ASCII must survive any sample's name
        try:
            status = super().invoke(context) or Status.OK
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except (UsageError, SampleError) as problem:
            click.echo(f"error: {printable(str(problem))}", err=True)
            status = Status.USAGE if isinstance(problem, UsageError) else Status.FAILURES
        except KeyboardInterrupt:
            status = Status.INTERRUPTED
        except Exception:
            click.echo(f"{traceback.format_exc()}This is a bug in graphnet; please report it.", err=True)
            status = Status.BUG
        context.exit(status)


@click.group(
    cls=_Commands,
    commands=[convert, validate, explain, capture, report, rules],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110},
)
@click.version_option(__version__, prog_name="graphnet")
def main() -> None:
    """Convert GraphNet samples to float16 and bfloat16, and prove each result against its original.

    \b
    Exit status: 0 all is well; 1 a sample failed or had an error; 2 bad usage,
    bad rules or no sample found; 3 a bug in graphnet; 130 interrupted.
    """
