"""The names of a model's weights and matmuls, which hold from one graph, size, route or process to the next.

A weight is named by its path, and a matmul by the weight that it reads, wherever a graph breaks. One that reads none is
named by its site, `module/function/number`: `blocks.3.attention/matmul/1`.
"""

from collections import Counter
from typing import NamedTuple

from torch.fx import Node

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families


class Matmul(NamedTuple):
    node: Node
    module: str  # the path of the module that calls it
    function: str
    weights: tuple[str, ...]


def name_node(node: Node, name: str) -> None:
    node.meta["original_name"] = name


def name_of(node: Node) -> str:
    return str(node.meta.get("original_name", ""))


def name_matmuls(typed: TypedGraph) -> list[Matmul]:
    """Name each matmul of a graph in which the weights have their names, and the calls their modules."""
    found, counts = [], Counter[str]()
    for call in (call for call in typed.float_operations if call.name in families.HEAVY):
        arguments = (root for root in map(typed.root.__getitem__, call.floats) if root.op == "placeholder")
        weights = tuple(name_of(node) for node in arguments if name_of(node) and typed.calls[node].result.shape[1:])
        module = call.node.meta.get("module") or ""
        site = f"{module}/{call.name}"
        name_node(call.node, weights[0] if weights else f"{site}/{counts[site]}")
        counts[site] += 1
        found.append(Matmul(call.node, module, call.name, weights))
    return found
