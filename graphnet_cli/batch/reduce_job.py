"""What the parent of `graphnet reduce` and its search send each other. None of it needs torch."""

from dataclasses import dataclass
from pathlib import Path

from graphnet_cli.explanation import Reduction
from graphnet_cli.options import Options
from graphnet_cli.rules.ruleset import RuleSet
from graphnet_cli.sample.folder import Files
from graphnet_cli.sample.large_files import FileOnDisk


@dataclass(frozen=True)
class ReduceJob:
    sample: Path
    original: Path | None
    out: Path
    dtype: str | None
    rules: RuleSet
    options: Options
    device: str


@dataclass(frozen=True)
class Draft:
    """A result that can be written without torch."""

    reduction: Reduction
    sample: Files
    original: Files | None

    @property
    def files_on_disk(self) -> set[Path]:
        files = (*self.sample.values(), *(self.original or {}).values())
        return {file.path for file in files if isinstance(file, FileOnDisk)}


@dataclass(frozen=True)
class SearchProgress:
    code: str
    calls: int  # of the best so far
    better: Draft | None
