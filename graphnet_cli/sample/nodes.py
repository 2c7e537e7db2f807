"""Add a node to a graph, more cheaply than `Graph.create_node` does.

That one searches all arguments for symbolic sizes, which ours never are. `tests/test_format.py` checks that both build
the same graph.
"""

from typing import Any

from torch.fx import Graph, Node


def append_node(
    graph: Graph, op: str, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any], name: str, meta: dict[str, Any]
) -> Node:
    node = Node(graph, graph._graph_namespace.create_name(name, None), op, target, args, kwargs)
    node.meta.update(meta)
    graph._graph_namespace.associate_name_with_obj(node.name, node)  # or generated code would rename it
    graph._insert(node)
    graph._find_nodes_lookup_table.insert(node)
    graph._len += 1
    return node
