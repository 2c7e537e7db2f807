"""What the half copy of a model is to be: which matmuls stay wide, and which weights are stored in half."""

from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

import torch
from torch import nn

from graphnet_cli.graph.program import Program
from graphnet_cli.model.half.copies import Values, copy_model
from graphnet_cli.model.half.emitter import Emitter
from graphnet_cli.model.half.scopes import Scope, add_scopes
from graphnet_cli.model.sites import module_of_site, name_of
from graphnet_cli.ops import families
from graphnet_cli.rules.resolved import ResolvedRules

# Their matrices are read by a matmul or a look-up and by nothing else, so they need no example to show it.
_LAYERS = (
    nn.Linear,
    nn.Bilinear,
    nn.modules.conv._ConvNd,
    nn.Embedding,
    nn.RNNBase,
    nn.RNNCellBase,
    nn.MultiheadAttention,
)


@dataclass(frozen=True)
class Layout:
    dtype: torch.dtype
    is_wide: dict[str, dict[str, bool]]  # by module, as a `Scope` has it
    stored: frozenset[str]  # the weights' paths
    wide_names: tuple[str, ...]  # the sites and matrices that rules must name to give this layout with no examples

    def applied_to(self, model: nn.Module, stored: Values, kept: Values) -> nn.Module:
        half = copy_model(model, lambda path, weight: (stored if path in self.stored else kept)(path, weight))
        add_scopes(half, self._scope_of, Emitter)
        return half

    def _scope_of(self, path: str, module: nn.Module) -> Scope | None:
        """None for torch's own activations, dropouts and norms, whose wrappers would only cost time."""
        is_torchs = type(module).__module__.startswith("torch.nn.modules.") and not any(True for _ in module.children())
        if is_torchs and not isinstance(module, _LAYERS) and not any(map(is_matrix, module.parameters())):
            return None
        return Scope(path, self.dtype, self.is_wide[path])


def layout_of(model: nn.Module, dtype: torch.dtype, rules: ResolvedRules, converted: Program | None) -> Layout:
    """The planner has decided what the examples reach. The rules decide the rest, where all else goes low."""
    is_wide = {path: _by_rules(path, rules) for path, _ in model.named_modules(remove_duplicate=False)}
    calls = converted.typed.float_calls if converted else []
    weights = {name_of(call.node): call.dtype == dtype for call in calls if call.node.op == "placeholder"}
    sites = {name_of(call.node): call.dtype != dtype for call in calls if call.node.op != "placeholder"}
    sites.pop("", None)
    for site, stays_wide in sites.items():
        module = module_of_site(site)
        if stays_wide or is_wide[module]:
            is_wide[module][site.removeprefix(f"{module}/")] = stays_wide
    kept = {id(weight) for weight in _kept_unless_seen(model, rules, is_wide, has_examples=converted is not None)}
    matrices = {path: weight for path, weight in model.named_parameters() if is_matrix(weight)}
    stored = frozenset(path for path, weight in matrices.items() if weights.get(path, id(weight) not in kept))
    names = (*filter(sites.get, sites), *(path for path in matrices if path not in stored))
    return Layout(dtype, is_wide, stored, names)


def is_matrix(weight: torch.Tensor) -> bool:
    """Vectors are left in float32: they take no room, and most of them feed a norm."""
    return type(weight) is nn.Parameter and weight.dtype == torch.float32 and weight.dim() > 1


def _by_rules(path: str, rules: ResolvedRules) -> dict[str, bool]:
    is_wide = {name: True for name, rule in rules.functions.items() if rule.wide and name in families.HEAVY}
    for rule in rules.overrides:
        patterns = ["*/*"] * _is_within(path, rule.modules)
        for pattern in rule.nodes:
            if pattern.count("/") >= 2 and fnmatchcase(path, module := module_of_site(pattern)):
                patterns.append(pattern.removeprefix(f"{module}/"))
        for functions, occurrence in (pattern.split("/") for pattern in patterns):
            for name in (name for name in families.HEAVY if fnmatchcase(name, functions)):
                if occurrence.isdigit():
                    is_wide[f"{name}/{occurrence}"] = rule.wide
                else:
                    is_wide = {key: wide for key, wide in is_wide.items() if not key.startswith(f"{name}/")}
                    is_wide[name] = rule.wide
    return is_wide


def _is_within(path: str, patterns: tuple[str, ...]) -> bool:
    steps = path.split(".") if path else []
    return any(fnmatchcase(".".join(steps[: at + 1]), glob) for at in range(len(steps)) for glob in patterns)


def _kept_unless_seen(
    model: nn.Module, rules: ResolvedRules, is_wide: dict[str, dict[str, bool]], has_examples: bool
) -> Iterator[torch.Tensor]:
    """The matrices that stay in float32 unless an example shows that only low matmuls read them.

    One that no example reads may be a table of positions, which half precision would ruin. With no examples at all, the
    rules must name such tables.
    """
    names = [rule.pattern for rule in rules.preserved_names]
    names += [pattern for rule in rules.overrides if rule.wide for pattern in rule.nodes]
    keeps_embeddings = "embedding" in rules.functions and rules.functions["embedding"].wide
    for path, module in model.named_modules(remove_duplicate=False):
        is_layer = isinstance(module, _LAYERS)
        is_ruled = next((rule.wide for rule in reversed(rules.overrides) if _is_within(path, rule.modules)), False)
        if isinstance(module, nn.Embedding):
            is_ruled = is_ruled or keeps_embeddings or module.max_norm is not None
        elif is_layer:
            is_ruled = any(is_wide[path].values())
        for name, weight in module.named_parameters(path, recurse=False):
            if is_ruled or (has_examples and not is_layer) or any(fnmatchcase(name, glob) for glob in names):
                yield weight
