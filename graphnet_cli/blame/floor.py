"""Compute the floor: the results that a conversion would give if its tail ran in float32.

Only the tail is run again, on the conversion's own values from before it, so this costs no matmul. It gives
exactly what a wide tail would, so a ruined part always has a cure, and repair knows whether a result can be cast back.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_map

from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import Call
from graphnet_cli.run.interpreter import Interpreter


class Floor(Interpreter):
    """Runs only the tail of the original. Call `follow` for each node of the original, in order."""

    def __init__(self, arguments: Arguments, tail: set[Node]) -> None:
        original = arguments.interpreter(arguments.original)
        super().__init__(original.typed, original.fetch, original.device, original.seed, is_reference=True)
        self.tail = tail | {self.typed.graph.output_node()}
        self.lent: Any = None

    def follow(self, node: Node, exact: Any, rounded: Any) -> None:
        """Take one step. `exact` is the original's value of this node, and `rounded` the conversion's, if any."""
        self.lent = exact, exact if rounded is None else rounded
        self.run_to(node)
        self.release()
        self.lent = None

    def apply(self, call: Call, value_of: Callable[[Node], Any]) -> Any:
        if call.node in self.tail or call.name in families.SCOPES:
            return super().apply(call, value_of)
        if self.tail.isdisjoint(call.node.users):
            return None
        with ExitStack() as scopes:
            self.enter_scopes(call, scopes)
            return tree_map(_widened, *self.lent)


def _widened(exact: Any, rounded: Any) -> Any:
    """Return a wide copy of the conversion's value, since both graphs may go on to write to it."""
    return rounded.to(exact.dtype, copy=True) if isinstance(rounded, torch.Tensor) else rounded
