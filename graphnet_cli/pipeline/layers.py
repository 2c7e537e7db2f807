"""Find the nodes that repeat one layer of a model, and the layer that is most to blame for the outputs' error."""

import re
from collections import Counter
from collections.abc import Mapping

from torch.fx import Node

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.sample.modules import module_of


def modules_of(typed: TypedGraph) -> dict[Node, str | None]:
    """Name each node's module. Only weights have one in GraphNet's samples, so other calls are "after" one."""
    found: dict[Node, str | None] = {}
    for node in typed.calls:
        placed = [item for item in typed.calls[node].floats if found[item]]
        before = found[max(placed, key=typed.index.__getitem__)] if placed else None
        found[node] = module_of(node) or (before and f"after {before.removeprefix('after ')}")
    return found


def layers_of(typed: TypedGraph) -> dict[Node, str]:
    """Give the same label to the nodes that repeat one layer.

    Their modules' paths differ only in an index. Without paths, they are alike in their operands and their shape.
    """
    layers = {}
    for node, module in modules_of(typed).items():
        call = typed.calls[node]
        surroundings = [typed.calls[item].name for item in call.floats], getattr(call.result, "shape", None)
        layers[node] = repr((call.name, re.sub(r"\b\d+\b", "*", module) if module else surroundings))
    return layers


def most_blamed(typed: TypedGraph, shares: Mapping[Node, float]) -> list[Node]:
    """Return the worst node of each layer, from the layer with the largest share of the error down.

    Twelve sigmoids with 6% each matter more than one linear with 10%, so a layer's shares are added up.
    """
    layers, totals, worst = layers_of(typed), Counter[str](), dict[str, Node]()
    for node in sorted(shares, key=lambda node: (-shares[node], typed.index[node])):
        totals.update({layers[node]: shares[node]})
        worst.setdefault(layers[node], node)
    return [worst[layer] for layer, _ in totals.most_common()]
