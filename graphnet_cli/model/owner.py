"""The model that a graph of Dynamo's belongs to, and the names that its matmuls and weights have there.

A backend is given only a graph. After a graph break, that graph names modules from the block whose code it came from,
and it serves every block of that class. So the model is looked up on the call stack, and the block by its weights.
"""

import inspect
from collections import Counter
from collections.abc import Mapping

import torch
from torch._dynamo import OptimizedModule
from torch.fx import Graph, Node

from graphnet_cli.model.sites import name_node, site_name
from graphnet_cli.model.traced import traced_module
from graphnet_cli.ops import families
from graphnet_cli.ops.names import function_name


def running_model() -> torch.nn.Module | None:
    """The module given to `torch.compile`, or whose `compile` was called. None if a function was compiled."""
    frame = inspect.currentframe()
    while frame := frame.f_back if frame else None:
        if frame.f_code is torch.nn.Module._wrapped_call_impl.__code__:
            module: torch.nn.Module = frame.f_locals["self"]
            if isinstance(module, OptimizedModule):
                return module._orig_mod
            if module._compiled_call_impl is not None:
                return module
    return None


def name_nodes(graph: Graph, weights: Mapping[Node, torch.Tensor], model: torch.nn.Module | None) -> None:
    paths = {id(weight): path for path, weight in model.named_parameters()} if model is not None else {}
    names = {node: paths.get(id(weight), "") for node, weight in weights.items()}
    for node, name in names.items():
        name_node(node, name)
    block, counts = _block_of(names), Counter[tuple[str | None, str]]()
    for node in graph.nodes:
        if node.op in ("call_function", "call_method"):
            module = node.meta["module"] = ".".join(filter(None, (block, traced_module(node))))
            if (function := function_name(node.target)) in families.HEAVY:
                # Dynamo gives each call of a module a key of its own.
                key = next(reversed(node.meta.get("nn_module_stack") or {}), None), function
                name_node(node, site_name(module, function, counts[key]))
                counts[key] += 1


def _block_of(names: Mapping[Node, str]) -> str:
    """`blocks.3`, if the graph's module `up` reads the model's weight `blocks.3.up.weight`."""
    readers = [
        (traced_module(user) or "", name.rpartition(".")[0])
        for node, name in names.items()
        for user in (node.users if name else ())
    ]
    for reader, holder in sorted(readers, key=lambda pair: not pair[0]):
        if not reader or f".{holder}".endswith(f".{reader}"):
            return holder.removesuffix(reader).rstrip(".")
    return ""
