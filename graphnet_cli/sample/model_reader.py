"""Read `model.py` into a `torch.fx.Graph`, without running any of it.

Each node's `meta` holds two facts of the source: its `location`, and the `spelling` of its function or annotation.
"""

import ast
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from graphnet_cli.diagnostics import Code, Location, SampleError, first_line, sample_error
from graphnet_cli.sample import callables, limits, model_forms, operators, syntax
from graphnet_cli.sample.model_forms import Printed, StatementForm
from graphnet_cli.sample.model_module import path_of, read_module
from graphnet_cli.torch_private.nodes import append_node

# Printed graphs rely on these, so an argument cannot hide them.
_RESERVED = {"self", "torch", "math", "device", "inf", "nan", "slice", "Ellipsis", "abs", "float"}
_CONSTANT_TYPES = (torch.dtype, torch.layout, torch.memory_format, float)
_ANNOTATIONS = (torch.Tensor, torch.nn.Parameter, torch.SymInt, torch.SymFloat, torch.SymBool)


def read_graph(text: str, file: str) -> Graph:
    with suppress(SampleError):  # what is wrong, and where, is told from the whole file's tree
        if pieces := model_forms.cut(text, file):
            module = read_module(pieces.frame, file)
            return _Reader(module.imports, file).read(module.forward, pieces.arguments, pieces.body)
    module = read_module(text, file)
    forward = module.forward
    return _Reader(module.imports, file).read(forward, forward.args.args[1:], syntax.without_prose(forward.body))


@lru_cache(model_forms.CACHED_FORMS)
def _pattern(form: StatementForm, imports: tuple[tuple[str, str], ...]) -> tuple[Node, list[Node]] | None:
    """Read a statement with slots, as `_0 = _1 + _2`, into a node and its operands. Return None for nested calls."""
    return _Reader(dict(imports), "").read_form(form)


def _assigned(body: Sequence[ast.stmt | Printed]) -> Iterator[str]:
    for statement in body:
        if isinstance(statement, Printed):
            yield from statement.variables[: statement.form.operands.start]
            yield from statement.variables[statement.form.operands.stop :]
        elif isinstance(statement, ast.Assign):
            yield from (target.id for target in statement.targets if isinstance(target, ast.Name))


@lru_cache
def _is_annotation(path: str) -> bool:
    return callables.look_up(path) in _ANNOTATIONS


class _Reader:
    def __init__(self, imports: dict[str, str], file: str) -> None:
        self.imports, self.file = imports, file
        self.imports_key = tuple(imports.items())
        self.graph = Graph()
        self.variables: dict[str, Any] = {}
        self.line = 0
        self.named: set[str] = set()
        self.unnamed: Counter[str] = Counter()
        self.repeated_items = 0
        self.taken: set[str] = set()  # rules refer to nodes by their variables, so a generated name must not take one

    def read(self, forward: ast.stmt, arguments: list[ast.arg], statements: Sequence[ast.stmt | Printed]) -> Graph:
        self.taken.update(_assigned(statements))
        for argument in arguments:
            self._argument(argument)
        *body, last = statements or [forward]
        for statement in body:
            self._statement(statement)
        if not isinstance(last, ast.Return) or last.value is None:
            if last is not forward and not isinstance(last, ast.Expr | ast.Return):
                self._statement(last)
            raise sample_error(Code.MALFORMED, "forward returns nothing; is the file cut off?", self.file, last.lineno)
        self.line = last.lineno
        self._node("output", "output", (self._value(last.value),))
        return self.graph

    def read_form(self, form: StatementForm) -> tuple[Node, list[Node]] | None:
        operands = [self._node("placeholder", slot, (), name=slot) for slot in form.slots[form.operands]]
        self.variables.update(zip(form.slots[form.operands], operands, strict=True))
        with suppress(SampleError):
            value = form.value and self._value(form.value)
            if isinstance(value, Node) and list(self.graph.nodes) in ([value], [*operands, value]):
                return value, operands
        return None

    def _argument(self, argument: ast.arg) -> None:
        name, self.line = argument.arg, argument.lineno
        if name in _RESERVED or name in self.variables:
            raise sample_error(Code.MALFORMED, f"an argument cannot be named {name}", self.file, self.line)
        spelling = None
        if argument.annotation:
            spelling = path_of(argument.annotation, self.imports)
            if not spelling or not _is_annotation(spelling):
                raise self._refuse(argument.annotation, "an argument must be a tensor or a size")
        self.variables[name] = self._node("placeholder", name, (), name=name, spelling=spelling)

    def _statement(self, statement: ast.stmt | Printed) -> None:
        self.line = statement.lineno
        match statement:
            case Printed():
                if not self._follow_form(statement.form, statement.variables):
                    for parsed in model_forms.parse_at(statement.text, statement.lineno):
                        self._statement(parsed)
            case ast.Assign(targets=targets, value=tree):
                value = self._value(tree, name=targets[0].id if isinstance(targets[0], ast.Name) else None)
                for target in targets:
                    if type(target) is ast.Name and (value is None or type(value) is Node):
                        self.variables[target.id] = value
                    else:
                        self._assign(target, value)
            case ast.AugAssign(target=ast.Name(id=name) as target, op=op, value=tree):
                operands = (self._value(target), self._value(tree))
                self.variables[name] = self._apply(operators.IN_PLACE_FUNCTION_OF[type(op)], operands, name)
            case ast.AugAssign(target=ast.Subscript(value=base, slice=index), op=op, value=tree):
                place = (self._value(base), self._value(index))
                operands = (self._apply(operator.getitem, place), self._value(tree))
                self._apply(operator.setitem, (*place, self._apply(operators.IN_PLACE_FUNCTION_OF[type(op)], operands)))
            case ast.Expr(value=tree):
                self._value(tree)
            case _:
                raise self._refuse(statement, "forward holds only assignments and a final return")

    def _follow_form(self, form: StatementForm, names: list[str]) -> bool:
        """Add the form's node with these operands. Return False if one is no node, or a variable hides an import."""
        variables, value = self.variables, None
        if form.value:
            pattern, operands = _pattern(form, self.imports_key), list(map(variables.get, names[form.operands]))
            if not pattern or set(map(type, operands)) - {Node} or not variables.keys().isdisjoint(form.words):
                return False
            node, slots = pattern
            if node.op == "placeholder":
                (value,) = operands
            else:
                args, kwargs = map_arg((node.args, node.kwargs), dict(zip(slots, operands, strict=True)).__getitem__)
                value = self._node(node.op, node.target, args, kwargs, names[0], node.meta["spelling"])
        for name in names[: form.operands.start]:
            variables[name] = value
        for name in names[form.operands.stop :]:
            variables[name] = None
        return True

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(id=name):
                if isinstance(value, list | tuple | dict | slice):
                    # Named containers could be doubled line by line, past any limit on an expression.
                    value = self._flat(target, value)
                self.variables[name] = value
            case ast.Subscript(value=base, slice=index):
                self._apply(operator.setitem, (self._tensor(base), self._value(index), value))
            case ast.Tuple(elts=items) | ast.List(elts=items) if isinstance(value, Node):
                for position, item in enumerate(items):
                    label = item.id if isinstance(item, ast.Name) else None
                    self._assign(item, self._apply(operator.getitem, (value, position), label))
            case _:
                raise self._refuse(target, "only a name or a subscript can be assigned to")

    def _flat(self, target: ast.expr, value: Any) -> Any:
        if not isinstance(value, list | tuple) or any(isinstance(item, list | tuple | dict | slice) for item in value):
            raise self._refuse(target, "a variable cannot hold a nested container")
        return value

    def _value(self, tree: ast.expr, depth: int = 0, name: str | None = None) -> Any:
        """Return the node or the constant that `tree` stands for. `name` is the variable that it is assigned to."""
        if isinstance(tree, ast.Name) and tree.id in self.variables:
            value = self.variables[tree.id]
            if isinstance(value, (list, tuple)) and len(value) > limits.RANK:
                self.repeated_items += len(value)  # each use is a copy of its own in the graph, and in what is written
                limits.enforce_long_lists(self.repeated_items, self.file, tree.lineno)
            return value
        if isinstance(tree, ast.Constant):
            return syntax.constant(tree, self.file)
        limits.enforce(depth, limits.NESTING, "levels of nesting", self.file, tree.lineno)

        def values(*trees: ast.expr | None) -> tuple[Any, ...]:
            return tuple([item and self._value(item, depth + 1) for item in trees])

        match tree:
            case ast.Call():
                return self._call(tree, depth + 1, name)
            case ast.Tuple(elts=items):
                return values(*items)
            case ast.List(elts=items):
                return list(values(*items))
            case ast.BinOp(left=left, op=op, right=right):
                return self._apply(operators.FUNCTION_OF[type(op)], values(left, right), name)
            case ast.Subscript(value=base, slice=index):
                return self._apply(operator.getitem, values(base, index), name)
            case ast.Compare(left=left, ops=[test], comparators=[right]) if type(test) in operators.FUNCTION_OF:
                return self._apply(operators.FUNCTION_OF[type(test)], values(left, right), name)
            case ast.UnaryOp(op=sign, operand=operand):
                (inner,) = values(operand)
                if isinstance(sign, ast.USub) and isinstance(inner, int | float | complex):
                    return -inner
                return self._apply(operators.FUNCTION_OF[type(sign)], (inner,), name)
            case ast.Slice(lower=lower, upper=upper, step=step):
                return slice(*values(lower, upper, step))
            case ast.Name(id="Ellipsis"):
                return ...
            case ast.Name() | ast.Attribute() if path := self._imported(tree):
                constant = callables.look_up(path)
                if not isinstance(constant, _CONSTANT_TYPES):
                    raise self._refuse(tree, f"{path} is not a constant, so it cannot be passed or stored")
                return constant
            case ast.Attribute(value=ast.Name(id="self"), attr=attribute):
                raise self._refuse(tree, f"a sample's files cannot hold self.{attribute}; make it an argument")
            case ast.Attribute(value=base, attr=attribute):
                if attribute not in callables.ATTRIBUTES:
                    raise self._refuse(tree, f".{attribute} is not a value of a tensor")
                return self._apply(getattr, (self._tensor(base, depth + 1), attribute), name)
            case ast.Name(id=unknown):
                raise self._refuse(tree, f"{unknown} is neither an argument nor an earlier result")
        raise self._refuse(tree, "this is not a tensor operation")

    def _tensor(self, tree: ast.expr, depth: int = 0) -> Node:
        value = self._value(tree, depth)
        if not isinstance(value, Node):
            raise self._refuse(tree, "expected a tensor here")
        return value

    def _imported(self, tree: ast.expr) -> str | None:
        return path_of(tree, self.imports, self.variables)

    def _call(self, tree: ast.Call, depth: int, name: str | None) -> Any:
        function, path = tree.func, self._imported(tree.func)

        def arguments() -> tuple[tuple[Any, ...], dict[str, Any]]:
            if not all(keyword.arg for keyword in tree.keywords):
                raise self._refuse(tree, "arguments cannot be unpacked")
            args = tuple([self._value(item, depth) for item in tree.args])
            return args, {str(keyword.arg): self._value(keyword.value, depth) for keyword in tree.keywords}

        if path == "torch.device":
            return self._construct(tree, torch.device, *arguments())
        if path == "torch.Size":
            return self._construct(tree, tuple, *arguments())
        if path:
            target = self._function(tree, path)
            return self._node("call_function", target, *arguments(), name=name, spelling=path)
        match function:
            case ast.Attribute(value=base, attr=method):
                receiver = self._tensor(base, depth)
                if not callables.is_tensor_method(method):
                    code = Code.REFUSED if hasattr(torch.Tensor, method) else Code.UNKNOWN_FUNCTION
                    raise self._refuse(tree, f".{method}() is not a tensor operation", code)
                args, kwargs = arguments()
                return self._node("call_method", method, (receiver, *args), kwargs, name)
            case ast.Name(id="slice") if "slice" not in self.variables:
                return self._construct(tree, slice, *arguments())
            case ast.Name(id="abs") if len(tree.args) == 1 and "abs" not in self.variables:
                return self._apply(operator.abs, arguments()[0], name)
            case ast.Name(id="float"):
                return syntax.literal(tree, self.file)
        raise self._refuse(tree, "only tensor operations can be called")

    def _function(self, tree: ast.Call, path: str) -> Any:
        if target := callables.tensor_function(path):
            return target
        if callables.is_absent(path):
            raise self._refuse(tree, f"torch {torch.__version__} has no tensor function {path}", Code.UNKNOWN_FUNCTION)
        raise self._refuse(tree, f"{path} is not a tensor operation")

    def _construct(self, tree: ast.Call, kind: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        try:
            return kind(*args, **kwargs)
        except (TypeError, ValueError, RuntimeError) as problem:
            raise self._refuse(tree, first_line(problem), Code.MALFORMED) from problem

    def _apply(self, function: Callable[..., Any], args: tuple[Any, ...], name: str | None = None) -> Node:
        return self._node("call_function", function, args, name=name)

    def _node(
        self,
        op: str,
        target: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any] | None = None,
        name: str | None = None,
        spelling: str | None = None,
    ) -> Node:
        limits.enforce(len(self.named), limits.OPERATIONS, "operations and arguments", self.file, self.line)
        if (kwargs and _is_meta_device(kwargs.get("device"))) or (target == "to" and any(map(_is_meta_device, args))):
            message = 'a tensor on the device "meta" has no values, so nothing can be computed from it'
            raise sample_error(Code.REFUSED, message, self.file, self.line)
        if name is None or name in self.named:
            name = self._fresh_name(getattr(target, "__name__", target).strip("_"))
        self.named.add(name)
        meta = {"location": Location(self.file, self.line), "spelling": spelling}
        return append_node(self.graph, op, target, args, kwargs or {}, name, meta)

    def _fresh_name(self, stem: str) -> str:
        while True:
            count = self.unnamed[stem]
            self.unnamed[stem] += 1
            name = f"{stem}_{count}" if count else stem
            if name not in self.taken and name not in self.named:
                return name

    def _refuse(self, tree: ast.stmt | ast.expr, message: str, code: Code = Code.REFUSED) -> SampleError:
        return syntax.refuse(tree, message, self.file, code)


def _is_meta_device(value: Any) -> bool:
    return isinstance(value, (str, torch.device)) and str(value).partition(":")[0] == "meta"
