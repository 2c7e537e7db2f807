"""Check a rule set against torch, and file each function under its one name."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from graphnet_cli.diagnostics import Location, did_you_mean
from graphnet_cli.ops.names import function_name
from graphnet_cli.ops.signatures import signatures_of
from graphnet_cli.rules.ruleset import FunctionRule, Override, PreservedName, RuleSet, rules_error
from graphnet_cli.sample import callables

_FUNCTIONAL = "torch.nn.functional"
_MODULES = ("torch", _FUNCTIONAL, "torch.fft", "torch.linalg", "torch.special")
_SHORT_MODULES = {"F": _FUNCTIONAL, "nn.functional": _FUNCTIONAL, "functional": _FUNCTIONAL, "aten": "torch.ops.aten"}


@dataclass(frozen=True)
class ResolvedRules:
    functions: dict[str, FunctionRule]
    preserved_arguments: dict[str, dict[str, Location]]  # function -> parameter -> the rule's origin
    preserved_names: tuple[PreservedName, ...]
    overrides: tuple[Override, ...]
    keep_upcasts: Location | None
    source: str = ""  # the preset or the file, as the user named it

    def for_sample(self, sample: str, dtype: str) -> "ResolvedRules":
        """Return these rules without the overrides that are meant for other samples or dtypes."""
        return replace(self, overrides=tuple(rule for rule in self.overrides if rule.applies_to(sample, dtype)))

    def name_at(self, sample: Path, dtype: str) -> str:
        """Name a sample that was given by its own path: by the ending of that path which most overrides match."""
        parts = sample.resolve().parts
        names = ["/".join(parts[-count:]) for count in range(1, len(parts))]
        return max(names, key=lambda name: len(self.for_sample(name, dtype).overrides))


def check_rules(rules: RuleSet) -> ResolvedRules:
    functions: dict[str, FunctionRule] = {}
    for rule in rules.functions:
        name = function_name(_resolve(rule.function, rule.origin))
        earlier = functions.get(name)
        if earlier and earlier.wide != rule.wide and earlier.origin.file == rule.origin.file:
            raise rules_error(rule.origin, f"{rule.function} is both FP32-only and low precision ({earlier.origin})")
        functions[name] = rule
    preserved: dict[str, dict[str, Location]] = {}
    for entry in rules.preserved_arguments:
        target = _resolve(entry.function, entry.origin)
        parameters = {name for signature in signatures_of(target) for name in signature.names}
        for argument in entry.arguments:
            if argument not in parameters:
                hint = did_you_mean(argument, parameters) or f"; it takes {', '.join(sorted(parameters))}"
                raise rules_error(entry.origin, f"{entry.function} has no argument {argument!r}{hint}")
            preserved.setdefault(function_name(target), {})[argument] = entry.origin
    return ResolvedRules(functions, preserved, rules.preserved_names, rules.overrides, rules.keep_upcasts, rules.source)


def effective_rules(rules: RuleSet) -> RuleSet:
    """Check the rules, and return them without those that later ones replace."""
    return replace(rules, functions=tuple(check_rules(rules).functions.values()))


def _resolve(spelling: str, origin: Location) -> Any:
    module, _, name = spelling.removesuffix("()").rpartition(".")
    homes = (_SHORT_MODULES.get(module, module),) if module else (_FUNCTIONAL, "torch")
    for home in homes:
        if function := callables.tensor_function(f"{home}.{name}"):
            return function
    if module in ("", "x", "Tensor", "torch.Tensor") and callables.is_tensor_method(name):
        return name
    paths = (f"{home}.{member}" for home in _MODULES for member in vars(callables.look_up(home)))
    choices = [path for path in paths if callables.tensor_function(path)]
    same_name = [path for path in choices if path.endswith(f".{name}")]
    hint = f"; did you mean {same_name[0]!r}?" if same_name else did_you_mean(f"{homes[-1]}.{name}", choices)
    raise rules_error(origin, f"torch {torch.__version__} has no tensor function {spelling!r}{hint}")
