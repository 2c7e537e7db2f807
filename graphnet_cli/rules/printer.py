"""Print rules as YAML: a whole rule set with the origin of each rule, or one override for the user to save."""

import glob
import re
import sys
from collections.abc import Sequence
from typing import Any

import yaml

from graphnet_cli.diagnostics import Location
from graphnet_cli.rules.ruleset import Override, RuleSet

_WIDTH = 70  # of a file that is printed below a `help:`, where it is indented by 8


def print_rules(rules: RuleSet) -> str:
    preserved: list[tuple[Any, Location]] = [
        ({"function": rule.function, "arguments": list(rule.arguments)}, rule.origin)
        for rule in rules.preserved_arguments
    ]
    preserved += [({"name": rule.pattern}, rule.origin) for rule in rules.preserved_names]
    sections: dict[str, list[tuple[Any, Location]]] = {
        "fp32_only_functions": [(rule.function, rule.origin) for rule in rules.functions if rule.wide],
        "low_precision_functions": [(rule.function, rule.origin) for rule in rules.functions if not rule.wide],
        "preserved_parameters": preserved,
        "overrides": [(_override(rule), rule.origin) for rule in rules.overrides],
    }
    lines = ["version: 1"]
    if rules.keep_upcasts:
        lines.append(f"keep_upcasts: true  # {rules.keep_upcasts}")
    for key, entries in sections.items():
        lines.append(f"{key}:" if entries else f"{key}: []")
        lines += [f"  - {inline(entry)}  # {origin}" for entry, origin in entries]
    return "\n".join(lines)


def _override(rule: Override) -> dict[str, Any]:
    dtype = {"dtype": rule.dtype} if rule.dtype else {}
    given = {"node": rule.nodes, "module": rule.modules, "up_to": rule.up_to}
    picked = {key: list(patterns) for key, patterns in given.items() if patterns} or {"node": []}
    return {"sample": rule.sample, **dtype, **picked, "precision": "float32" if rule.wide else "low"}


def print_override(base: str, sample: str, dtype: str, key: str, nodes: Sequence[str]) -> str:
    """Return a whole rules file that extends `base` and keeps `nodes` of one sample in float32."""
    lines = [f"extends: {_folded(base)}"] if base else []
    lines += ["overrides:", f"- sample: {_folded(pattern_for(sample))}", f"  dtype: {dtype}"]
    if len(listed := f"  {key}: {inline(list(nodes))}") <= _WIDTH:
        lines.append(listed)
    else:
        lines += [f"  {key}:", *(f"  - {_folded(node)}" for node in nodes)]
    return "\n".join([*lines, "  precision: float32"])


def pattern_for(name: str) -> str:
    """Return a glob that matches only this name. A space at either end gets brackets, or reading would drop it."""
    return re.sub(r"^\s|\s\Z", r"[\g<0>]", glob.escape(name))


def _folded(text: str) -> str:
    """Spread a long name over lines. Within YAML's double quotes, a final backslash joins a line to the next."""
    room = _WIDTH - len('- sample: "\\')
    if len(plain := inline(text)) <= room and plain.isascii():
        return plain
    lines = [""]
    for letter in text:
        spelled = yaml.dump(letter, default_style='"').strip()[1:-1]
        if len(lines[-1] + spelled) > room:
            lines.append("\\" * (letter == " "))  # YAML would take a bare space there for indentation
        lines[-1] += spelled
    return '"' + "\\\n    ".join(lines) + '"'


def inline(entry: Any) -> str:
    """Print a value as one line of YAML that reads back the same."""
    style: dict[str, Any] = {"default_flow_style": True, "sort_keys": False, "allow_unicode": True}
    return str(yaml.dump([entry], Dumper=_Dumper, width=sys.maxsize, **style)).strip()[1:-1]


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        """Put unprintable text in double quotes. In any others, a line break such as U+0085 reads back as a space."""
        return super().represent_scalar(tag, value, style if value.isprintable() else '"')
