"""What the parent sends a worker, and what comes back. Only for stored values must the two share a disk."""

from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Literal

import graphnet_cli
from graphnet_cli.diagnostics import Finding
from graphnet_cli.options import Options
from graphnet_cli.results import UNKNOWN_DTYPE, Result, Verdict
from graphnet_cli.rules.ruleset import RuleSet
from graphnet_cli.sample.folder import Files, Folder, digest


@dataclass(frozen=True)
class Task:
    """What is to be done with every sample."""

    command: Literal["convert", "validate"]
    dtypes: tuple[str, ...]
    options: Options
    rules: RuleSet = field(default_factory=RuleSet)
    skip_unverified: bool = False
    compilers: tuple[str, ...] = ()  # each gets a job of its own, whose `options.compiler` names it

    @property
    def searches_for_repairs(self) -> bool:
        return self.options.check == "run" and self.options.repair

    @property
    def compiler_files(self) -> list[Path]:
        return [Path(file).resolve() for name in self.compilers if (file := name.rpartition(":")[0])]

    def by_compiler(self) -> list["Task"]:
        return [replace(self, options=replace(self.options, compiler=name)) for name in self.compilers] or [self]


@dataclass(frozen=True)
class Batch:
    """Where a task runs, with how many workers and how much time, and where its originals are."""

    device: str = "auto"
    jobs: int | None = None
    timeout: float | None = None
    ray: str | None = None
    originals: Path | None = None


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
    matched: tuple[str, ...] = ()  # the patterns of the rules that matched in this sample
    is_spared: bool = False  # an earlier run's output was left in place
    warning: str | None = None  # that concerns the whole run
    is_too_large: bool = False  # for its device, even with no other worker on it


@dataclass(frozen=True)
class Platform:
    """What a worker found: the versions of torch and graphnet, and each device with its description."""

    torch: str
    graphnet: str
    devices: dict[str, str]
    host: str = field(default="", compare=False)  # two workers with the same host and device share that device
    left_out: tuple[str, ...] = field(default=(), compare=False)  # why `auto` passed over some cards
    compilers: dict[str, str] = field(default_factory=dict)  # for each `--compiler`: its version and its file's digest


def errors_for(name: str, task: Task, finding: Finding) -> list[Outcome]:
    return [Outcome(Result.of(name, dtype, Verdict.ERROR, finding)) for dtype in task.dtypes or (UNKNOWN_DTYPE,)]


@cache
def source_digest() -> str:
    """Digest our own source. The version number would not do: two installs from git may share one."""
    package = Path(graphnet_cli.__file__).parent
    return digest({path.relative_to(package).as_posix(): path.read_bytes() for path in package.rglob("*.py")})
