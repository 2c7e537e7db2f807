"""Which patterns of the user's own rules matched nothing. A typo in one would protect nothing, in silence."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from graphnet_cli.diagnostics import Location
from graphnet_cli.files.signed_rules import is_repairs_file
from graphnet_cli.rules.ruleset import RuleSet
from graphnet_cli.sample.discovery import Entry

Key = Literal["name", "node", "module", "sample"]
_MATCHES = {
    "name": "argument of any sample",
    "node": "node of any sample",
    "module": "module of any sample",
    "sample": "sample",
}


@dataclass(frozen=True)
class _Pattern:
    key: Key
    glob: str
    origin: Location

    @property
    def label(self) -> str:
        return f"{self.key} {self.glob!r}"


def matching(rules: RuleSet, key: Key, names: Collection[str]) -> set[str]:
    """Return the labels of the patterns under `key` that match one of these names."""
    patterns = (pattern for pattern in _patterns(rules) if pattern.key == key)
    exact = set(names)
    return {
        pattern.label
        for pattern in patterns
        if pattern.glob in exact or any(fnmatchcase(name, pattern.glob) for name in names)
    }


def idle_samples(rules: RuleSet, entries: Sequence[Entry]) -> list[str]:
    """Word a warning for each `sample` that matches none of a run's samples."""
    matched = matching(rules, "sample", [entry.name for entry in entries])
    for rule in rules.overrides:
        label = _Pattern("sample", rule.sample, rule.origin).label
        if label not in matched and any(rule.names_folders_above(entry.name, entry.path) for entry in entries):
            matched.add(label)
    hint = "; a sample is named by its path below PATH"
    return [warning + hint for warning in idle(rules, ["sample"], matched)]


def idle(rules: RuleSet, keys: Collection[Key], matched: Collection[str]) -> list[str]:
    """Word a warning for each pattern under `keys` that is not `matched`. Presets and repairs hold no typos."""
    own_files = {file for file in rules.files if not is_repairs_file(file)}
    return [
        f"{pattern.origin}: {pattern.label} matches no {_MATCHES[pattern.key]} in this run"
        for pattern in _patterns(rules)
        if pattern.key in keys and pattern.label not in matched and Path(pattern.origin.file).resolve() in own_files
    ]


def _patterns(rules: RuleSet) -> Iterator[_Pattern]:
    yield from (_Pattern("name", rule.pattern, rule.origin) for rule in rules.preserved_names)
    for rule in rules.overrides:
        if rule.sample == "*":
            yield from (_Pattern("node", node, rule.origin) for node in (*rule.nodes, *rule.up_to))
            yield from (_Pattern("module", module, rule.origin) for module in rule.modules)
        else:  # a node that is not in the sample is noted in that sample's row
            yield _Pattern("sample", rule.sample, rule.origin)
