"""Which of the samples found are this run's."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from graphnet_cli.diagnostics import SampleError, UsageError, did_you_mean
from graphnet_cli.sample.constraints import read_constraints
from graphnet_cli.sample.discovery import Entry
from graphnet_cli.sample.folder import CONSTRAINTS, read_folder


def shard_of(entries: Sequence[Entry], index: int, count: int) -> Sequence[Entry]:
    """Every `count`-th sample, counting shards from 1. Neighbours are alike in size, so this spreads the work."""
    return entries[index - 1 :: count]


def require_symbols(entries: Sequence[Entry], symbols: Iterable[str]) -> None:
    missing, seen = set(symbols), set[str]()
    for entry in entries:
        if not missing:
            return
        with suppress(SampleError):  # reported when the sample's turn comes
            if not entry.problem:
                folder = read_folder(entry.path)
                seen.update(read_constraints(folder.text(CONSTRAINTS), folder.path_of(CONSTRAINTS)).examples)
                missing -= seen
    if missing:
        symbol = min(missing)
        hint = did_you_mean(symbol, seen) or f"; they have {', '.join(sorted(seen)) or 'none'}"
        raise UsageError(f"--dim {symbol}: no sample has this symbol{hint}")
