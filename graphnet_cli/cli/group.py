"""The `graphnet` command, and the one place where exceptions become exit statuses."""

import io
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import click

from graphnet_cli import __version__
from graphnet_cli.cli.capture import capture
from graphnet_cli.cli.convert import convert
from graphnet_cli.cli.explain import explain
from graphnet_cli.cli.half import half
from graphnet_cli.cli.reduce import reduce
from graphnet_cli.cli.report import report
from graphnet_cli.cli.rules import rules
from graphnet_cli.cli.signals import exit_on_signal, exit_on_signal_to_the_end
from graphnet_cli.cli.status import Status
from graphnet_cli.cli.streams import LogStream
from graphnet_cli.cli.validate import validate
from graphnet_cli.diagnostics import SampleError, UsageError
from graphnet_cli.report.text import printable


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Start as the `graphnet` script, whose process and signals are all ours."""
        with exit_on_signal_to_the_end():
            return self.main(*args, **kwargs)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        with exit_on_signal(), _log_streams():
            return super().main(*args, **kwargs)

    def invoke(self, context: click.Context) -> Any:
        try:
            status = super().invoke(context) or Status.OK
        except (click.ClickException, click.exceptions.Exit):
            raise
        except (UsageError, SampleError) as problem:
            click.echo(f"error: {printable(str(problem))}", err=True)
            status = Status.USAGE if isinstance(problem, UsageError) else Status.FAILURES
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            status = Status.INTERRUPTED
        except Exception:
            click.echo(f"{traceback.format_exc()}This is a bug in graphnet; please report it.", err=True)
            status = Status.BUG
        context.exit(status)


@contextmanager
def _log_streams() -> Iterator[None]:
    output, errors = (LogStream(stream or io.StringIO()) for stream in (sys.stdout, sys.stderr))
    try:
        with redirect_stdout(output), redirect_stderr(errors):
            yield
    finally:
        # A reader that has seen enough, such as `head`, changes nothing about the run.
        if output.failure and not isinstance(output.failure, BrokenPipeError):
            errors.write(f"error: cannot write to standard output: {output.failure.strerror}\n")
            sys.exit(Status.USAGE)


@click.group(
    cls=_Commands,
    commands=[convert, validate, explain, reduce, half, capture, report, rules],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110},
)
@click.version_option(__version__, prog_name="graphnet")
def main() -> None:
    """Convert GraphNet samples to float16 and bfloat16, and check each result against its original.

    \b
    Exit status: 0 all is well; 1 a sample failed, had an error or is unaccounted for;
    2 bad usage, bad rules, no sample found, or output that cannot be written;
    3 a bug in graphnet; 130 interrupted.
    """
