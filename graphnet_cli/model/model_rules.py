"""What a rules file says of a model's weights and matmuls. `api.half` and the backend both ask here.

An override picks weights, and with each all the matmuls that read it.

- `module: blocks.3` picks the weights that this module holds or multiplies by, at any depth.
- `node: head.weight` picks that weight. `node: head.weight/matmul` picks its matmuls, and leaves it stored in half.
- A site, such as `node: head/linear/0`, picks the weights that this module itself holds or gives to that function, and
  its other calls of the function. The number is not read, since a graph break would change it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum
from fnmatch import fnmatchcase

from torch import nn
from torch.fx import Graph

from graphnet_cli.diagnostics import Location
from graphnet_cli.model.names import Matmul, name_of
from graphnet_cli.ops import families
from graphnet_cli.rules.resolved import ResolvedRules
from graphnet_cli.rules.ruleset import Override
from graphnet_cli.sample.sample import names_of

ITS_MATMULS = "/matmul"
_FUNCTIONS = {"Embedding": "embedding", "EmbeddingBag": "embedding_bag", "Linear": "linear", "Bilinear": "bilinear"}
_FUNCTIONS |= {"MultiheadAttention": "multi_head_attention_forward", "RNN": "rnn_tanh", "RNNCell": "rnn_tanh_cell"}
_FUNCTIONS |= {"LSTM": "lstm", "GRU": "gru", "LSTMCell": "lstm_cell", "GRUCell": "gru_cell"}
_FUNCTIONS |= {f"Conv{axes}d": f"conv{axes}d" for axes in "123"}
_FUNCTIONS |= {f"ConvTranspose{axes}d": f"conv_transpose{axes}d" for axes in "123"}


class Form(Enum):
    LOW = "stored in half, with low matmuls"
    WIDENED = "stored in half, with float32 matmuls"
    FLOAT32 = "stored in float32"


def function_of(module: nn.Module) -> str | None:
    """Return the function that one of torch's layers gives its matrices to, or None for any other module."""
    names = (kind.__name__ for kind in type(module).__mro__ if kind.__module__.startswith("torch.nn."))
    return next(filter(None, map(_FUNCTIONS.get, names)), None)


class ModelRules:
    """`model` is None where a function was compiled. `matmuls` are those of a graph, if there is one."""

    def __init__(self, rules: ResolvedRules, dtype: str, model: nn.Module | None, matmuls: Sequence[Matmul]) -> None:
        self.all, self.rules, self.dtype, self.matmuls = rules, rules.for_sample("", dtype), dtype, matmuls
        self.modules = dict(model.named_modules(remove_duplicate=False)) if model is not None else {}
        self.paths: dict[str, list[str]] = defaultdict(list)  # by a weight's name; a tied weight has several
        self.sites: dict[str, set[tuple[str, str | None]]] = defaultdict(set)  # by name: a module, and its function
        names: dict[int, str] = {}
        for holder, module in self.modules.items():
            for path, weight in module.named_parameters(holder, isinstance(module, nn.MultiheadAttention), False):
                name = names.setdefault(id(weight), path)
                self.paths[name].append(path)
                self.sites[name].add((holder, function_of(module)))
        for matmul in matmuls:
            for name in matmul.weights or (name_of(matmul.node),):
                self.sites[name].add((matmul.module, matmul.function))

    def for_the_planner(self) -> ResolvedRules:
        """Return the rules, with each override naming outright the nodes that it picks."""
        overrides = []
        for rule in self.rules.overrides:
            names = set(self._picked(rule))
            names.update(name_of(matmul.node) for matmul in self.matmuls if not names.isdisjoint(matmul.weights))
            overrides.append(replace(rule, nodes=tuple(names), modules=()))
        return replace(self.rules, overrides=tuple(overrides))

    def forms(self) -> dict[str, tuple[Form, Location]]:
        """Return the form of each weight that a rule speaks of, with where that rule stands."""
        found: dict[str, tuple[Form, Location]] = {}
        functions = {name: rule.origin for name, rule in self.rules.functions.items() if rule.wide}
        any_matmul = next((origin for name, origin in functions.items() if name in families.MATMULS), None)
        functions |= {name: kept["weight"] for name, kept in self.rules.preserved_arguments.items() if "weight" in kept}
        for name, paths in self.paths.items():
            known = [function for _, function in self.sites[name] if function]
            origins = [*map(functions.get, known), None if known else any_matmul]
            origins += [rule.origin for rule in self.rules.preserved_names if _matches(paths, rule.pattern)]
            if origin := next(filter(None, origins), None):
                found[name] = Form.FLOAT32, origin
        for rule in self.rules.overrides:
            found |= {name: (form if rule.wide else Form.LOW, rule.origin) for name, form in self._picked(rule).items()}
        return found

    def idle_patterns(self, graph: Graph) -> list[str]:
        """Return a warning for each pattern that matches nothing, since a typo would protect nothing in silence.

        The model may have other graphs, so a site counts as found if its module is.
        """
        paths = {path for paths in self.paths.values() for path in paths}
        nodes = paths.union(*map(names_of, graph.nodes))
        modules = {"", *self.modules, *(part for matmul in self.matmuls for part in _enclosing(matmul.module))}

        def is_found(key: str, pattern: str) -> bool:
            if key == "node" and pattern.count("/") > 1:
                return _matches(modules, pattern.rsplit("/", 2)[0])
            known = {"module": modules, "sample": {""}, "node": {*paths, *self.sites}}.get(key, nodes)
            return _matches(known, pattern.removesuffix(ITS_MATMULS))

        idle = (item for item in self._patterns() if not is_found(*item[:2]))
        return [f"{origin}: {key} {pattern!r} matches nothing in this model" for key, pattern, origin in idle]

    def _picked(self, rule: Override) -> dict[str, Form]:
        picked = {}
        for name, sites in self.sites.items():
            paths, modules = self.paths.get(name, [name]), [part for site in sites for part in _enclosing(site[0])]
            patterns = [pattern.rsplit("/", 2) for pattern in rule.nodes]
            if any(_matches(modules, pattern) for pattern in rule.modules) or any(
                _matches(paths, parts[0]) if len(parts) == 1 else any(_is_at(site, *parts[:2]) for site in sites)
                for parts in patterns
                if len(parts) != 2
            ):
                picked[name] = Form.FLOAT32
            elif any(_matches(paths, parts[0]) for parts in patterns if len(parts) == 2):
                picked[name] = Form.WIDENED
        return picked

    def _patterns(self) -> Iterator[tuple[str, str, Location]]:
        yield from (("name", rule.pattern, rule.origin) for rule in self.all.preserved_names)
        for rule in (rule for rule in self.all.overrides if rule.dtype in (None, self.dtype)):
            given = {"node": rule.nodes, "module": rule.modules, "up_to": rule.up_to}
            for key, patterns in (given if fnmatchcase("", rule.sample) else {"sample": (rule.sample,)}).items():
                yield from ((key, pattern, rule.origin) for pattern in patterns)


def _matches(names: Sequence[str] | set[str], pattern: str) -> bool:
    return pattern in names or any(fnmatchcase(name, pattern) for name in names)


def _is_at(site: tuple[str, str | None], module: str, function: str) -> bool:
    return fnmatchcase(site[0], module) and (site[1] is None or fnmatchcase(site[1], function))


def _enclosing(path: str) -> list[str]:
    steps = path.split(".")
    return [".".join(steps[: at + 1]) for at in range(len(steps))]
