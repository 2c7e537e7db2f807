"""`OUT/repairs.yaml`: the rules that give the repaired samples again under `--no-repair`.

Each run changes only the entries of its own samples, so the file stays whole across shards and resumed runs.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from graphnet_cli.batch.store import Store
from graphnet_cli.files.signed_rules import REPAIRS, Override, is_repairs_file, save_overrides
from graphnet_cli.results import Result, Verdict
from graphnet_cli.rules.printer import pattern_for

_HEADING = "Written by graphnet convert. With --no-repair, these rules give the repaired samples again."


def record_repairs(store: Store, results: Sequence[Result], source: str) -> Path | None:
    """Bring the file up to date with a run whose rules came from `source`. Return its path, if it has entries."""
    path, task = store.out / REPAIRS, store.task
    if not (task.searches_for_repairs or store.force):
        return None
    found = [entry for row in results if row.verdict.is_written for entry in _overrides(row)]
    redone = {(pattern_for(row.sample), row.dtype) for row in results if row.verdict is not Verdict.ERROR}
    with store.locked():
        if not found and (path.is_symlink() or not is_repairs_file(path)):
            return None
        return path if save_overrides(path, _HEADING, found, redone, source, task.rules, store.warn) else None


def _overrides(result: Result) -> list[Override]:
    nodes: dict[str, list[str]] = defaultdict(list)
    for repair in result.repairs:
        nodes[repair.precision] += repair.nodes
    scope = {"sample": pattern_for(result.sample), "dtype": result.dtype}
    return [scope | {"precision": precision, "node": names} for precision, names in nodes.items()]
