"""Keep the values that a rerun has after its last matmuls, so that a trial of a cure for the tail starts from there.

Most of a detector's rerun is its convolutions, and a float32 tail changes none of them.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from torch.fx import Node

from graphnet_cli.graph.flow import upstream
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import TensorType, leaves
from graphnet_cli.verify.static.pairing import PairedGraph, cast_chain
from graphnet_cli.verify.static.structure import written_arguments

_MOST_ELEMENTS = 2**23  # each is kept three times, in 10 bytes together
# Of the FLOPs. A tiny last matmul, such as one that decodes boxes, often reads values that a cure widens.
_CHEAP_TO_RUN_AGAIN = 0.01


class KeptValues(NamedTuple):
    original: Any
    converted: Any
    floor: Any


@dataclass
class Checkpoint:
    """The values that the end of a graph reads from its head, in one rerun. All nodes are the original's."""

    pair: PairedGraph
    head: set[Node]  # the matmuls but the cheap last ones, and all that leads to them
    border: set[Node]  # the head's values that the other nodes read
    values: dict[Node, KeptValues] = field(default_factory=dict)  # of the border, once the rerun has passed it

    @classmethod
    def of(cls, pair: PairedGraph) -> "Checkpoint | None":
        """Return an empty checkpoint, or None if the graph's state after its head is more than a few values."""
        typed = pair.original.typed
        backwards = [call for call in reversed(typed.float_operations) if call.flops]
        from_the_end = zip(backwards, accumulate(call.flops for call in backwards), strict=True)
        matmuls = [call.node for call, flops in from_the_end if flops > _CHEAP_TO_RUN_AGAIN * typed.flops]
        if not matmuls or not pair.has_original or written_arguments(typed):
            return None
        head = upstream({node: node.all_input_nodes for node in typed.calls}, matmuls, set(typed.calls))
        border = {node for node in head if node.op != "placeholder" and not head.issuperset(node.users)}
        roots = [typed.root[node] for node in border]
        kept = (leaf for root in roots for leaf in leaves(typed.calls[root].result) if type(leaf) is TensorType)
        changes_later = (
            typed.index[writer] > typed.index[node]
            for node in border
            for writer in typed.writers.get(typed.root[node], ())
        )
        has_state = any(call.is_random or call.name in families.SCOPES for call in typed.calls.values())
        if has_state or any(changes_later) or not border <= pair.partners.keys():
            return None
        return cls(pair, head, border) if sum(leaf.numel for leaf in kept) <= _MOST_ELEMENTS else None

    def suits(self, other: PairedGraph) -> bool:
        """True if another conversion of the same original computes the head exactly as this one did."""
        return all(_how_computed(node, self.pair) == _how_computed(node, other) for node in self.head)


def _how_computed(node: Node, pair: PairedGraph) -> tuple[Hashable, ...]:
    if node not in pair.partners:
        return ()
    operands = pair.operands(pair.original.typed.calls[node]) if node.op != "placeholder" else []
    casts = [tuple(cast_chain(theirs, pair.converted.typed)) for _, theirs in operands]
    return pair.twin(node).dtype, *casts, *pair.changed.get(node, {}).items()
