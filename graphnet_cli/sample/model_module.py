"""Read the frame of `model.py`: its imports, its one class, and `forward`. Anything else in the file is refused."""

import ast
from collections.abc import Container
from dataclasses import dataclass

from graphnet_cli.diagnostics import Code, sample_error
from graphnet_cli.sample import syntax

_IMPORTABLE = {
    *("torch", "torch.nn", "torch.nn.functional", "torch.device", "torch.inf", "torch.nan"),
    *("math", "math.inf", "math.nan"),
}
_FREE_NAMES = {"torch": "torch", "device": "torch.device", "inf": "torch.inf", "nan": "torch.nan"}


@dataclass(frozen=True)
class Module:
    forward: ast.FunctionDef
    imports: dict[str, str]  # name -> dotted path


def read_module(text: str, file: str) -> Module:
    imports, forward = dict(_FREE_NAMES), None
    for statement in syntax.parse(text, file):
        if isinstance(statement, ast.Import | ast.ImportFrom):
            imports |= _read_import(statement, file)
        elif isinstance(statement, ast.ClassDef) and statement.name == "GraphModule" and forward is None:
            forward = _read_class(statement, imports, file)
        else:
            raise syntax.refuse(statement, "only imports of torch and class GraphModule can stand here", file)
    if forward is None:
        raise sample_error(Code.MALFORMED, "there is no class GraphModule", file)
    return Module(forward, imports)


def path_of(tree: ast.expr, imports: dict[str, str], variables: Container[str] = ()) -> str | None:
    """Return the full dotted path of an imported name, or None if it is not one or one of `variables` hides it."""
    attributes = ""
    while type(tree) is ast.Attribute:
        attributes, tree = f".{tree.attr}{attributes}", tree.value
    if type(tree) is ast.Name and tree.id in imports and tree.id not in variables:
        return imports[tree.id] + attributes
    return None


def _read_import(statement: ast.Import | ast.ImportFrom, file: str) -> dict[str, str]:
    prefix = f"{'.' * statement.level}{statement.module}." if isinstance(statement, ast.ImportFrom) else ""
    names = {}
    for alias in statement.names:
        path = prefix + alias.name
        if path not in _IMPORTABLE:
            raise syntax.refuse(statement, f"a sample cannot import {path}", file)
        if prefix or alias.asname or "." not in path:
            names[alias.asname or alias.name] = path
    return names


def _read_class(tree: ast.ClassDef, imports: dict[str, str], file: str) -> ast.FunctionDef:
    if tree.decorator_list or tree.keywords or [path_of(base, imports) for base in tree.bases] != ["torch.nn.Module"]:
        raise syntax.refuse(tree, "GraphModule must be a plain subclass of torch.nn.Module", file)
    forward = None
    for member in syntax.without_prose(tree.body):
        if isinstance(member, ast.FunctionDef) and member.name == "forward" and forward is None:
            forward = member
        elif ast.dump(member) != _EMPTY_INIT:
            raise syntax.refuse(member, "GraphModule can hold nothing but forward", file)
    if forward is None:
        raise sample_error(Code.MALFORMED, "GraphModule has no forward", file, tree.lineno)
    signature = forward.args
    extras = (signature.posonlyargs, signature.vararg, signature.kwonlyargs, signature.kwarg, signature.defaults)
    if forward.decorator_list or any(extras) or not signature.args:
        raise syntax.refuse(forward, "forward takes self and plain arguments, with no default or decorator", file)
    for annotation in (forward.returns, signature.args[0].annotation):  # the reader checks the other arguments'
        if annotation and path_of(annotation, imports) is None:
            raise syntax.refuse(annotation, "an annotation must be a type of torch", file)
    return forward


_EMPTY_INIT = ast.dump(ast.parse("def __init__(self): super().__init__()").body[0])
