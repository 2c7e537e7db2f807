from pathlib import Path
from typing import Any

import click
from rich.console import Console

from graphnet_cli.batch.reduce_job import ReduceJob
from graphnet_cli.batch.reduce_process import ReduceProcess, scratch_beside
from graphnet_cli.batch.selection import require_symbols
from graphnet_cli.cli import parameters
from graphnet_cli.cli.hints import failing_command
from graphnet_cli.cli.signals import Interruption
from graphnet_cli.diagnostics import Code, Finding, SampleError, UsageError
from graphnet_cli.reduction import destination
from graphnet_cli.report.progress import heartbeat
from graphnet_cli.report.reduction import ReductionProgress, print_reduction
from graphnet_cli.rules.loader import PRESETS, load_rules
from graphnet_cli.sample.discovery import Entry, original_of
from graphnet_cli.sample.folder import is_sample


@click.command(short_help="Cut a failing sample down to its cause.")
@click.argument("sample", type=parameters.FOLDER)
@click.option("--out", type=parameters.NEW_FOLDER, required=True, help="The result's folder.")
@click.option("--dtype", type=parameters.OUTPUT_DTYPE, help="Keep a failure of `convert --no-repair` to this dtype.")
@click.option(
    "--against", type=parameters.FOLDER, metavar="ORIGINAL", help="Keep a failure of `validate --against` this."
)
@click.option("--timeout", type=parameters.SECONDS, default=1800, help="Time limit for the search.")
@parameters.compiler_options
@parameters.pass_options
@parameters.check_options
def reduce(sample: Path, out: Path, dtype: str | None, against: Path | None, **flags: Any) -> None:
    """Write the smallest part of SAMPLE that fails with the same code, as a sample of its own.

    With --dtype, the failure is that of `convert --no-repair`; without, that of `validate`.
    With --compiler, repro.py beside the result shows the failure with nothing but torch.
    Ctrl-C and --timeout keep the best result so far.
    """
    if dtype and against:
        raise UsageError("--dtype converts SAMPLE, and --against checks it as it is; give one of the two")
    if not dtype and (flags["rules"] != "default" or flags["keep_io_types"]):
        raise UsageError("--rules and --keep-io-types decide a conversion, so they need --dtype")
    if len(set(flags["compiler"])) > 1:
        raise UsageError("reduce keeps one failure, so it takes one --compiler")
    original = original_of(Entry(sample.resolve().name, sample), against) if against else None
    sources = [sample, *filter(None, [original])]
    for source in sources:
        if not is_sample(source):
            raise UsageError(f"{source} is not a sample; give the folder that holds its model.py")
    destination.require_free(out, sources)
    options = parameters.options_from(flags | {"no_repair": True, "against": against})
    rules = load_rules(flags["rules"])
    require_symbols([Entry(sample.name, sources[-1])], options.dims)

    job, interruption = ReduceJob(sample, original, out, dtype, rules, options, flags["device"]), Interruption()
    with interruption.raised_once(), scratch_beside(out) as scratch:
        process, progress, timeout = ReduceProcess(job, scratch), ReductionProgress(sample), flags["timeout"]
        with heartbeat(progress.describe, progress.bar):
            stop = interruption.run(lambda: process.search(progress.show, timeout))
        if isinstance(stop, TimeoutError):
            message = f"{sample} was not checked within {timeout:g} s; raise --timeout, or use --check static"
            stop = None if process.best else SampleError(Finding(Code.TIMEOUT, message))
        if reduction := process.write():
            flags["rules"] = flags["rules"] if flags["rules"] in PRESETS else out / destination.RULES
            flags["dim"] = () if reduction.is_cut and not options.dynamic else flags["dim"]
            flags["compiler"] = options.compiler
            command = failing_command(out, dtype, original and out / destination.ORIGINAL, flags)
            print_reduction(Console(highlight=False), reduction, command)
    if stop:
        raise stop
