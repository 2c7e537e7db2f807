"""Which of the samples found are this run's."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from graphnet_cli.diagnostics import SampleError, UsageError, did_you_mean
from graphnet_cli.sample.constraints import read_constraints
from graphnet_cli.sample.discovery import Entry
from graphnet_cli.sample.folder import CONSTRAINTS, Folder, read_folder


def shard_of(entries: Sequence[Entry], index: int, count: int) -> Sequence[Entry]:
    """Every `count`-th sample, counting shards from 1. Neighbours are alike in size, so this spreads the work."""
    return entries[index - 1 :: count]


def symbols_of(folder: Folder) -> set[str]:
    return set(read_constraints(folder.text(CONSTRAINTS), folder.path_of(CONSTRAINTS)).examples)


def require_symbols(entries: Sequence[Entry], asked: Collection[str]) -> None:
    """Reads samples only until each symbol has been seen."""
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
