"""Cut some calls out of a graph, find what they read from the rest, and copy them into a graph of their own."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

from torch.fx import Graph, Node
from torch.fx.node import map_arg

from graphnet_cli.graph.flow import reachable, sources
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import UNKNOWN, Call, TensorType, leaves
from graphnet_cli.torch_private.nodes import append_node


class Read(NamedTuple):
    """A value as a call finds it: as `node` computed it, or as a later `write` to its memory left it."""

    node: Node
    write: Node | None = None


def is_call(call: Call) -> bool:
    """Return True if the node counts toward a graph's size. `pair[0]` does not, since it only names a result."""
    return call.node.op not in ("placeholder", "output") and not call.picks_a_result


def units_of(typed: TypedGraph) -> list[list[Node]]:
    """Group the calls that cannot be parted: a call and the picks of its results, or all the calls within a vmap."""
    units: list[list[Node]] = []
    unit_of: dict[Node, list[Node]] = {}
    depth = 0
    for node, call in typed.calls.items():
        if node.op in ("placeholder", "output") or call.name in families.INERT:
            continue
        if depth:
            unit = units[-1]
        elif call.name.endswith("_autocast"):
            continue  # see `with_scopes`
        elif call.picks_a_result and node.args[0] in unit_of:
            unit = unit_of[node.all_input_nodes[0]]
        else:
            units.append(unit := [])
        unit.append(node)
        unit_of[node] = unit
        depth += (call.name == "vmap_increment_nesting") - (call.name == "vmap_decrement_nesting")
    return units


def with_scopes(typed: TypedGraph, part: Set[Node]) -> set[Node]:
    """Return `part` with the nodes that enter and leave the autocast regions around it."""
    found, entered = set(part), list[Node]()
    for node, call in typed.calls.items():
        if call.name == "enter_autocast":
            entered.append(node)
        elif call.name == "exit_autocast" and entered:
            found.update([node] if entered.pop() in found else [])
        elif node in part:
            found.update(entered)
    return found


def with_feeders(part: Iterable[Node], belongs: Callable[[Node], bool]) -> set[Node]:
    """Return `part` with the operands that lead to it by way of nodes that `belongs` accepts."""
    return reachable(part, lambda node: filter(belongs, node.all_input_nodes))


def results_of(typed: TypedGraph, part: Set[Node]) -> list[Node]:
    """List what a part must return: the graph's own outputs in it, and its tensors that only other nodes use."""
    edges = sources(typed)
    used = {source for node in part for source in edges[node]}
    returned, results = set(typed.graph.output_node().all_input_nodes), []
    for node in sorted(part, key=typed.index.__getitem__):
        call = typed.calls[node]
        if node in returned or (node not in used and (node.users or call.writes)):
            results.append(call.writes if call.writes and call.result is None else node)
    return [node for node in dict.fromkeys(results) if _holds_values(typed.calls[node])]


def read_by(typed: TypedGraph, reader: Node, operand: Node, part: Set[Node] = frozenset()) -> Read:
    """Return `operand` as `reader` finds it, with the latest write to it that `part` would not repeat."""
    between = range(typed.index[operand] + 1, typed.index[reader])
    writes = reversed(typed.writers.get(typed.root[operand], []))
    earlier = (node for node in writes if typed.index[node] in between)
    return Read(operand, next((node for node in earlier if not _repeats(typed, node, operand, part)), None))


def _repeats(typed: TypedGraph, write: Node, operand: Node, part: Set[Node]) -> bool:
    """Return True if the cut-out part still makes this write to `operand`. Two cut-off views share no memory."""

    def entry(node: Node) -> Node:
        while node in part and (shared := typed.calls[node].view_of):
            node = shared
        return node

    return write in part and entry(typed.calls[write].writes or write) is entry(operand)


def outside_reads(typed: TypedGraph, part: Set[Node]) -> dict[Node, dict[Node, Read]]:
    """Return, for each node of `part` in order, the operands that the part alone cannot give it."""
    found = {}
    for node in sorted(part, key=typed.index.__getitem__):
        reads = (read_by(typed, node, operand, part) for operand in node.all_input_nodes)
        found[node] = {read.node: read for read in reads if read.write or read.node not in part}
    return found


def copy_part(
    typed: TypedGraph, part: Set[Node], results: Sequence[Node], stand_ins: Mapping[Read, Any], graph: Graph
) -> dict[Node, Node]:
    """Append the part to `graph`, with `stand_ins` for what it reads from outside, and return each node's copy."""
    copies: dict[Node, Node] = {}
    for node, reads in outside_reads(typed, part).items():
        operands = {item: stand_ins[reads[item]] if item in reads else copies[item] for item in node.all_input_nodes}
        args, kwargs = map_arg(node.args, operands.__getitem__), map_arg(node.kwargs, operands.__getitem__)
        copies[node] = append_node(graph, node.op, node.target, args, dict(kwargs), node.name, node.meta)
    returned = tuple(copies[node] if node in part else stand_ins[Read(node)] for node in results)
    copies[typed.graph.output_node()] = graph.output(returned)
    return copies


def _holds_values(call: Call) -> bool:
    return any(leaf is UNKNOWN or isinstance(leaf, TensorType | float) for leaf in leaves(call.result))
