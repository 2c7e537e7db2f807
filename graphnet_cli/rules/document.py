"""Read YAML into values that know their line, so that every complaint can name it."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import yaml
from yaml.constructor import SafeConstructor

from graphnet_cli.diagnostics import Location, did_you_mean
from graphnet_cli.rules.ruleset import RulesError, rules_error


@dataclass(frozen=True)
class Value:
    node: yaml.Node
    file: str

    @property
    def origin(self) -> Location:
        return Location(self.file, self.node.start_mark.line + 1)

    def error(self, message: str) -> RulesError:
        return rules_error(self.origin, message)

    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode) or not self.node.value.strip():
            raise self.error("expected a name here")
        return str(self.node.value).strip()

    def is_true(self) -> bool:
        if not isinstance(self.node, yaml.ScalarNode) or self.node.value.lower() not in SafeConstructor.bool_values:
            raise self.error("expected true or false here")
        return bool(SafeConstructor.bool_values[self.node.value.lower()])

    def items(self) -> list["Value"]:
        """Return the items of a list. An empty value counts as an empty list, and any other as a list of one."""
        if isinstance(self.node, yaml.SequenceNode):
            return [Value(item, self.file) for item in self.node.value]
        return [] if self.node.tag.endswith(":null") else [self]

    def mapping(self, allowed: Collection[str], required: Collection[str] = ()) -> dict[str, "Value"]:
        if not isinstance(self.node, yaml.MappingNode):
            raise self.error(f"expected a mapping with the keys {', '.join(allowed)}")
        found: dict[str, Value] = {}
        for key_node, value_node in self.node.value:
            key = Value(key_node, self.file)
            name = key.text()
            if name not in allowed:
                hint = did_you_mean(name, allowed) or f"; the keys here are {', '.join(allowed)}"
                raise key.error(f"unknown key {name!r}{hint}")
            if name in found:
                raise key.error(f"duplicate key {name!r}; merge the two, since YAML would keep only the last")
            found[name] = Value(value_node, self.file)
        for name in required:
            if name not in found:
                raise self.error(f"the key {name!r} is missing")
        return found


def parse_document(text: str, file: str) -> Value:
    # YAML forbids tabs where editors put them: in indentation, and around punctuation.
    text = re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), text).replace("\t", " ")
    try:
        node = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as problem:
        line = problem.problem_mark.line + 1 if problem.problem_mark else None
        hint = "; quote a pattern that starts with *" if "alias" in f"{problem.context} {problem.problem}" else ""
        raise rules_error(Location(file, line), f"not valid YAML: {problem.problem}{hint}") from problem
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as problem:
        raise rules_error(Location(file), f"not valid YAML: {str(problem).splitlines()[0]}") from problem
    if node is None:
        raise rules_error(Location(file, 1), "the file is empty; start it with `version: 1` and `extends: default`")
    return Value(node, file)
