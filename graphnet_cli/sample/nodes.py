"""Add a node to a graph, more cheaply than fx does."""

from typing import Any

from torch.fx import Graph, Node


def append_node(
    graph: Graph, op: str, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any], name: str, meta: dict[str, Any]
) -> Node:
    # Given the arguments, `create_node` searches them all for symbolic sizes, which ours never are.
    node = graph.create_node(op, target, name=name)
    if args or kwargs:
        node._update_args_kwargs(args, kwargs)
    node.meta.update(meta)
    return node
