"""Read and print Python's syntax trees and literals as data."""

import ast
import math
import re
import warnings
from typing import Any

from graphnet_cli.diagnostics import Code, Finding, Location, SampleError, sample_error
from graphnet_cli.sample import limits

_ENCODING = re.compile(r"\s*#.*?coding[:=]\s*([-\w.]+)")
_STARTS_A_NODE = re.compile(r"[-+*/%&|^<>@~,:(\[{]|\.\D")
_LONG_LIST = 1000  # characters with no `=` among them; a call as Dynamo prints it has a few hundred
_NON_FINITE = {"inf", "+inf", "-inf", "nan", "-nan", "infinity", "-infinity"}


def enforce_size(text: str, file: str) -> None:
    if len(text) > limits.PUNCTUATION:
        marks = sum(map(text.count, ",=([.+-*/%&|^<>@~;\n"))
        limits.enforce(marks, limits.PUNCTUATION, "operators, separators and lines in a file", file)


def enforce_limits(text: str, file: str) -> None:
    enforce_size(text, file)
    # A graph's tree is in proportion to its work. That of a list literal could take gigabytes for one operation.
    if len(text) > limits.IN_LONG_LISTS:
        marks = sum(len(_STARTS_A_NODE.findall(part)) for part in text.split("=") if len(part) > _LONG_LIST)
        limits.enforce_long_lists(marks, file)


def parse(text: str, file: str) -> list[ast.stmt]:
    enforce_limits(text, file)
    # Some files are copied as they are, and under another encoding Python would find code in a comment.
    for line in text.split("\n", 2)[:2]:
        if (declared := _ENCODING.match(line)) and not re.fullmatch(r"(?i)utf[-_]?8(-sig)?|ascii", declared[1]):
            raise sample_error(Code.REFUSED, f"the file declares the encoding {declared[1]}; save it as UTF-8", file, 1)
    try:
        with warnings.catch_warnings(action="ignore"):
            return without_prose(ast.parse(text).body)
    except SyntaxError as problem:
        code = Code.LIMIT_EXCEEDED if "too many" in problem.msg else Code.MALFORMED
        raise sample_error(code, f"syntax error: {problem.msg}", file, problem.lineno) from problem
    except ValueError as problem:
        raise sample_error(Code.MALFORMED, f"syntax error: {problem}", file) from problem
    except (RecursionError, MemoryError) as problem:
        raise sample_error(Code.LIMIT_EXCEEDED, "an expression is nested too deeply", file) from problem


def without_prose(body: list[ast.stmt]) -> list[ast.stmt]:
    """Return the statements that do something, leaving out docstrings and `pass`."""
    return [
        statement
        for statement in body
        if not isinstance(statement, ast.Pass)
        and not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
    ]


def refuse(tree: ast.stmt | ast.expr, message: str, file: str, code: Code = Code.REFUSED) -> SampleError:
    try:
        source = ast.unparse(tree).partition("\n")[0][:200]
    except (RecursionError, ValueError):
        source = None
    return SampleError(Finding(code, message, Location(file, tree.lineno), source=source))


def assignment(statement: ast.stmt) -> tuple[str, ast.expr] | None:
    if type(statement) is ast.Assign and len(statement.targets) == 1 and type(statement.targets[0]) is ast.Name:
        return statement.targets[0].id, statement.value
    return None


def constant(tree: ast.Constant, file: str) -> Any:
    if isinstance(tree.value, int):
        limits.enforce(tree.value.bit_length(), 128, "bits in an integer", file, tree.lineno)
    return tree.value


def literal(tree: ast.expr, file: str, depth: int = 0) -> Any:
    """Evaluate a literal as `ast.literal_eval` does, but accept `float("nan")` and its kin, and limit the depth."""
    if isinstance(tree, ast.Constant):
        return constant(tree, file)
    limits.enforce(depth, limits.NESTING, "levels of nesting", file, tree.lineno)
    match tree:
        case ast.List(elts=items):
            return [literal(item, file, depth + 1) for item in items]
        case ast.Tuple(elts=items):
            return tuple(literal(item, file, depth + 1) for item in items)
        case ast.Dict(keys=keys, values=values) if all(isinstance(key, ast.Constant) for key in keys):
            pairs = zip(keys, values, strict=True)
            return {literal(key, file): literal(value, file, depth + 1) for key, value in pairs if key}
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            number = literal(operand, file, depth + 1)
            if isinstance(number, int | float):
                return -number if isinstance(sign, ast.USub) else number
        case ast.Call(func=ast.Name(id="float"), args=[ast.Constant(value=str(text))], keywords=[]):
            if text.lower() in _NON_FINITE:
                return float(text)
    raise refuse(tree, "only a literal can stand here", file)


def print_literal(value: Any) -> str:
    if value is None or type(value) is int or (type(value) is float and math.isfinite(value)):
        return repr(value)
    if type(value) is str and value.isascii() and value.isidentifier():
        return f'"{value}"'
    match value:
        case float() if not math.isfinite(value):
            return f'float("{value}")'
        case str():
            text = repr(value)
            return text if '"' in value or "'" in value else f'"{text[1:-1]}"'
        case list():
            return f"[{', '.join(map(print_literal, value))}]"
        case tuple():
            return f"({', '.join(map(print_literal, value))}{',' * (len(value) == 1)})"
        case dict():
            return "{" + ", ".join(f"{print_literal(k)}: {print_literal(v)}" for k, v in value.items()) + "}"
    return repr(value)
