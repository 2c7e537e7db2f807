"""Tell which parameter each argument of a call is given for, however the call is spelled.

`torch.sum(x, 1)`, `x.sum(dim=1)` and `torch.sum(axis=1, a=x)` all bind to `{"input": x, "dim": 1}`, in that order.
"""

import inspect
import operator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from types import FunctionType
from typing import Any

import torch

from graphnet_cli.ops.names import bare_name, is_operator
from graphnet_cli.torch_private.kernels import overloads_of, schema_of

# torch's argument parser takes NumPy's names on any call (`numpy_compatibility_arg_names` in python_arg_parser.cpp).
# `self` is what the operators of `torch.ops.aten` call their input.
_OTHER_SPELLINGS = {"axis": "dim", "keepdims": "keepdim", "x2": "other"} | dict.fromkeys(
    ("x", "a", "x1", "self"), "input"
)
_OPERATOR_PARAMETERS = {
    operator.getitem: ("input", "index"),
    operator.setitem: ("input", "index", "value"),
    operator.pow: ("input", "exponent"),
    operator.ipow: ("input", "exponent"),
}
_BINDING_PARAMETERS = {
    "tensor": ("data",),
    "as_tensor": ("data", "dtype", "device"),
    "new_tensor": ("input", "data"),
    "_enter_autocast": ("device_type", "dtype", "enabled", "cache_enabled"),
    "__getitem__": _OPERATOR_PARAMETERS[operator.getitem],
    "__setitem__": _OPERATOR_PARAMETERS[operator.setitem],
}


@dataclass(frozen=True)
class Signature:
    positional: tuple[str, ...]
    keyword_only: tuple[str, ...] = ()
    defaults: tuple[tuple[str, Any], ...] = ()
    tensors: frozenset[str] = frozenset()
    numbers: frozenset[str] = frozenset()  # the kernel reads a 0-dim tensor given for these as a Python number
    gathers: bool = False  # the last parameter takes the rest, as in `view(2, 3)`
    keywords: tuple[tuple[str, str], ...] = ()  # each keyword of one call, after the parameter that it is given for

    @property
    def names(self) -> tuple[str, ...]:
        return self.positional + self.keyword_only

    @cached_property
    def default_of(self) -> dict[str, Any]:
        return dict(self.defaults)

    def parameter_for(self, keyword: str) -> str:
        """Return the parameter that a keyword stands for. A parameter's own name wins: `cdist` does have an `x1`."""
        parameter = _OTHER_SPELLINGS.get(keyword, keyword)
        return parameter if keyword not in self.names and parameter in self.names else keyword

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments of the call that `signature_for` was asked about, by parameter."""
        names, count = self.positional, len(self.positional)
        if len(args) > count and self.gathers:
            args = (*args[: count - 1], args[count - 1 :])
        elif len(args) > count:
            names += tuple(f"argument {index}" for index in range(count, len(args)))
        bound = dict(zip(names, args))  # noqa: B905 (a hot path, and the keyword is slow)
        for parameter, keyword in self.keywords:
            bound[parameter] = kwargs[keyword]
        return bound


@cache
def signature_for(target: Any, is_tensor: tuple[bool, ...], keywords: tuple[str, ...]) -> Signature:
    """Return the overload that fits a call best, given which of its positional arguments are tensors."""

    def misfit(signature: Signature) -> tuple[int, ...]:
        given, named = signature.positional[: len(is_tensor)], list(map(signature.parameter_for, keywords))
        return (
            len(is_tensor) > len(given) and not signature.gathers,
            sum(name not in signature.names or name in given for name in named),
            len(set(signature.names) - {*given, *named, *signature.default_of}),
            sum(tensor != (name in signature.tensors) for name, tensor in zip(given, is_tensor, strict=False)),
        )

    overloads = signatures_of(target)
    best = min(overloads, key=misfit)
    pairs = ((best.parameter_for(keyword), keyword) for keyword in keywords)
    in_order = sorted(pairs, key=lambda pair: (*best.names, pair[0]).index(pair[0]))
    numbers = best.numbers.difference(*(overload.tensors for overload in overloads))
    return replace(best, numbers=numbers, keywords=tuple(in_order))


@cache
def signatures_of(target: Any) -> tuple[Signature, ...]:
    name = bare_name(target)
    if is_operator(target) or target is getattr:
        return (Signature(_OPERATOR_PARAMETERS.get(target, ("input", "other"))),)
    if name in _BINDING_PARAMETERS:
        return (Signature(_BINDING_PARAMETERS[name]),)
    if isinstance(target, FunctionType) and (written := _from_python(target)):
        return (written,)
    overloads = (_from_schema(schema_of(overload), isinstance(target, str)) for overload in overloads_of(name))
    return tuple(overloads) or (Signature(("input", "other")),)


def _from_python(function: FunctionType) -> Signature | None:
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) for parameter in parameters):
        return None  # a thin wrapper: its operator says more
    return Signature(
        tuple(parameter.name for parameter in parameters if parameter.kind is not parameter.KEYWORD_ONLY),
        tuple(parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY),
        tuple(
            (parameter.name, parameter.default) for parameter in parameters if parameter.default is not parameter.empty
        ),
        numbers=frozenset(parameter.name for parameter in parameters if _takes_a_float(parameter)),
    )


def _takes_a_float(parameter: inspect.Parameter) -> bool:
    annotation = str(parameter.annotation)
    return "Tensor" not in annotation and ("float" in annotation or isinstance(parameter.default, float))


def _from_schema(schema: Any, is_method: bool) -> Signature:
    named = {"input" if argument.name == "self" else argument.name: argument for argument in schema.arguments}
    positional = [name for name, argument in named.items() if not argument.kwarg_only]
    if is_method:  # `x.where(condition, y)` is `torch.where(condition, x, y)`
        positional.sort(key=lambda name: name != "input")
    kinds = {name: str(argument.type).removeprefix("Optional[").rstrip("]") for name, argument in named.items()}
    return Signature(
        tuple(positional),
        tuple(name for name in named if name not in positional),
        tuple((name, argument.default_value) for name, argument in named.items() if argument.has_default_value()),
        tensors=frozenset(name for name, kind in kinds.items() if kind == "Tensor"),
        numbers=frozenset(name for name, kind in kinds.items() if kind in ("float", "number")),
        gathers=bool(positional) and isinstance(named[positional[-1]].type, torch.ListType),
    )
