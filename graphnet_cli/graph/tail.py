"""Find the tail of a graph: what follows its last matmuls, with the small arguments that feed it.

Rounding there is not averaged away by a later matmul, and keeping it in float32 costs no FLOPs.
"""

from collections import defaultdict
from itertools import accumulate

from torch.fx import Node

from graphnet_cli.graph.flow import sources, upstream
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import TensorType

FEW_WEIGHTS = 1e6  # elements; in a smaller sample, how they are stored hardly matters
_SMALL_ARGUMENTS = 0.05  # of the weights, all together: biases and coordinates, but no vocabulary
_MOST_STATES = 8  # for one value; a long residual stream may add hundreds of arguments of its own size


def tail_of(typed: TypedGraph, results: list[Node] | None = None) -> set[Node]:
    """Return the nodes that reach `results` (by default all) through no matmul, and read no large weight."""
    edges, output = sources(typed), typed.graph.output_node()
    updated = states_of(typed)
    states = {argument for node in edges[output] for argument in updated[node]}
    large = large_arguments(typed).keys() - states
    inside = {
        node
        for node, call in typed.calls.items()
        if call.written
        or not (call.name in families.HEAVY or any(typed.root[item] in large for item in (node, *call.floats)))
    }
    ends = edges[output] if results is None else results
    return upstream(edges, inside.intersection(ends), inside)


def states_of(typed: TypedGraph) -> dict[Node, list[Node]]:
    """Map each value to the arguments that it may be an update of: those of its size that reach it by no matmul."""
    found: dict[Node, list[Node]] = defaultdict(list)
    for node, read in sources(typed).items():
        call = typed.calls[node]
        if node.op == "placeholder" and call.dtype:
            found[node] = [node]
        elif call.written or (call.name not in families.HEAVY and type(call.result) is TensorType):
            size = typed.calls[typed.root[call.written[0]] if call.written else node].result
            earlier = dict.fromkeys(argument for source in read for argument in found[source])
            found[node] = [item for item in earlier if typed.calls[item].result.numel == getattr(size, "numel", None)]
            del found[node][_MOST_STATES:]
    return found


def large_arguments(typed: TypedGraph) -> dict[Node, int]:
    """Return, with their element counts, the arguments so large that float32 would undo much of the saving."""
    sizes = {call.node: call.result.numel for call in typed.float_calls if call.node.op == "placeholder"}
    ordered, total = sorted(sizes, key=sizes.__getitem__), sum(sizes.values())
    running = accumulate(sizes[node] for node in ordered) if total >= FEW_WEIGHTS else ()
    return {
        node: sizes[node] for node, so_far in zip(ordered, running, strict=False) if so_far > _SMALL_ARGUMENTS * total
    }
