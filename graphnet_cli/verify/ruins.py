"""Parts of an output that are ruined though its norm is not: whole numbers that change, and addends that are lost.

Both happen after the last matmul, whose rounding would otherwise blur them. The sizes are measured on the original;
of a conversion, only its dtypes count.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.graph.flow import ends_a_stretch, sources, upstream
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import HALF_DTYPES, Call, TensorType, leaves
from graphnet_cli.options import dtype_name
from graphnet_cli.run.values import INFINITE
from graphnet_cli.sample.model_printer import variable
from graphnet_cli.verify.accumulation import overlong_sums
from graphnet_cli.verify.expected import Expected
from graphnet_cli.verify.pairing import PairedGraph
from graphnet_cli.verify.structure import is_transparent

_SUMS = families.names("add sub rsub lerp addcmul addcdiv index_add scatter_add")
# Each element of their result is an element of one operand.
_MOVES = families.names(
    "cat stack hstack vstack dstack column_stack getitem setitem index index_put index_select index_copy gather "
    "scatter take take_along_dim masked_select masked_fill where clone contiguous copy repeat repeat_interleave tile "
    "flip roll pad"
)
_HOLD_VALUES = families.VALUE_PARAMETERS | {"tensors", "values"}  # as against indices
_ALL_WHOLE = 2**24  # from here on float32 has no fractions, so being whole means nothing
_RMS_ROUNDING = 0.2  # the relative L2 error of rounding a tensor, in units of its dtype's eps


@dataclass(frozen=True)
class Ruin:
    node: Node
    message: str
    carriers: frozenset[Node]  # the values that hold the part on its way out, and the calls that read them


class RuinWatch:
    """Watches the original's runs, and then tells what a conversion's dtypes would ruin."""

    def __init__(self, typed: TypedGraph) -> None:
        self.typed, self.edges = typed, sources(typed)
        between = {node for node, call in typed.calls.items() if not ends_a_stretch(call)}
        indices = [call.node for call in typed.float_operations if call.floats and _is_integer(call.result)]
        self.unblurred = upstream(self.edges, [typed.graph.output_node(), *indices], between)
        self.last = _after_the_last_matmul(typed, self.edges)
        self.changed_by: dict[Node, set[torch.dtype]] = defaultdict(set)  # of values that hold only whole numbers
        self.addends: dict[tuple[Node, Node], float] = {}  # the size of what each operand adds to a sum

    def before(self, call: Call, value_of: Callable[[Node], Any]) -> None:
        """Look at the operands of a call that is about to run, and may overwrite them."""
        if call.node in self.unblurred:
            for operand in self._value_operands(call):
                if dtypes := _dtypes_that_change(value_of(operand)):
                    self.changed_by[operand] |= dtypes
        if call.node in self.unblurred and call.name in _SUMS:
            for operand, rms in _addend_sizes(call, value_of).items():
                self.addends[call.node, operand] = max(rms, self.addends.get((call.node, operand), 0.0))

    def ruins_of(self, pair: PairedGraph, rms: dict[Node, float], tolerance: float) -> list[Ruin]:
        return [*self._changed_numbers(pair), *self._lost_addends(pair, rms, tolerance), *_sums(pair, tolerance)]

    def _value_operands(self, call: Call) -> list[Node]:
        """The float operands, and the integer ones that become floats."""
        if not (call.dtype or (call.writes and call.floats)) or "embedding" in call.name:
            return list(call.floats)
        given = leaves([value for name, value in call.arguments.items() if name in _HOLD_VALUES])
        integers = [node for node in given if isinstance(node, Node) and _is_integer(self.typed.calls[node].result)]
        return [*call.floats, *(node for node in integers if node in self.edges[call.node])]

    def _changed_numbers(self, pair: PairedGraph) -> list[Ruin]:
        held = {node: dtypes for node, dtypes in self.changed_by.items() if node not in pair.incomparable}
        carriers, first = set(held), None
        for node, call in self.typed.calls.items() if held else ():
            if node not in self.unblurred:
                continue
            read = {*self._value_operands(call), *(item for item in self.edges[node] if self.typed.calls[item].writes)}
            roundings = pair.roundings(call) if not read.isdisjoint(held) else {}
            for operand in sorted(read.intersection(held), key=self.typed.index.__getitem__):
                carriers.add(node)
                is_moved = call.is_view or call.name in _MOVES or is_transparent(call)
                takes_results_dtype = node in pair.partners and (is_moved or operand not in call.floats)
                result = _dtype_written(pair.twin(node)) if takes_results_dtype else None
                dtypes = held[operand] & {
                    *roundings.get(operand, ()),
                    result if result != _dtype_written(call) else None,
                }
                if dtypes and not first:
                    first = node, f"{variable(operand)} holds whole numbers that {_name_of(dtypes)} changes"
                if is_moved:
                    held[node] = held.get(node, set()) | held[operand]
        return [Ruin(*first, frozenset(carriers))] if first else []

    def _lost_addends(self, pair: PairedGraph, rms: dict[Node, float], tolerance: float) -> list[Ruin]:
        """Follows what share of each value the matmuls computed. Rounding the value must leave that part intact."""
        shares: dict[Node, tuple[float, Node]] = {}  # the share, and the sum that made it small
        carriers: set[Node] = set()
        first = None
        for node, call in self.typed.calls.items():
            if call.name in families.HEAVY:
                shares[node] = 1.0, node
            if node in shares or node not in self.unblurred or node in pair.incomparable:
                continue
            held = {item: shares[item] for item in self.edges[node] if item in shares}
            for operand, (share, culprit) in held.items():
                if not any(_loses(dtype, share, tolerance) for dtype in HALF_DTYPES):
                    continue
                carriers |= {operand, node}
                dtypes = {dtype for dtype in pair.roundings(call).get(operand, ()) if _loses(dtype, share, tolerance)}
                if dtypes and not first and operand in self.last:
                    first = culprit, f"{_name_of(dtypes)} loses what the last matmul adds here: {share:.2g} of the sum"
            if call.name in _SUMS and rms.get(node):
                held = {
                    operand: (part, node if part < share / 2 else culprit)
                    for operand, (share, culprit) in held.items()
                    if (part := min(share * self.addends.get((node, operand), 0.0) / rms[node], 1.0))
                }
            if held and call.dtype:
                # Of values joined side by side, each must be kept. Of terms mixed into one, the largest sets the size.
                shares[node] = (min if call.name in _MOVES else max)(held.values(), key=lambda entry: entry[0])
        return [Ruin(*first, frozenset(carriers))] if first else []


def _sums(pair: PairedGraph, tolerance: float) -> list[Ruin]:
    """The plan keeps long sums wide, but under a tight tolerance a short one is too long."""
    twins = {call.node for call, _, _ in overlong_sums(pair.converted.typed, tolerance)}
    sums = [node for node, twin in pair.partners.items() if twin in twins] if twins else []
    return [
        Ruin(node, "CUDA would round this sum at every step, beyond the tolerance", frozenset(sums)) for node in sums
    ]


def _addend_sizes(call: Call, value_of: Callable[[Node], Any]) -> dict[Node, float]:
    """The root mean square of the term that each operand is part of. The first operand is a term by itself."""
    first, sizes = call.arguments.get("input"), {node: Expected.of(value_of(node)).rms for node in call.floats}
    factors = [
        abs(number) for number in map(call.value, ("alpha", "value", "weight")) if isinstance(number, int | float)
    ]
    divisor = call.arguments.get("tensor2") if call.name == "addcdiv" else None
    factors += [1 / size if node is divisor and size else size for node, size in sizes.items() if node is not first]
    return {node: size if node is first else math.prod(factors) for node, size in sizes.items()}


def _dtype_written(call: Call) -> torch.dtype | None:
    return call.floats.get(call.writes) if call.writes else call.dtype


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


def _dtypes_that_change(value: Any) -> set[torch.dtype]:
    """Empty unless the value is a tensor of whole numbers."""
    if not isinstance(value, torch.Tensor) or not value.numel():
        return set()
    if not float(value[(0,) * value.dim()]).is_integer():  # spares nearly every tensor a whole pass
        return set()
    numbers = value.float()
    numbers = numbers.where(numbers.abs() < INFINITE, 0)
    if value.is_floating_point() and (numbers.abs().max() > _ALL_WHOLE or not torch.equal(numbers, numbers.round())):
        return set()
    return {dtype for dtype in HALF_DTYPES if not torch.equal(numbers.to(dtype).float(), numbers)}


def _is_integer(result: Any) -> bool:
    if not isinstance(result, TensorType):
        return False
    return not (result.dtype.is_floating_point or result.dtype.is_complex or result.dtype == torch.bool)


def _name_of(dtypes: set[Any]) -> str:
    return min(map(dtype_name, dtypes))
