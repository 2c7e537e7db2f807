"""What the parent sends a worker, and what comes back. Both hold files as bytes, so no disk has to be shared."""

from dataclasses import dataclass, field
from typing import Literal

from graphnet_cli.diagnostics import Finding
from graphnet_cli.options import Options
from graphnet_cli.results import Result, Verdict
from graphnet_cli.rules.ruleset import RuleSet
from graphnet_cli.sample.folder import Files, Folder

UNKNOWN_DTYPE = "unknown"  # of a sample that `validate` could not read


@dataclass(frozen=True)
class Task:
    """What is to be done with every sample."""

    command: Literal["convert", "validate"]
    dtypes: tuple[str, ...]
    options: Options
    rules: RuleSet = field(default_factory=RuleSet)


@dataclass(frozen=True)
class Job:
    task: Task
    name: str
    folder: Folder
    original: Folder | None = None


@dataclass(frozen=True)
class Outcome:
    result: Result
    files: Files | None = None


@dataclass(frozen=True)
class Platform:
    """What a worker found: torch's version, and each device with its description."""

    torch: str
    devices: dict[str, str]


def errors_for(name: str, task: Task, finding: Finding) -> list[Outcome]:
    return [Outcome(Result.of(name, dtype, Verdict.ERROR, finding)) for dtype in task.dtypes or (UNKNOWN_DTYPE,)]
