"""Add a node to a graph, more cheaply than `Graph.create_node` does.

That method searches all arguments for symbolic sizes, which ours never are. A test checks that both ways build the
same graph.
"""

import re
from typing import Any

from torch.fx import Graph, Node

# Dynamo's long names for arguments. fx would keep them as they are, after a slow search for a number at their end.
_KEPT_NAME = re.compile(r"L_\w*_", re.ASCII)


def append_node(
    graph: Graph, op: str, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any], name: str, meta: dict[str, Any]
) -> Node:
    namespace = graph._graph_namespace
    if _KEPT_NAME.fullmatch(name) and name not in namespace._used_names:
        namespace._used_names.add(name)
    else:
        name = namespace.create_name(name, None)
    node = Node(graph, name, op, target, args, kwargs)
    node.meta.update(meta)
    namespace.associate_name_with_obj(node.name, node)  # or generated code would rename it
    graph._insert(node)
    graph._find_nodes_lookup_table.insert(node)
    graph._len += 1
    return node
