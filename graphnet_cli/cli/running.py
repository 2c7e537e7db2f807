"""What `convert` and `validate` share: from paths and flags to a delivered report."""

import signal
from pathlib import Path
from typing import Any

from graphnet_cli.batch.job import Platform, Task
from graphnet_cli.batch.runner import Batch, Listener, run_batch
from graphnet_cli.batch.selection import require_symbols, shard_of
from graphnet_cli.batch.store import OutputError
from graphnet_cli.cli.reporting import Reporter
from graphnet_cli.cli.status import Status
from graphnet_cli.report.progress import Tracker
from graphnet_cli.report.terminal import print_wrapped
from graphnet_cli.report.text import plural
from graphnet_cli.results import Report, Result
from graphnet_cli.sample.discovery import discover


def run_task(task: Task, paths: tuple[Path, ...], flags: dict[str, Any]) -> Status:
    out = flags.get("out")
    entries = discover(paths, flags["list_file"], out)
    require_symbols(entries, task.options.dims)
    mine = shard_of(entries, *flags["shard"]) if flags["shard"] else entries
    batch = Batch(
        flags["device"],
        flags["jobs"],
        flags["timeout"],
        flags["ray"],
        out,
        flags.get("force", False),
        flags.get("against"),
    )
    reporter, report = Reporter(flags), Report(strict=task.options.strict)
    tracker, recalled = Tracker(task.command, len(mine)), 0

    def started(platform: Platform) -> None:
        report.devices = list(platform.devices.values())

    def finished(results: list[Result], were_recalled: bool) -> None:
        nonlocal recalled
        recalled += were_recalled
        report.samples += results
        tracker.advance(results)

    # CI runners cancel a job with SIGTERM, which deserves a partial report as much as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stop: BaseException | None = None
    try:
        with tracker:
            run_batch(task, mine, batch, Listener(started, finished))
    except (KeyboardInterrupt, OutputError) as problem:
        if isinstance(problem, OutputError) and not report.samples:
            raise
        stop, report.complete = problem, False
    report.samples.sort(key=lambda result: result.key)
    status = reporter.deliver(report)
    if stop:
        raise stop
    if out:
        written = sum(result.verdict.is_written for result in report.samples)
        resumed = f"; {plural(recalled, 'sample')} already done (--force redoes them)" if recalled else ""
        print_wrapped(reporter.console, "", f"{plural(written, 'converted sample')} in {out}{resumed}.")
    return status
