"""Cut a `model.py` that a tool has printed into statements, and parse each form of statement only once.

The form of `h = x + bias` is `_0 = _1 + _2`: the same text with slots for its variables. A model's thousands of
statements have a few dozen forms, and models share most of those.
"""

import ast
import keyword
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from graphnet_cli.diagnostics import SampleError
from graphnet_cli.sample import syntax

CACHED_FORMS = 20_000
_LONGEST_WITH_A_FORM = 4000  # characters; bounds the memory of the cache
_HEADER = "\n    def forward(\n        self,\n"
_ARGUMENT = re.compile(r" {8}([A-Za-z_]\w*+)(?:: (torch[\w.]*+))?,", re.ASCII)
_BEFORE_A_STATEMENT = re.compile(r"\n {8}(?=[A-Za-z_])")
# A guess, which `_form` checks: a word that is no attribute, function, keyword argument or well-known constant.
_VARIABLE = re.compile(r"\b(?<![.\"'])(?!(?:None|True|False|torch|inf|Ellipsis)\b)([A-Za-z_]\w*+)(?![=(\"'])", re.ASCII)
_LIKE_A_SLOT = re.compile(r"\b_\d")
_KEYWORDS = frozenset(keyword.kwlist)


@dataclass(frozen=True, eq=False)
class StatementForm:
    """A statement with slots for its variables. It assigns one value, and may free others: `_0 = -_1;  _2 = None`."""

    value: ast.expr | None  # None for the constant `None`
    slots: tuple[str, ...]
    operands: slice  # of the slots; the targets come before them, and the freed variables after
    words: frozenset[str]  # the names that have no slot, such as `torch`


class Printed(NamedTuple):
    """A statement of the file, as its form and the variables that fill the form's slots."""

    form: StatementForm
    variables: list[str]  # one for each slot
    text: str
    lineno: int


class Pieces(NamedTuple):
    frame: str  # the file with an empty `forward`
    arguments: list[ast.arg]
    body: list[ast.stmt | Printed]


def cut(text: str, file: str) -> Pieces | None:
    """Split a `model.py` into statements. Unless black laid out its `forward`, this returns None or raises."""
    top, _, forward = text.partition(_HEADER)
    signature, _, body = forward.partition("\n    ):")
    arguments = list(map(_ARGUMENT.fullmatch, signature.split("\n")))
    before, *statements = _BEFORE_A_STATEMENT.split(body)
    has_plain_lines = text.isascii() and not any(mark in text for mark in "\\\t\r\f")
    if before or not statements or not all(arguments) or not has_plain_lines:
        return None
    syntax.enforce_limits(text, file)
    pieces = Pieces(f"{top}\n    def forward(self): pass", [], [])
    line = (top + _HEADER).count("\n") + 1
    for name, annotation in (argument.groups() for argument in arguments if argument):
        if name in _KEYWORDS:
            return None
        pieces.arguments.append(ast.arg(name, _annotation(annotation) if annotation else None, lineno=line))
        line += 1
    line += 1  # past the closing bracket
    for statement in statements:
        parts = _VARIABLE.split(statement)
        form, variables = _form(*parts[::2]) if len(statement) <= _LONGEST_WITH_A_FORM else None, parts[1::2]
        if form and _KEYWORDS.isdisjoint(variables):
            pieces.body.append(Printed(form, variables, statement, line))
        else:
            pieces.body.extend(parse_at(statement, line))
        line += statement.count("\n") + 1
    return pieces


def parse_at(text: str, line: int) -> list[ast.stmt]:
    """Parse a piece of `forward` that starts at this line of the file."""
    # The `pass` makes it a syntax error to end at any other indentation, as the next piece would in the whole file.
    block, *beyond = syntax.parse(f"if _:\n        {text}\n        pass", "")
    if beyond or not isinstance(block, ast.If) or block.orelse:
        raise syntax.refuse(block, "this goes on beyond forward", "")
    for statement in block.body:
        statement.lineno += line - 2
    return syntax.without_prose(block.body)


@lru_cache
def _annotation(path: str) -> ast.expr:
    (statement,) = parse_at(path, 1)
    assert isinstance(statement, ast.Expr)
    return statement.value


@lru_cache(CACHED_FORMS)
def _form(*between: str) -> StatementForm | None:
    """Parse the text around a statement's variables as a form. Return None if it is no plain assignment."""
    if any(map(_LIKE_A_SLOT.search, between)):
        return None
    slots = tuple(f"_{at}" for at in range(len(between) - 1))
    try:
        statements = parse_at("".join(map(str.__add__, between, (*slots, ""))), 1)
    except SampleError:
        return None
    assignments = [each for each in statements if isinstance(each, ast.Assign)]
    if not assignments or assignments != statements or not all(_is_none(each.value) for each in assignments[1:]):
        return None
    first, *frees = assignments
    targets, freed = first.targets, [target for each in frees for target in each.targets]
    read = [tree.id for tree in ast.walk(first.value) if isinstance(tree, ast.Name)]
    operands = slice(len(targets), len(slots) - len(freed))
    assigned = tuple(target.id if isinstance(target, ast.Name) else None for target in (*targets, *freed))
    words = frozenset(read).difference(slots)
    is_each_a_variable = sorted(name for name in read if name not in words) == sorted(slots[operands])
    if not is_each_a_variable or assigned != slots[: operands.start] + slots[operands.stop :]:
        return None
    return StatementForm(None if _is_none(first.value) else first.value, slots, operands, words)


def _is_none(tree: ast.expr) -> bool:
    return isinstance(tree, ast.Constant) and tree.value is None
