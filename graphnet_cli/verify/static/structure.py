"""Check that a converted graph is the original but for casts and changed constants, whoever converted it.

Both graphs are value-numbered with one table: a value's number stands for its function, its arguments and the
last write to each operand's memory. So names, spellings, the order of independent lines and dead code do not matter.
Very large and very small literals are the ones that a converter has reason to change, so they are numbered by their
sign alone. Those that did change are listed, for `constants` to judge.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Code, Finding
from graphnet_cli.graph.findings import finding_at, line_of
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import UNKNOWN, Call, leaves
from graphnet_cli.ops.invoke import is_device
from graphnet_cli.sample.model_printer import print_statement
from graphnet_cli.thresholds import HUGE, TINY

_WITHOUT_BEARING = families.names("dtype device layout pin_memory requires_grad inplace _stacklevel")
_NOT_COMPUTATION = families.INERT | families.ASSERTIONS | families.TYPE_QUERIES | families.SCOPES


@dataclass
class Match:
    """How two graphs correspond. `partners` maps each original node but the casts to its converted one."""

    partners: dict[Node, Node] = field(default_factory=dict)
    changed: dict[Node, dict[float, float]] = field(default_factory=dict)  # original node -> literal -> its stand-in
    difference: Finding | None = None


def match_graphs(original: TypedGraph, converted: TypedGraph) -> Match:
    table: dict[Hashable, int] = {}
    before, after = _Numbering(original, table).numbers, _Numbering(converted, table)
    unclaimed: dict[int, list[Node]] = defaultdict(list)
    for node, number in reversed(before.items()):
        unclaimed[number].append(node)
    match = Match()
    for node, number in after.numbers.items():
        call = converted.calls[node]
        if not unclaimed[number]:
            if call.name in _NOT_COMPUTATION or _takes_an_item(call):
                continue
            match.difference = _difference(call, match, before, original)
            return match
        twin = original.calls[unclaimed[number].pop()]
        match.partners[twin.node] = node
        if node in after.with_extremes and _extremes(twin) != _extremes(call):
            pairs = list(zip(_extremes(twin), _extremes(call), strict=True))
            match.changed[twin.node] = {old: new for old, new in pairs if old != new}
    match.difference = _other_write(original, converted, match)
    return match


def operands_in_order(call: Call) -> list[Node]:
    """Return a call's operands in an order that is the same for its partner, however that is spelled."""
    if call.node.op == "output":
        return [node for node in returned(call) if node]
    return [leaf for leaf in leaves([value for _, value in _bearing_arguments(call)]) if isinstance(leaf, Node)]


def returned(output: Call) -> list[Node | None]:
    """Return the node that gives each of the flattened outputs, or None for a literal."""

    def nodes(written: Any, inferred: Any) -> list[Node | None]:
        if isinstance(written, list | tuple):
            return [node for pair in zip(written, inferred, strict=True) for node in nodes(*pair)]
        return [written if isinstance(written, Node) else None for _ in leaves(inferred)]

    return nodes(output.arguments["outputs"], output.types["outputs"])


def written_arguments(typed: TypedGraph) -> list[Node]:
    """Return the arguments that the graph writes to, in the order of their names."""
    written = [root for root, writers in typed.writers.items() if writers and root.op == "placeholder"]
    return sorted(written, key=lambda node: str(node.target))


def _other_write(original: TypedGraph, converted: TypedGraph, match: Match) -> Finding | None:
    """Find a write to an argument that only one graph makes. The caller sees it, though no output depends on it."""
    theirs = {(writer, root.target) for root in written_arguments(converted) for writer in converted.writers[root]}
    for argument in written_arguments(original):
        for writer in original.writers[argument]:
            if (match.partners.get(writer), argument.target) not in theirs:
                call = converted.calls[match.partners.get(writer) or converted.graph.output_node()]
                note = f"the original, at {line_of(writer)}: {print_statement(writer)}"
                return finding_at(call, Code.GRAPH_CHANGED, f"a write to the argument {argument.target} is gone", note)
            theirs.remove((match.partners[writer], argument.target))
    for writer, name in sorted(theirs, key=lambda write: (converted.index[write[0]], str(write[1]))):
        message = f"this writes to the argument {name}, which the original leaves alone"
        return finding_at(converted.calls[writer], Code.GRAPH_CHANGED, message)
    return None


def _takes_an_item(call: Call) -> bool:
    """True for `parts[0]` of a call that gives several tensors."""
    return call.picks_a_result and isinstance(call.arguments["input"], Node) and type(call.arguments["index"]) is int


def is_transparent(call: Call) -> bool:
    """True for a cast between float types, or a move between devices."""
    if call.is_cast:
        return bool(call.floats and call.dtype) or (call.result is UNKNOWN and call.name in ("to", "float", "half"))
    return call.name in ("to", "cpu", "cuda")


class _Numbering:
    """Gives each node but the casts a number, which is equal for nodes that compute the same value."""

    def __init__(self, typed: TypedGraph, table: dict[Hashable, int]) -> None:
        self.typed, self.table = typed, table
        self.numbers: dict[Node, int] = {}
        self.with_extremes: set[Node] = set()
        self.values: dict[Node, tuple[int, int | None]] = {}  # a number, and the last write that the value had seen
        self.last_write: dict[Node, Node] = {}
        self.draws: Counter[Hashable] = Counter()
        for node, call in typed.calls.items():
            if node.op != "placeholder" and is_transparent(call):
                self.values[node] = self._read(call.arguments["input"])
                continue
            key = node.target if node.op == "placeholder" else self._key(call)
            number = self.numbers[node] = table.setdefault(key, len(table))
            self.values[node] = number, self._read(call.arguments["input"])[1] if _takes_an_item(call) else None
            for operand in call.written:
                self.last_write[typed.root[operand]] = node

    def _key(self, call: Call) -> Hashable:
        if call.node.op == "output":
            return "return", *(item for leaf in leaves(call.node.args) for item in self._flattened(leaf, call.node))
        if _takes_an_item(call):
            return "item", self.values[call.arguments["input"]][0], call.arguments["index"] % len(call.types["input"])
        exact = None if call.dtype else getattr(call.result, "dtype", None)
        arguments = [(name, self._describe(value, call.node)) for name, value in _bearing_arguments(call)]
        key = "to" if call.is_cast else call.name, exact, *arguments
        if not call.is_random:
            return key
        self.draws[key] += 1
        return key, self.draws[key]

    def _flattened(self, value: Any, output: Node) -> list[Hashable]:
        """Describe one returned value. Returning a call's several results is the same as returning them one by one."""
        result = self.typed.calls[value].result if isinstance(value, Node) else None
        if not isinstance(result, list | tuple):
            return [self._describe(value, output)]
        number, write = self._read(value)
        items = (self.table.setdefault(("item", number, at), len(self.table)) for at in range(len(result)))
        return [("value", item, write) for item in items]

    def _read(self, node: Node) -> tuple[int, int | None]:
        writer = self.last_write.get(self.typed.root[node])
        if writer and self.typed.index[writer] > self.typed.index[node]:
            return self.values[node][0], self.values[writer][0]
        return self.values[node]

    def _describe(self, value: Any, user: Node) -> Hashable:
        if isinstance(value, Node):
            return "value", *self._read(value)
        if type(value) in (int, float):
            if not _is_extreme(value) and not math.isnan(value):
                return value  # type: ignore[no-any-return]
            self.with_extremes.add(user)
            return "nan" if math.isnan(value) else (abs(value) >= HUGE, value > 0, "extreme")
        if isinstance(value, list | tuple):
            items = [self._describe(item, user) for item in value]
            return items[0] if len(items) == 1 else tuple(items)
        if isinstance(value, slice):
            return "slice", self._describe((value.start, value.stop, value.step), user)
        is_float_dtype = isinstance(value, torch.dtype) and value.is_floating_point
        return None if is_float_dtype or is_device(value) else value


def _bearing_arguments(call: Call) -> list[tuple[str, Any]]:
    """Return the arguments that bear on the result's values, by name, without those that repeat a default."""
    if call.is_cast:
        return [("input", call.arguments["input"])]
    default_of = call.signature.default_of
    return [
        (name, value)
        for name, value in sorted(call.arguments.items())
        if value is not None
        and name not in _WITHOUT_BEARING
        and not (name in default_of and _is_default(value, default_of[name]))
    ]


def _is_default(value: Any, default: Any) -> bool:
    if isinstance(value, list | tuple) and isinstance(default, list | tuple):
        return list(value) == list(default)
    return default is not None and bool(value == default)


def _is_extreme(number: float) -> bool:
    return abs(number) >= HUGE or 0 < abs(number) < TINY


def _extremes(call: Call) -> list[float]:
    arguments = leaves([value for _, value in _bearing_arguments(call)])
    return [leaf for leaf in arguments if type(leaf) in (int, float) and _is_extreme(leaf)]


def _difference(call: Call, match: Match, before: dict[Node, int], original: TypedGraph) -> Finding:
    if call.node.op == "placeholder":
        return finding_at(call, Code.GRAPH_CHANGED, f"the original has no argument {call.node.target}")
    latest = max((original.index[node] for node in match.partners), default=-1)
    following = (original.calls[node] for node in before if original.index[node] > latest)
    expected = next(
        (twin for twin in following if twin.node.users or twin.written), original.calls[original.graph.output_node()]
    )
    if expected.name == call.name:
        message = f"{call.name} has other arguments than in the original"
    else:
        message = f"{call.name} stands where the original has {expected.name}"
    note = f"the original, at {line_of(expected.node)}: {print_statement(expected.node)}"
    return finding_at(call, Code.GRAPH_CHANGED, message, note)
