"""`OUT/repairs.yaml`: the rules that give the repaired samples again under `--no-repair`.

Each run changes only the entries of its own samples, so the file stays whole across shards and resumed runs.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from graphnet_cli.batch.store import Store
from graphnet_cli.diagnostics import UsageError
from graphnet_cli.files.disk import replace_file
from graphnet_cli.files.receipts import DRAFT
from graphnet_cli.files.signed_rules import Entry, SignedRules
from graphnet_cli.results import Result, Verdict
from graphnet_cli.rules.loader import PRESETS
from graphnet_cli.rules.printer import pattern_for

FILE_NAME = "repairs.yaml"
_HEADER = "# Written by graphnet convert. With --no-repair, these rules give the repaired samples again."
_NEW_FILE = f"""{_HEADER}
# Later runs may replace the lines that end in a checksum. A line that you add or change stays as it is.
version: 1
"""


def is_repairs_file(path: Path) -> bool:
    try:
        file = SignedRules(path.read_bytes(), str(path))
    except (OSError, UnicodeError):
        return False
    return file.has_signed_lines or any(_HEADER in line for line in file.lines)


def record_repairs(store: Store, results: Sequence[Result], source: str) -> Path | None:
    """Bring the file up to date with a run whose rules came from `source`. Returns it, if it has entries."""
    path, task = store.out / FILE_NAME, store.task
    if not (task.searches_for_repairs or store.force):
        return None
    found = [entry for row in results if row.verdict.is_written for entry in _entries(row)]
    with store.locked():
        is_ours = is_repairs_file(path) and not path.is_symlink()
        if not found and not is_ours:
            return None
        if os.path.lexists(path) and not is_ours:
            raise UsageError(f"{path} would be overwritten, and is not graphnet's; move it, or use another --out")
        before = path.read_bytes() if is_ours else _NEW_FILE.encode()
        file = SignedRules(before, str(path))
        if path.resolve() in task.rules.files:
            # The entries that are there did their work in this run, so they stay. What it had to add overrules them.
            file.append(found)
        else:
            redone = {(pattern_for(row.sample), row.dtype) for row in results if row.verdict is not Verdict.ERROR}
            base = as_seen_from(store.out, source)
            if found and file.extends != base:
                if not file.extend(base):
                    store.warn(f"{path} extends {file.extends}, but this run's repairs were found under {base}")
                elif any((entry.get("sample"), entry.get("dtype")) not in redone for entry in file.entries):
                    store.warn(f"{path} now extends {base}, but some of its entries were found under other rules")
            file.replace(redone, found)
        has_entries = bool(file.entries)  # which also shows that the file still parses
        if file.encode() != before:
            replace_file(path, file.encode(), store.out / DRAFT)
    return path if has_entries else None


def _entries(result: Result) -> list[Entry]:
    nodes: dict[str, list[str]] = defaultdict(list)
    for repair in result.repairs:
        nodes[repair.precision] += repair.nodes
    scope = {"sample": pattern_for(result.sample), "dtype": result.dtype}
    return [scope | {"precision": precision, "node": names} for precision, names in nodes.items()]


def as_seen_from(out: Path, source: str) -> str:
    if source in PRESETS:
        return source
    file = Path(source)
    relative = os.path.relpath(file.parent.resolve() / file.name, out.resolve())
    return f"./{relative}" if relative in PRESETS else relative
