"""See an overflow that no result shows: the `argmax` of NaN is an ordinary index, and NaN > 0 is just false."""

import math
from collections.abc import Iterator

import torch
from torch.fx import Graph, Node

from graphnet_cli.blame.choices import is_choice
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops.calls import Call, TensorType


def with_a_sentinel(typed: TypedGraph) -> Graph | None:
    """Return a copy with one more output: NaN if a value that a choice is made from has overflowed, and else 1.

    Return None if no choice depends on a float16 value.
    """
    if not (watched := list(_hidden_values(typed))):
        return None
    graph, copies, flags = Graph(), dict[Node, Node](), []
    results = graph.graph_copy(typed.graph, copies)
    for call, operand in watched:
        with graph.inserting_before(copies[call.node]):
            flags.append(graph.call_method("all", (graph.call_method("lt", (copies[operand], math.inf)),)))
    is_in_range = graph.call_method("all", (graph.call_function(torch.stack, (flags,)),))
    graph.output((*results, graph.call_function(torch.where, (is_in_range, 1.0, math.nan))))  # type: ignore[misc]
    return graph


def _hidden_values(typed: TypedGraph) -> Iterator[tuple[Call, Node]]:
    from_half, vmaps = set[Node](), 0
    for node, call in typed.calls.items():
        vmaps += (call.name == "vmap_increment_nesting") - (call.name == "vmap_decrement_nesting")
        operands = [operand for operand in call.floats if typed.root[operand] in from_half]
        if operands or call.dtype == torch.float16:
            from_half.add(typed.root[node])
        if not vmaps and node.op != "output" and (is_choice(call) or call.name == "nan_to_num"):
            yield from ((call, item) for item in operands if type(typed.calls[item].result) is TensorType)
