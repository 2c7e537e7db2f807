"""Translate Python's operators between their syntax and the functions that stand for them in a graph."""

import ast
import operator
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]

_ARITHMETIC: list[tuple[type, str, Function, Function]] = [
    (ast.Add, "+", operator.add, operator.iadd),
    (ast.Sub, "-", operator.sub, operator.isub),
    (ast.Mult, "*", operator.mul, operator.imul),
    (ast.Div, "/", operator.truediv, operator.itruediv),
    (ast.FloorDiv, "//", operator.floordiv, operator.ifloordiv),
    (ast.Mod, "%", operator.mod, operator.imod),
    (ast.Pow, "**", operator.pow, operator.ipow),
    (ast.MatMult, "@", operator.matmul, operator.imatmul),
    (ast.BitAnd, "&", operator.and_, operator.iand),
    (ast.BitOr, "|", operator.or_, operator.ior),
    (ast.BitXor, "^", operator.xor, operator.ixor),
    (ast.LShift, "<<", operator.lshift, operator.ilshift),
    (ast.RShift, ">>", operator.rshift, operator.irshift),
]
_COMPARISONS: list[tuple[type, str, Function]] = [
    (ast.Eq, "==", operator.eq),
    (ast.NotEq, "!=", operator.ne),
    (ast.Lt, "<", operator.lt),
    (ast.LtE, "<=", operator.le),
    (ast.Gt, ">", operator.gt),
    (ast.GtE, ">=", operator.ge),
]
_UNARY: list[tuple[type, str, Function]] = [
    (ast.USub, "-", operator.neg),
    (ast.UAdd, "+", operator.pos),
    (ast.Invert, "~", operator.invert),
    (ast.Not, "not ", operator.not_),
]
_BINARY = [row[:3] for row in _ARITHMETIC] + _COMPARISONS

FUNCTION_OF = {syntax: function for syntax, _, function in _BINARY + _UNARY}
IN_PLACE_FUNCTION_OF = {syntax: function for syntax, _, _, function in _ARITHMETIC}
BINARY_SYMBOL = {function: symbol for _, symbol, function in _BINARY}
UNARY_SYMBOL = {function: symbol for _, symbol, function in _UNARY}
IN_PLACE_SYMBOL = {function: f"{symbol}=" for _, symbol, _, function in _ARITHMETIC}
