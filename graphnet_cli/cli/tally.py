"""A run's report, gathered from what the batch tells of its workers and samples."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, replace

from graphnet_cli.batch import patterns
from graphnet_cli.batch.job import Outcome, Platform, Task, source_digest
from graphnet_cli.batch.selection import Selection
from graphnet_cli.report.progress import Tracker
from graphnet_cli.results import Report, Run, Shard


class Tally:
    def __init__(self, task: Task, selection: Selection, shard: Shard | None, is_resumable: bool) -> None:
        self.task, self.selection = task, selection
        self.mine = [entry for at, entry in enumerate(selection.chosen) if not shard or shard.takes(at)]
        options = asdict(task.options) | ({"compiler": list(task.compilers)} if task.compilers[1:] else {})
        settings = task.command, task.dtypes, shard, selection.is_listed, task.rules.digest(), options
        self.run = Run(*settings, changed_since=selection.changed_since, is_resumable=is_resumable)
        elsewhere = sorted({entry.name for entry in selection.chosen} - {entry.name for entry in self.mine})
        self.report = Report(strict=task.options.strict, elsewhere=elsewhere, deleted=selection.deleted)
        self.report.unconverted = [label for label, _ in selection.unconverted]
        self.tracker = Tracker(task.command, len(self.mine) * len(task.by_compiler()))
        self.say: Callable[[str], None] = self.tracker.say
        self.working_on: Callable[[str], AbstractContextManager[None]] = self.tracker.working_on
        if selection.news:
            self.say(selection.news)
        self.platforms: list[Platform] = []
        self.matched: set[str] = set()
        self.recalled = self.written = self.spared = 0

    def started(self, platform: Platform) -> None:
        if platform not in self.platforms:
            self.platforms.append(platform)

    def finished(self, outcomes: list[Outcome], were_recalled: bool) -> None:
        results = [outcome.result for outcome in outcomes]
        self.report.samples += results
        self.recalled += were_recalled
        self.written += sum(bool(outcome.files) for outcome in outcomes)
        self.spared += sum(outcome.is_spared for outcome in outcomes)
        self.matched.update(*(outcome.matched for outcome in outcomes))
        for warning in filter(None, (outcome.warning for outcome in outcomes)):
            self.warn(warning)
        self.tracker.advance(results)

    def warn(self, warning: str) -> None:
        if warning not in self.report.warnings:
            self.report.warnings.append(warning)

    def close(self) -> Report:
        report, rules = self.report, self.task.rules
        report.samples.sort(key=lambda result: result.key)
        report.warnings.sort()  # they came in the order in which the samples ended
        report.devices = sorted({device for platform in self.platforms for device in platform.devices.values()})
        report.complete = self.tracker.done == self.tracker.total
        # A shard knows the names of all samples, but the arguments and nodes of only its own.
        report.warnings += patterns.idle_samples(rules, self.selection.found)
        # A pattern that matches none of the samples which have changed may well match another.
        has_all = len(self.selection.chosen) == len(self.selection.found)
        idle = tuple(patterns.idle(rules, ["name", "node", "module"], self.matched)) if has_all else ()
        report.runs = [replace(self.run, finished=report.complete, idle_patterns=idle)]
        versions = sorted({platform.torch for platform in self.platforms})
        report.torch = ", ".join(versions) or None
        if len(versions) > 1:
            self.warn(f"the workers ran different versions of torch: {report.torch}")
        if any(platform.graphnet != source_digest() for platform in self.platforms):
            self.warn("a worker ran another version of graphnet than this command; install the same on every node")
        return report
