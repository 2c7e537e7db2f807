"""Whole numbers stay exact: an id or a count that is rounded to a near one is wrong, however small the error."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import compress
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.graph.flow import sources
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import HALF_DTYPES, Call, TensorType, leaves
from graphnet_cli.options import dtype_name
from graphnet_cli.run.readings import Figure, Later, Readings
from graphnet_cli.sample.infinity import INFINITE
from graphnet_cli.sample.model_printer import variable
from graphnet_cli.verify.rerun.ruins import Ruin, is_move, unblurred
from graphnet_cli.verify.static.pairing import PairedGraph

_HOLD_VALUES = families.VALUE_PARAMETERS | {"tensors", "values"}  # as against indices
_ALL_WHOLE = 2**24  # from here on float32 has no fractions, so being whole means nothing


class WholeNumbers:
    """Watches the original for the ones that reach an output or an index, and then tells which a conversion changes."""

    def __init__(self, typed: TypedGraph) -> None:
        self.typed, self.edges = typed, sources(typed)
        indices = [call.node for call in typed.float_operations if call.floats and _is_integer(call.result)]
        self.watched = unblurred(typed, self.edges, [typed.graph.output_node(), *indices])
        self.seen: list[tuple[Node, Later[set[torch.dtype]]]] = []

    def watch(self, call: Call, value_of: Callable[[Node], Any], readings: Readings) -> None:
        """Call it before `call` runs, which may overwrite its operands."""
        for operand in self._value_operands(call) if call.node in self.watched else ():
            if dtypes := _dtypes_that_change(value_of(operand), readings):
                self.seen.append((operand, dtypes))

    @cached_property
    def changed_by(self) -> dict[Node, set[torch.dtype]]:
        found: dict[Node, set[torch.dtype]] = defaultdict(set)
        for operand, dtypes in self.seen:
            if changing := dtypes():
                found[operand] |= changing
        return found

    def ruins(self, pair: PairedGraph) -> list[Ruin]:
        """Follows the numbers through the calls that only move them, such as a `cat` with other features."""
        held = {node: dtypes for node, dtypes in self.changed_by.items() if node not in pair.incomparable}
        carriers, first = set(held), None
        for node, call in self.typed.calls.items() if held else ():
            if node not in self.watched:
                continue
            writes = (source for source in self.edges[node] if self.typed.calls[source].writes)
            read = [operand for operand in (*self._value_operands(call), *writes) if operand in held]
            roundings = pair.roundings(call) if read else {}
            for operand in read:
                carriers.add(node)
                dtypes: set[torch.dtype | None] = {*roundings.get(operand, ())}
                if node in pair.partners and (is_move(call) or operand not in call.floats):
                    dtypes |= {_dtype_written(pair.twin(node))} - {_dtype_written(call)}
                if not first and (changing := min(map(dtype_name, dtypes & held[operand]), default=None)):
                    first = node, f"{variable(operand)} holds whole numbers that {changing} changes"
                if is_move(call):
                    held[node] = held.get(node, set()) | held[operand]
        return [Ruin(*first, frozenset(carriers))] if first else []

    def _value_operands(self, call: Call) -> list[Node]:
        """The float operands, and the integer ones that become floats."""
        if not (call.dtype or (call.writes and call.floats)) or "embedding" in call.name:
            return list(call.floats)
        given = leaves([value for name, value in call.arguments.items() if name in _HOLD_VALUES])
        integers = [node for node in given if isinstance(node, Node) and _is_integer(self.typed.calls[node].result)]
        read = set(self.edges[call.node]) if integers else set()
        return [*call.floats, *(node for node in integers if node in read)]


def _dtype_written(call: Call) -> torch.dtype | None:
    return call.floats.get(call.writes) if call.writes else call.dtype


def _dtypes_that_change(value: Any, readings: Readings) -> Later[set[torch.dtype]] | None:
    """None, or empty, unless the value is a tensor of whole numbers."""
    if not isinstance(value, torch.Tensor) or not value.numel():
        return None
    first = value[(0,) * value.dim()]
    if readings.are_free and not float(first).is_integer():  # spares nearly every tensor a whole pass
        return None
    numbers = value.float()
    numbers = numbers.where(numbers.abs() < INFINITE, 0)
    is_whole: Figure = True
    if value.is_floating_point():
        is_whole = (first.double().frac() == 0) & (numbers.abs().max() <= _ALL_WHOLE) & ~numbers.frac().any()
        if readings.are_free and not is_whole:
            return None
    changes = [(numbers.to(dtype) != numbers).any() for dtype in HALF_DTYPES]
    return readings.later(lambda whole, *flags: set(compress(HALF_DTYPES, flags if whole else ())), is_whole, *changes)


def _is_integer(result: Any) -> bool:
    if not isinstance(result, TensorType):
        return False
    return not (result.dtype.is_floating_point or result.dtype.is_complex or result.dtype == torch.bool)
