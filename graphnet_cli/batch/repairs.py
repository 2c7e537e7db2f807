"""`OUT/repairs.yaml`: the rules that give the repaired samples again under `--no-repair`.

Each run changes only the entries of its own samples, so the file stays whole across shards and resumed runs.
"""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

from graphnet_cli.batch.receipts import DRAFT
from graphnet_cli.batch.store import Store
from graphnet_cli.diagnostics import UsageError, first_line
from graphnet_cli.disk import replace_file
from graphnet_cli.encoding import decode
from graphnet_cli.results import Result, Verdict
from graphnet_cli.rules.loader import PRESETS
from graphnet_cli.rules.ruleset import RuleSet

FILE_NAME = "repairs.yaml"
_HEADER = "# Written by graphnet convert. With --no-repair, these rules give the repaired samples again.\n"

_Entry = dict[str, Any]


def overrides(results: Iterable[Result]) -> str:
    """The part of a rules file that makes these repairs permanent."""
    return _dump({"overrides": _entries(results)})


def is_repairs_file(path: Path) -> bool:
    return path.is_file() and _HEADER.strip().encode() in path.read_bytes().partition(b"\n")[0]


def record_repairs(store: Store, results: Sequence[Result], source: str, rules: RuleSet) -> Path | None:
    """Bring the file up to date with a run that used `rules`, loaded from `source`. Returns it, if it has entries."""
    path, entries = store.out / FILE_NAME, _entries(results)
    with store.locked():
        if not entries and not is_repairs_file(path):
            return None
        document = _read(path) if os.path.lexists(path) else {"version": 1, "extends": None, "overrides": []}
        earlier = document["overrides"]
        if path.resolve() in rules.files:
            # The run needed no repair where these entries did its work, so they all stay.
            entries = [entry for entry in entries if entry not in earlier]
        else:
            redone = {(_pattern(row.sample), row.dtype) for row in results if row.verdict is not Verdict.ERROR}
            earlier = [entry for entry in earlier if (entry.get("sample"), entry.get("dtype")) not in redone]
            base = _as_seen_from(store.out, source)
            if earlier and entries and document.get("extends") != base:
                store.warn(f"{path} now extends {base}, but some of its entries were found under other rules")
            if entries or not earlier:
                document["extends"] = base
        merged = sorted(earlier + entries, key=lambda entry: (str(entry.get("sample")), str(entry.get("dtype"))))
        replace_file(path, _HEADER + _dump(document | {"overrides": merged}), store.out / DRAFT)
    return path if merged else None


def _read(path: Path) -> dict[str, Any]:
    if path.is_symlink() or not is_repairs_file(path):
        raise UsageError(f"{path} would be overwritten, and is not graphnet's; move it, or use another --out")
    try:
        document = dict(yaml.safe_load(decode(path.read_bytes())))
        return document | {"overrides": [dict(entry) for entry in document.get("overrides") or ()]}
    except (yaml.YAMLError, ValueError, TypeError) as problem:
        raise UsageError(f"{path} is damaged ({first_line(problem)}); remove it and run again") from problem


def _entries(results: Iterable[Result]) -> list[_Entry]:
    return [
        {
            "sample": _pattern(result.sample),
            "dtype": result.dtype,
            "precision": "float32",
            "node": list(dict.fromkeys(node for repair in result.repairs for node in repair.nodes)),
        }
        for result in results
        if result.repairs and result.verdict.is_written
    ]


def _pattern(name: str) -> str:
    """The glob for this name alone. Rules are read without the spaces around a value, so those get brackets."""
    return re.sub(r"^\s|\s\Z", r"[\g<0>]", glob.escape(name))


def _as_seen_from(out: Path, source: str) -> str:
    if source in PRESETS:
        return source
    file = Path(source)
    relative = os.path.relpath(file.parent.resolve() / file.name, out.resolve())
    return f"./{relative}" if relative in PRESETS else relative


def _dump(document: dict[str, Any]) -> str:
    return yaml.safe_dump(document, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
