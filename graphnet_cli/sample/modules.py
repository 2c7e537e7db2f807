"""Tell which of a model's modules a node belongs to, as a path such as `encoder.block.7.layer.1.DenseReluDense.wo`."""

import re
from collections import defaultdict

from torch.fx import Graph, Node

INFO_KEY = "module_nodes"  # of graph_net.json: each module's path, with the names of its own nodes
_WEIGHT = re.compile(r"\w+?_modules_(\w+?)_(?:parameters|buffers)_\w+")  # as Dynamo names one
_MOST_STEPS = 3  # from a call back to its weight, as through a cast and a transpose


def module_of(node: Node) -> str | None:
    """Return the module that a capture recorded for the node, or else the module of the weight that the node reads."""
    if recorded := node.meta.get("module"):
        return str(recorded)
    if node.op == "output":
        return None
    return next(filter(None, map(_owner, node.all_input_nodes or [node])), None)


def enclosing_modules(node: Node) -> list[str]:
    """List the paths of the node's module and of each module that holds it."""
    parts = path.split(".") if (path := module_of(node)) else []
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]


def nodes_by_module(graph: Graph) -> dict[str, str]:
    names = defaultdict(list)
    for node in graph.nodes:
        if node.meta.get("module"):
            names[node.meta["module"]].append(node.name)
    return {path: " ".join(nodes) for path, nodes in names.items()}


def mark_modules(graph: Graph, recorded: object) -> None:
    """Give each node the module that `nodes_by_module` recorded for it."""
    if isinstance(recorded, dict):
        paths = {name: path for path, names in recorded.items() for name in str(names).split()}
        for node in graph.nodes:
            node.meta["module"] = paths.get(node.name)


def _owner(value: Node) -> str | None:
    for _ in range(_MOST_STEPS):
        if len(value.all_input_nodes) == 1:
            (value,) = value.all_input_nodes
    weight = value.op == "placeholder" and _WEIGHT.fullmatch(value.meta.get("original_name") or str(value.target))
    return weight[1].replace("_modules_", ".") if weight else None
