"""Read and print `input_tensor_constraints.py` as data: its symbols, their examples, relations and shapes."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from graphnet_cli.diagnostics import Code
from graphnet_cli.sample import limits, syntax

_PREFIX = "dynamic_dim_constraint_"
_SHAPES = f"\n{_PREFIX}input_shapes = [\n"
_ROW = r' {4}\([ \n]*+\[%s\],[ \n]*+"\w*+",?[ \n]*+\),\n'
_ONLY_ROWS = re.compile(rf"(?:{_ROW % '[-+*/, 0-9A-Z]*+'})*+\]\n", re.ASCII)
_FIXED_ROWS = re.compile(rf"(?:{_ROW % '(?:[1-9][0-9]{0,11}(?:, [1-9][0-9]{0,11})*+)?'})++", re.ASCII)
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: math.pow,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Eq": operator.eq, "Ne": operator.ne, "Lt": operator.lt, "Le": operator.le, "Gt": operator.gt, "Ge": operator.ge,
    "Mod": operator.mod, "Max": max, "Min": min, "floor": math.floor, "ceiling": math.ceil, "Integer": int,
}  # fmt: skip


@dataclass
class Constraints:
    file: str
    examples: dict[str, int] = field(default_factory=dict)
    relations: list[ast.expr] = field(default_factory=list)
    shapes: dict[str, list[ast.expr]] = field(default_factory=dict)  # only those with a symbol

    def shape_at(self, tensor: str, sizes: Mapping[str, int]) -> list[int]:
        shape = []
        for axis in self.shapes[tensor]:
            size = self.evaluate(axis, sizes)
            if size < 0 or size != int(size):
                raise syntax.refuse(axis, f"a size of {tensor} would be {size:g}", self.file, Code.SIZE_FIXED)
            shape.append(int(size))
        return shape

    def check_relations(self, sizes: Mapping[str, int]) -> None:
        for relation in self.relations:
            if not self.evaluate(relation, sizes):
                raise syntax.refuse(relation, "these sizes break a relation of the sample", self.file, Code.SIZE_FIXED)

    def evaluate(self, tree: ast.expr, sizes: Mapping[str, int], depth: int = 0) -> Any:
        limits.enforce(depth, limits.NESTING, "levels of nesting", self.file, tree.lineno)
        function: Callable[..., Any]
        match tree:
            case ast.Constant(value=int()):
                return syntax.constant(tree, self.file)
            case ast.Name(id=name):
                if name not in sizes:
                    raise syntax.refuse(tree, f"{name} has no example value", self.file, Code.MALFORMED)
                return sizes[name]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                function, operands = operator.neg, [operand]
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                function, operands = _OPERATORS[type(op)], [left, right]
            case ast.Compare(left=left, ops=[test], comparators=[right]) if type(test) in _OPERATORS:
                function, operands = _OPERATORS[type(test)], [left, right]
            case ast.Call(func=ast.Name(id=name), args=operands, keywords=[]) if name in _FUNCTIONS:
                function = _FUNCTIONS[name]
            case _:
                raise syntax.refuse(tree, "only arithmetic on symbols can stand here", self.file)
        try:
            value = function(*(self.evaluate(operand, sizes, depth + 1) for operand in operands))
        except (ArithmeticError, TypeError, ValueError) as problem:
            raise syntax.refuse(tree, f"cannot evaluate this: {problem}", self.file, Code.MALFORMED) from problem
        limits.enforce(abs(value), 2**63, "as a size", self.file, tree.lineno)
        return value


def read_constraints(text: str, file: str) -> Constraints:
    constraints = Constraints(file)
    syntax.enforce_limits(text, file)
    for statement in syntax.parse(_without_fixed_shapes(text), file):
        if isinstance(statement, ast.ImportFrom) and statement.module == "sympy" and not statement.level:
            # The file is copied as it is, so a renamed import would change what its calls mean to others.
            if any(alias.asname for alias in statement.names):
                raise syntax.refuse(statement, "sympy's names cannot be renamed", file)
            continue
        name, value = syntax.assignment(statement) or ("", None)
        match name.removeprefix(_PREFIX), value:
            case _, ast.Call(func=ast.Name(id="Symbol"), args=[ast.Constant()], keywords=keywords):
                for keyword in keywords:
                    syntax.literal(keyword.value, file)
            case "symbols", ast.List(elts=symbols) if all(isinstance(symbol, ast.Name) for symbol in symbols):
                pass
            case "symbol2example_value", ast.Dict(keys=keys, values=values):
                for key, example in zip(keys, values, strict=True):
                    if not isinstance(key, ast.Name):
                        raise syntax.refuse(statement, "the keys here must be symbols", file)
                    constraints.examples[key.id] = constraints.evaluate(example, {})
            case "relations", ast.List(elts=relations):
                constraints.relations += relations
            case "input_shapes", ast.List(elts=shapes):
                for shape in shapes:
                    _read_shape(shape, constraints)
            case _:
                raise syntax.refuse(statement, "only symbols and their constraints can stand here", file)
    for tree in (*constraints.relations, *(axis for shape in constraints.shapes.values() for axis in shape)):
        constraints.evaluate(tree, constraints.examples)
    return constraints


def print_constraints(examples: Mapping[str, int], shapes: Mapping[str, Sequence[int | str]]) -> str:
    """Return the text of a constraints file. Each axis in `shapes` is a size, or an expression as text."""
    rows = [f"    ([{', '.join(map(str, shape))}], {syntax.print_literal(name)}),\n" for name, shape in shapes.items()]
    return (
        "from sympy import Symbol\n\n"
        + "".join(f'{symbol} = Symbol("{symbol}")\n' for symbol in examples)
        + f"\n{_PREFIX}symbols = [{', '.join(examples)}]\n"
        + f"\n{_PREFIX}symbol2example_value = {{{', '.join(f'{s}: {n}' for s, n in examples.items())}}}\n"
        + f"\n{_PREFIX}relations = []\n"
        + f"\n{_PREFIX}input_shapes = [\n{''.join(rows)}]\n"
    )


def _without_fixed_shapes(text: str) -> str:
    """Blank the lines of shapes that have no symbol. They are most of the file, and parsing them is slow."""
    head, start, rows = text.partition(_SHAPES)
    if not _ONLY_ROWS.fullmatch(rows):
        return text
    return head + start + _FIXED_ROWS.sub(lambda fixed: "\n" * fixed[0].count("\n"), rows)


def _read_shape(tree: ast.expr, constraints: Constraints) -> None:
    match tree:
        case ast.Tuple(elts=[ast.List(elts=axes) | ast.Tuple(elts=axes), ast.Constant(value=str(tensor))]):
            if not all(isinstance(axis, ast.Constant) for axis in axes):
                constraints.shapes[tensor] = axes
        case _:
            raise syntax.refuse(tree, "expected a pair of a shape and a tensor's name", constraints.file)
