"""Where along a graph the error grows."""

from collections.abc import Mapping

from torch.fx import Node

from graphnet_cli.graph.infer import TypedGraph


def carried(typed: TypedGraph, measured: Mapping[Node, float]) -> dict[Node, float]:
    """A figure for every value: views and casts, which are not measured, take their operands'."""
    figures: dict[Node, float] = {}
    for node, call in typed.calls.items():
        figures[node] = measured[node] if node in measured else max(map(figures.__getitem__, call.floats), default=0.0)
    return figures


def error_growth(typed: TypedGraph, errors: Mapping[Node, float]) -> dict[Node, float]:
    """By how much each node's error exceeds its worst operand's, for the nodes that reach an output."""
    figures, live = carried(typed, errors), _live(typed)
    growth = {
        node: error - max(map(figures.__getitem__, typed.calls[node].floats), default=0.0)
        for node, error in errors.items()
        if node in live
    }
    return {node: amount for node, amount in growth.items() if amount > 0}


def _live(typed: TypedGraph) -> set[Node]:
    live = {typed.graph.output_node()}
    for node, call in reversed(typed.calls.items()):
        if node in live or call.written:
            live.update((node, *node.all_input_nodes))
    return live
