"""An addend is not lost: `anchors + offsets` in a half type is close, yet says nothing of the offsets."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.graph.flow import ends_a_stretch, sources
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import HALF_DTYPES, Call
from graphnet_cli.options import dtype_name
from graphnet_cli.run.readings import Later, Readings
from graphnet_cli.verify.rerun.expected import Expected, Extent
from graphnet_cli.verify.rerun.ruins import Ruin, is_move, unblurred
from graphnet_cli.verify.static.pairing import PairedGraph

_SUMS = families.names("add sub rsub lerp addcmul addcdiv index_add scatter_add")
_RMS_ROUNDING = 0.2  # the relative L2 error of rounding a tensor, in units of its dtype's eps


class Addends:
    """Watches the original for the sizes of what it adds, and then tells where a conversion rounds a term away."""

    def __init__(self, typed: TypedGraph) -> None:
        self.typed, self.edges = typed, sources(typed)
        self.watched = unblurred(typed, self.edges, [typed.graph.output_node()])
        self.last = _after_the_last_matmul(typed, self.edges)
        self.seen: list[tuple[Call, dict[Node, Later[Extent]]]] = []

    def watch(self, call: Call, value_of: Callable[[Node], Any], readings: Readings) -> None:
        """Call it before `call` runs, which may overwrite its operands."""
        if call.node in self.watched and call.name in _SUMS:
            self.seen.append((call, {node: Expected.of(value_of(node), readings).extent for node in call.floats}))

    @cached_property
    def sizes(self) -> dict[tuple[Node, Node], float]:
        """By sum and operand."""
        found: dict[tuple[Node, Node], float] = {}
        for call, extents in self.seen:
            for operand, size in _term_sizes(call, extents).items():
                found[call.node, operand] = max(size, found.get((call.node, operand), 0.0))
        return found

    def ruins(self, pair: PairedGraph, rms: dict[Node, float], tolerance: float) -> list[Ruin]:
        """Follows what share of each value the matmuls computed. Rounding the value must leave that part intact."""
        shares: dict[Node, tuple[float, Node]] = {}  # the share, and the sum that made it small
        carriers: set[Node] = set()
        first = None
        for node, call in self.typed.calls.items():
            if call.name in families.HEAVY:
                shares[node] = 1.0, node
            if node in shares or node not in self.watched or node in pair.incomparable:
                continue
            held = {item: shares[item] for item in self.edges[node] if item in shares}
            at_risk = [item for item in held if any(_loses(dtype, held[item][0], tolerance) for dtype in HALF_DTYPES)]
            roundings = pair.roundings(call) if at_risk else {}
            for operand in at_risk:
                carriers |= {operand, node}
                share, culprit = held[operand]
                dtypes = {dtype for dtype in roundings.get(operand, ()) if _loses(dtype, share, tolerance)}
                if dtypes and not first and operand in self.last:
                    coarse = min(map(dtype_name, dtypes))
                    first = culprit, f"{coarse} loses what the last matmul adds here: {share:.2g} of the sum"
            if call.name in _SUMS and rms.get(node):
                held = {
                    operand: (part, node if part < share / 2 else culprit)
                    for operand, (share, culprit) in held.items()
                    if (part := min(share * self.sizes.get((node, operand), 0.0) / rms[node], 1.0))
                }
            if held and call.dtype:
                # Of values joined side by side, each must be kept. Of terms mixed into one, the largest sets the size.
                shares[node] = (min if is_move(call) else max)(held.values(), key=lambda entry: entry[0])
        return [Ruin(*first, frozenset(carriers))] if first else []


def _term_sizes(call: Call, extents: dict[Node, Later[Extent]]) -> dict[Node, float]:
    """The root mean square of the term that each operand is part of. The first operand is a term by itself."""
    first, sizes = call.arguments.get("input"), {node: extent().rms for node, extent in extents.items()}
    given = map(call.value, ("alpha", "value", "weight"))
    factors = [abs(number) for number in given if isinstance(number, int | float)]
    divisor = call.arguments.get("tensor2") if call.name == "addcdiv" else None
    factors += [1 / size if node is divisor and size else size for node, size in sizes.items() if node is not first]
    return {node: size if node is first else math.prod(factors) for node, size in sizes.items()}


def _loses(dtype: torch.dtype, share: float, tolerance: float) -> bool:
    """A share of one is no sum's doing, and the output's own error covers it."""
    return share < 1 and _RMS_ROUNDING * torch.finfo(dtype).eps > tolerance * share


def _after_the_last_matmul(typed: TypedGraph, edges: dict[Node, list[Node]]) -> set[Node]:
    """The nodes that lead to some output, and by no way to it through a matmul. Sets of outputs are bit masks."""
    output = typed.graph.output_node()
    reached: dict[Node, int] = defaultdict(int, {node: 1 << at for at, node in enumerate(edges[output])})
    blurred: dict[Node, int] = defaultdict(int)
    for node, call in reversed(typed.calls.items()):
        hidden = reached[node] if ends_a_stretch(call) else blurred[node]
        for source in edges[node]:
            reached[source] |= reached[node]
            blurred[source] |= hidden
    return {output, *(node for node, outputs in reached.items() if outputs & ~blurred[node])}
