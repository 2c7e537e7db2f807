"""A rule set as one YAML file, each rule with where it came from."""

import sys
from typing import Any

import yaml

from graphnet_cli.diagnostics import Location
from graphnet_cli.rules.ruleset import Override, RuleSet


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
    nodes = {"node": list(rule.nodes)} if rule.nodes or not rule.modules else {}
    modules = {"module": list(rule.modules)} if rule.modules else {}
    return {"sample": rule.sample, **dtype, **nodes, **modules, "precision": "float32" if rule.wide else "low"}


def inline(entry: Any) -> str:
    """On one line, and such that it reads back the same."""
    style: dict[str, Any] = {"default_flow_style": True, "sort_keys": False, "allow_unicode": True}
    return str(yaml.dump([entry], Dumper=_Dumper, width=sys.maxsize, **style)).strip()[1:-1]


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        """Only double quotes have escapes. In others, a line break such as U+0085 reads back as a space."""
        return super().represent_scalar(tag, value, style if value.isprintable() else '"')
