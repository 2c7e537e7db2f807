"""What `convert` and `validate` share: from paths and flags to a delivered report."""

import shlex
from pathlib import Path
from typing import Any

from graphnet_cli.batch import benchmark_list
from graphnet_cli.batch.changes import select_changed
from graphnet_cli.batch.job import Batch, Task
from graphnet_cli.batch.repairs import record_repairs
from graphnet_cli.batch.runner import run_batch
from graphnet_cli.batch.selection import Selection, require_symbols, unconverted
from graphnet_cli.batch.store import Store
from graphnet_cli.cli.hints import print_next_steps, with_commands
from graphnet_cli.cli.outputs import prepare_outputs
from graphnet_cli.cli.reporting import Reporter
from graphnet_cli.cli.signals import Interruption
from graphnet_cli.cli.status import Status
from graphnet_cli.cli.tally import Tally
from graphnet_cli.diagnostics import UsageError
from graphnet_cli.files.receipts import is_output
from graphnet_cli.report.progress import heartbeat
from graphnet_cli.report.terminal import print_commands, print_wrapped
from graphnet_cli.report.text import plural
from graphnet_cli.sample.discovery import SampleFinder, original_of
from graphnet_cli.sample.folder import MODEL, is_sample


def run_task(task: Task, paths: tuple[Path, ...], flags: dict[str, Any]) -> Status:
    out, originals, fit_list = flags["out"], flags.get("against"), flags.get("benchmark_list")
    converts = task.command == "convert"
    finder = SampleFinder(out if converts else None, is_output)
    selection = _select(task, finder, paths, flags)
    found = [entry for entry in selection.found if not entry.problem]
    samples = [entry.path for entry in found] + [original_of(entry, originals) for entry in found if originals]
    prepare_outputs(flags, [*task.rules.files, *task.compiler_files], samples=samples)
    reporter = Reporter(flags, {entry.name: entry.path / MODEL for entry in found})
    if fit_list:
        benchmark_list.read_list(fit_list)
    tally = Tally(task, selection, flags["shard"], is_resumable=bool(out) and not flags["force"])
    tally.report.warnings += finder.warnings
    store = Store(out, task, flags["force"], tally.warn) if out else None
    if store:
        store.open(samples, tally.mine)

    batch = Batch(flags["device"], flags["jobs"], flags["timeout"], flags["ray"], originals)
    interruption, repairs, listed = Interruption(), None, 0
    with interruption.raised_once():
        with heartbeat(tally.tracker.describe, tally.tracker.bar):
            stop = interruption.run(lambda: run_batch(task, tally.mine, batch, store, tally))
        if isinstance(stop, Exception) and not tally.report.samples:
            raise stop
        try:
            repairs = store and converts and record_repairs(store, tally.report.samples, flags["rules"])
        except UsageError as problem:
            stop = stop or problem
        try:
            listed = benchmark_list.write_list(fit_list, store, tally.report.samples) if store and fit_list else 0
        except UsageError as problem:
            stop = stop or problem
        report = tally.close()
        report.samples = with_commands(report.samples, found, flags, converts)
        status = reporter.deliver(report)
    if stop:
        raise stop
    if converts:
        resumed = f"; {plural(tally.recalled, 'sample')} already done (--force redoes them)" if tally.recalled else ""
        spared = f"; {plural(tally.spared, 'output')} of an earlier run left alone" if tally.spared else ""
        print_wrapped(reporter.console, "", f"{plural(tally.written, 'converted sample')} in {out}{resumed}{spared}.")
    elif tally.recalled:
        print_wrapped(reporter.console, "", f"{plural(tally.recalled, 'row')} already done (--force redoes them).")
    if fit_list:
        purpose = f"{fit_list} lists {plural(listed, 'conversion')}. To give them to GraphNet's test_compiler"
        words = ["--model-path-prefix", str(out), "--allow-list", str(fit_list)]
        print_commands(reporter.console, purpose, [shlex.join(words)])
    if repairs:
        print_wrapped(reporter.console, "", f"To repeat the repairs: --no-repair --rules {repairs}")
    print_next_steps(reporter.console, reporter.failures or report.samples)
    return status


def _select(task: Task, finder: SampleFinder, paths: tuple[Path, ...], flags: dict[str, Any]) -> Selection:
    originals, list_file = flags.get("against"), flags["list_file"]
    found = finder.discover(paths, list_file)
    require_symbols(found, task.options.dims)
    takes_all = not list_file and not all(map(is_sample, paths))
    lacking = unconverted(found, originals, finder) if originals and takes_all else []
    whole = Selection(found, found, is_listed=bool(list_file), unconverted=lacking)
    if flags["changed_since"] is None:
        return whole
    return select_changed(whole, flags["changed_since"], paths, originals, task, list_file)
