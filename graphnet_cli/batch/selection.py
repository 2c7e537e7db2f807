"""Which of the samples found are this run's."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from graphnet_cli.diagnostics import SampleError, UsageError, did_you_mean
from graphnet_cli.options import OUTPUT_NAMES
from graphnet_cli.sample.constraints import read_constraints
from graphnet_cli.sample.discovery import Entry, SampleFinder, original_of
from graphnet_cli.sample.folder import CONSTRAINTS, Folder, read_folder


@dataclass(frozen=True)
class Selection:
    found: list[Entry]
    chosen: list[Entry]  # to be shared out among the shards
    is_listed: bool  # some samples below PATH are left out on purpose
    unconverted: list[tuple[str, Path]] = field(default_factory=list)
    changed_since: str | None = None
    deleted: list[str] = field(default_factory=list)
    news: str | None = None  # why these were chosen, where that may surprise


def unconverted(conversions: Sequence[Entry], originals: Path, finder: SampleFinder) -> list[tuple[str, Path]]:
    """Return the label and folder of each original with no conversion. Each dtype's folder counts apart."""
    done: dict[str, set[Path]] = defaultdict(set)
    for entry in conversions:
        folder = entry.name.partition("/")[0]
        done[f" ({folder})" if folder in OUTPUT_NAMES else ""].add(original_of(entry, originals).resolve())
    # Conversions may lie below the originals: these very ones, and what graphnet wrote there in other dtypes.
    themselves = {entry.path.resolve() for entry in conversions}
    below = replace(finder, out=originals).walk(originals)
    found = [entry for entry in below if entry.path.resolve() not in themselves]
    return sorted(
        (entry.name + tag, entry.path)
        for tag, paths in done.items()
        for entry in found
        if entry.path.resolve() not in paths
    )


def symbols_of(folder: Folder) -> set[str]:
    return set(read_constraints(folder.text(CONSTRAINTS), folder.path_of(CONSTRAINTS)).examples)


def require_symbols(entries: Sequence[Entry], asked: Collection[str]) -> None:
    """Refuse a `--dim` that no sample has. Samples are read only until each symbol has been seen."""
    seen: set[str] = set()
    for entry in entries:
        if not entry.problem and not seen.issuperset(asked):
            with suppress(SampleError):  # reported when the sample's turn comes
                seen |= symbols_of(read_folder(entry.path))
    require_known(asked, seen)


def require_known(asked: Collection[str], known: Collection[str]) -> None:
    for symbol in asked:
        if symbol not in known:
            hint = did_you_mean(symbol, known) or f"; they have {', '.join(sorted(known)) or 'none'}"
            raise UsageError(f"--dim {symbol}: no sample has this symbol{hint}")
