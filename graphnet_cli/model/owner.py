"""The names that the weights and calls of a graph of Dynamo's have in the user's model.

A backend is given only a graph. After a graph break, that graph names modules from the block whose code it came from,
and it serves every block of that class. So the block is told by its weights.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Graph, Node

from graphnet_cli.model.names import name_node
from graphnet_cli.model.traced import traced_module
from graphnet_cli.torch_private.subclasses import base_of


def name_nodes(graph: Graph, arguments: Mapping[Node, Any], model: torch.nn.Module | None) -> None:
    """Give each weight, or view of one, its path in the model, and each call its module. `model` may be None."""
    paths = {id(weight): path for path, weight in model.named_parameters()} if model is not None else {}
    bases = {node: x if id(x) in paths else base_of(x) for node, x in arguments.items() if torch.is_tensor(x)}
    names = {node: paths.get(id(x), node.name) for node, x in bases.items() if isinstance(x, torch.nn.Parameter)}
    for node in arguments:
        name_node(node, names.get(node, ""))
    block = _block_of(names)
    for node in graph.nodes:
        if node.op in ("call_function", "call_method"):
            node.meta["module"] = ".".join(filter(None, (block, traced_module(node))))


def _block_of(names: Mapping[Node, str]) -> str:
    """Return `blocks.3` if the graph's module `up` reads the model's weight `blocks.3.up.weight`."""
    readers = [
        (traced_module(user) or "", name.rpartition(".")[0]) for node, name in names.items() for user in node.users
    ]
    for reader, holder in sorted(readers, key=lambda pair: not pair[0]):
        if not reader or f".{holder}".endswith(f".{reader}"):
            return holder.removesuffix(reader).rstrip(".")
    return ""
