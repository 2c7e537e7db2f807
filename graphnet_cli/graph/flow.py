"""Follow where values go in a graph, including through writes in place."""

from collections.abc import Callable, Iterable

from torch.fx import Node

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import Call

# An absolute error in their operand is a relative one in their result, and a huge operand comes out as 0 or 1.
SOFTMAXES = families.names("softmax softmin safe_softmax")


def sources(typed: TypedGraph) -> dict[Node, list[Node]]:
    """Return, for each node, the nodes whose values it reads: its operands, and the latest writes to their memory."""
    found: dict[Node, list[Node]] = {}
    last_write: dict[Node, Node] = {}
    for node, call in typed.calls.items():
        read = [item for item in node.all_input_nodes if item in call.floats or not typed.calls[item].dtype]
        roots = [typed.root[item] for item in read] if last_write else []
        if node.op == "output":
            roots += [root for root in last_write if root.op == "placeholder"]
        found[node] = read + [last_write[root] for root in roots if root in last_write]
        for operand in call.written:
            last_write[typed.root[operand]] = node
    return found


def leading_to(typed: TypedGraph, nodes: Iterable[Node]) -> set[Node]:
    """Return `nodes` and all that their values are computed from. This is what an override's `up_to` picks."""
    return reachable(nodes, sources(typed).__getitem__)


def ends_a_stretch(call: Call) -> bool:
    """Return True for a matmul or a softmax, whose result keeps neither its operands' elements nor their scale."""
    return call.name in families.HEAVY or call.name in SOFTMAXES


def downstream(typed: TypedGraph, starts: Iterable[Node]) -> set[Node]:
    """Return `starts` and the float values that are computed from them before the next matmul or softmax."""
    found = set(starts)
    for node, read in sources(typed).items() if found else ():
        call = typed.calls[node]
        if call.dtype and not ends_a_stretch(call) and not found.isdisjoint(read):
            found.add(node)
    return found


def upstream(edges: dict[Node, list[Node]], ends: Iterable[Node], within: set[Node]) -> set[Node]:
    """Return `ends` and the nodes that lead to them by way of `within` alone. `edges` comes from `sources`."""
    return reachable(ends, lambda node: within.intersection(edges[node]))


def reachable(starts: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """Return `starts`, their neighbours, the neighbours of those, and so on."""
    found = set(starts)
    pending = list(found)
    while pending:
        more = set(neighbours(pending.pop())) - found
        found |= more
        pending += more
    return found
