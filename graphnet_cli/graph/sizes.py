"""Bind each size argument to the tensor dimension it stands for.

The format records 4 or 0 for a size, whatever was traced. What is known: Dynamo names the symbols of dimensions
`s0`, `s1`, ..., lists them right before the first tensor that has them, and makes none for a size of 0 or 1.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from torch.fx import Node

from graphnet_cli.graph.flow import reachable
from graphnet_cli.sample.sample import ParsedSample, arguments_of, is_size

_DIMENSION_SYMBOL = re.compile(r"s\d+")
_MOST_CHOICES = 8
_MOST_SUSPECTS = 16  # each choice of each takes a pass over the whole graph

Axis = tuple[str, int]  # a tensor's name, and one of its dimensions
Binding = dict[str, Axis]  # a size that is not in it keeps its recorded value


@dataclass(frozen=True)
class SizeGroup:
    """The size arguments that precede one tensor, and the ways to bind them to its dimensions, likeliest first."""

    sizes: tuple[Node, ...]
    choices: tuple[Binding, ...]

    @property
    def is_ambiguous(self) -> bool:
        return len(self.choices) > 1 and any(size.users for size in self.sizes)


def size_groups(sample: ParsedSample) -> list[SizeGroup]:
    groups, pending = [], []
    taken_sizes: set[int] = set()
    taken_symbols: set[str] = set()
    for argument in arguments_of(sample.graph):
        name = str(argument.target)
        if is_size(argument):
            pending += [argument] if _DIMENSION_SYMBOL.fullmatch(name) else []
        elif pending:
            shape, symbols = sample.records[name].shape, _symbols(sample, name)
            recorded = [(sample.records[str(size.target)].data or [0])[0] for size in pending]
            choices = list(_choices(shape, symbols, recorded, taken_sizes, taken_symbols))[:_MOST_CHOICES]
            bindings = [
                {str(size.target): (name, at) for size, at in zip(pending, axes, strict=True)} for axes in choices
            ]
            groups.append(SizeGroup(tuple(pending), tuple(bindings) or ({},)))
            for axis in choices[0] if choices else ():
                taken_sizes.add(shape[axis])
                taken_symbols.add(symbols.get(axis, ""))
            pending = []
    return groups


def suspects(groups: list[SizeGroup], failed: Node) -> list[SizeGroup]:
    """Return the last few groups whose sizes lead to a call that fails. Another binding of them might cure it."""
    before = reachable([failed], lambda node: node.all_input_nodes)
    return [group for group in groups if not before.isdisjoint(group.sizes)][-_MOST_SUSPECTS:]


def _symbols(sample: ParsedSample, tensor: str) -> dict[int, str]:
    """Return, by axis, the expressions that `input_tensor_constraints.py` gives for a tensor's shape."""
    axes = sample.constraints.shapes.get(tensor, [])
    return {axis: ast.unparse(tree) for axis, tree in enumerate(axes) if not isinstance(tree, ast.Constant)}


def _choices(
    shape: tuple[int, ...], symbols: dict[int, str], recorded: list[int], taken: set[int], taken_symbols: set[str]
) -> Iterator[tuple[int, ...]]:
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    declared: dict[str, int] = {}
    for axis in axes:
        if axis in symbols and symbols[axis] not in taken_symbols:
            declared.setdefault(symbols[axis], axis)
    # Dynamo gives equal sizes one symbol.
    fresh = [axis for axis in axes if shape[axis] not in taken and shape.index(shape[axis]) == axis]
    ways = list(combinations(fresh[-12:], len(recorded)))
    as_recorded = [way for way in ways if [shape[axis] for axis in way] == recorded]
    if as_recorded and set(recorded) != {4}:
        ways = as_recorded
        if [shape[axis] for axis in declared.values()] == recorded:
            ways = [tuple(declared.values())]
    elif len(declared) == len(recorded):
        ways = [tuple(declared.values())]
    # Last axes first: lengths and image sizes vary more often than channels do.
    ways.reverse()
    yield from sorted(ways, key=lambda way: (way not in as_recorded, -sum(axis in symbols for axis in way)))
