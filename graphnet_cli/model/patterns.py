"""Which patterns of the rules match nothing in a user's model. A typo in one would protect nothing, in silence."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

import torch
from torch.fx import Graph

from graphnet_cli.diagnostics import Location
from graphnet_cli.model.sites import module_of_site
from graphnet_cli.rules.resolved import ResolvedRules
from graphnet_cli.sample.modules import enclosing_modules
from graphnet_cli.sample.sample import names_of


def idle_patterns(rules: ResolvedRules, dtype: str, graph: Graph, model: torch.nn.Module | None) -> list[str]:
    """The model may have other graphs, so a site counts as found if its module is."""
    names = {name for node in graph.nodes for name in names_of(node)}
    modules = {"", *(path for node in graph.nodes for path in enclosing_modules(node))}
    if model is not None:
        names.update(path for path, _ in model.named_parameters(remove_duplicate=False))
        modules.update(path for path, _ in model.named_modules(remove_duplicate=False))

    def is_found(key: str, pattern: str) -> bool:
        if key == "node" and "/" in pattern:
            key, pattern = "module", module_of_site(pattern)
        known = {"module": modules, "sample": {""}}.get(key, names)
        return pattern in known or any(fnmatchcase(name, pattern) for name in known)

    return [
        f"{origin}: {key} {pattern!r} matches nothing in this model"
        for key, pattern, origin in _patterns(rules, dtype)
        if not is_found(key, pattern)
    ]


def _patterns(rules: ResolvedRules, dtype: str) -> Iterator[tuple[str, str, Location]]:
    yield from (("name", rule.pattern, rule.origin) for rule in rules.preserved_names)
    for rule in (rule for rule in rules.overrides if rule.dtype in (None, dtype)):
        if not fnmatchcase("", rule.sample):
            yield "sample", rule.sample, rule.origin
            continue
        yield from (("node", pattern, rule.origin) for pattern in rule.nodes)
        yield from (("module", pattern, rule.origin) for pattern in rule.modules)
        yield from (("up_to", pattern, rule.origin) for pattern in rule.up_to)
