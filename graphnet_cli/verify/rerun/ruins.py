"""What `whole_numbers` and `addends` share. Both find a part of an output that is ruined though its norm is not.

Both look after the last matmul, whose rounding would otherwise blur the part. They measure sizes on the original; of a
conversion, only its dtypes count.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from torch.fx import Node

from graphnet_cli.graph.flow import ends_a_stretch, upstream
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import Call
from graphnet_cli.verify.static.structure import is_transparent

# Each element of their result is an element of one operand.
_MOVES = families.names(
    "cat stack hstack vstack dstack column_stack getitem setitem index index_put index_select index_copy gather "
    "scatter take take_along_dim masked_select masked_fill where clone contiguous copy repeat repeat_interleave tile "
    "flip roll pad"
)


@dataclass(frozen=True)
class Ruin:
    node: Node
    message: str
    carriers: frozenset[Node]  # the values that hold the part on its way out, and the calls that read them


def is_move(call: Call) -> bool:
    return call.is_view or call.name in _MOVES or is_transparent(call)


def unblurred(typed: TypedGraph, edges: dict[Node, list[Node]], ends: Iterable[Node]) -> set[Node]:
    """The nodes that reach one of `ends` through no matmul or softmax."""
    return upstream(edges, ends, {node for node, call in typed.calls.items() if not ends_a_stretch(call)})
