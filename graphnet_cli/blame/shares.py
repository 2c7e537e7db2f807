"""Estimate how much of the outputs' error each node adds or magnifies, from the errors that a rerun has measured.

Squared errors add up where they are independent. So, from the outputs backwards, a node keeps the part of its squared
error that its operands' do not explain, and hands the rest to them. An error that a later node damps, as a sigmoid
does, thus gets little of the blame, however large it was. A backward pass could rank nodes by their
gradients, but would have to hold every activation and weight at once.
"""

from collections import defaultdict
from collections.abc import Mapping

from torch.fx import Node

from graphnet_cli.graph.flow import sources
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families

# A small operand matters little to these. To a product, each operand's relative error counts in full.
_SUMS = families.names("add sub rsub cat stack")


def carried(typed: TypedGraph, measured: Mapping[Node, float]) -> dict[Node, float]:
    """Return a figure for every value. Views and casts are not measured, and take the figure of their operands."""
    figures: dict[Node, float] = {}
    for node, call in typed.calls.items():
        figures[node] = measured[node] if node in measured else max(map(figures.__getitem__, call.floats), default=0.0)
    return figures


def error_shares(typed: TypedGraph, errors: Mapping[Node, float], rms: Mapping[Node, float]) -> dict[Node, float]:
    """Return each node's share of the outputs' error. The shares add up to 1; exact outputs give none."""
    errors = {node: min(error, 1.0) for node, error in errors.items()}  # any error above 1 is as bad as 1
    error, size, shares = carried(typed, errors), carried(typed, rms), {}
    blame = defaultdict(float, {typed.graph.output_node(): 1.0})
    for node, read in reversed(sources(typed).items()):
        is_sum = typed.calls[node].name in _SUMS and size[node] > 0
        parts = {item: (error[item] * (min(size[item] / size[node], 1) if is_sum else 1)) ** 2 for item in read}
        inherited = sum(parts.values())
        whole = max(errors.get(node, 0.0) ** 2, inherited)
        if blame[node] and whole:
            shares[node] = blame[node] * (1 - inherited / whole)
            for item, part in parts.items():
                blame[item] += blame[node] * part / whole
    total = sum(shares.values())
    return {node: share / total for node, share in shares.items() if share > 0}
