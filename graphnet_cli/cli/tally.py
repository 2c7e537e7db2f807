"""A run's report, gathered from what the batch tells of its workers and samples."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, is_dataclass, replace
from typing import Any

from graphnet_cli.batch import patterns
from graphnet_cli.batch.job import Outcome, Platform, Task, source_digest
from graphnet_cli.diagnostics import Location
from graphnet_cli.report.progress import Tracker
from graphnet_cli.results import Report, Run, Shard
from graphnet_cli.rules.ruleset import RuleSet
from graphnet_cli.sample.discovery import Entry


class Tally:
    def __init__(self, task: Task, found: Sequence[Entry], shard: Shard | None, is_listed: bool) -> None:
        self.task, self.names = task, [entry.name for entry in found]
        self.mine = [entry for at, entry in enumerate(found) if not shard or shard.takes(at)]
        self.run = Run(task.command, task.dtypes, shard, is_listed, _rules_digest(task.rules), asdict(task.options))
        elsewhere = sorted(set(self.names) - {entry.name for entry in self.mine})
        self.report = Report(strict=task.options.strict, elsewhere=elsewhere)
        self.tracker = Tracker(task.command, len(self.mine))
        self.platforms: list[Platform] = []
        self.matched: set[str] = set()
        self.recalled = self.written = 0

    def started(self, platform: Platform) -> None:
        if platform not in self.platforms:
            self.platforms.append(platform)

    def finished(self, outcomes: list[Outcome], were_recalled: bool) -> None:
        results = [outcome.result for outcome in outcomes]
        self.report.samples += results
        self.recalled += were_recalled
        self.written += sum(bool(outcome.files) for outcome in outcomes)
        self.matched.update(*(outcome.matched for outcome in outcomes))
        self.tracker.advance(results)

    def say(self, news: str) -> None:
        self.tracker.say(news)

    def warn(self, warning: str) -> None:
        if warning not in self.report.warnings:
            self.report.warnings.append(warning)

    def close(self) -> Report:
        report, rules = self.report, self.task.rules
        report.samples.sort(key=lambda result: result.key)
        report.devices = sorted({device for platform in self.platforms for device in platform.devices.values()})
        report.complete = self.tracker.done == len(self.mine)
        # A shard knows the names of all samples, but the arguments and nodes of only its own.
        report.warnings += patterns.idle(rules, ["sample"], patterns.matching(rules, "sample", self.names))
        idle = tuple(patterns.idle(rules, ["name", "node", "module"], self.matched))
        report.runs = [replace(self.run, finished=report.complete, idle_patterns=idle)]
        if len(versions := {platform.torch for platform in self.platforms}) > 1:
            self.warn(f"the workers ran different versions of torch: {', '.join(sorted(versions))}")
        if any(platform.graphnet != source_digest() for platform in self.platforms):
            self.warn("a worker ran another version of graphnet than this command; install the same on every node")
        return report


def _rules_digest(rules: RuleSet) -> str:
    """Of what the rules say, and not of where they stand, so that it is the same on every machine."""

    def said(value: Any) -> Any:
        if isinstance(value, Location):
            return "somewhere"
        if is_dataclass(value):
            return {key: said(part) for key, part in vars(value).items() if part}
        return [said(part) for part in value] if isinstance(value, tuple) else value

    return hashlib.sha256(ascii(said(replace(rules, files=()))).encode()).hexdigest()[:16]
