"""Which parameter each argument of a call is, whether it came by position or by keyword."""

import inspect
import operator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from types import FunctionType
from typing import Any

import torch

from graphnet_cli.ops.names import bare_name, is_operator, overloads_of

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

    @property
    def names(self) -> tuple[str, ...]:
        return self.positional + self.keyword_only

    @cached_property
    def default_of(self) -> dict[str, Any]:
        return dict(self.defaults)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        count = len(self.positional)
        if len(args) <= count:
            bound = dict(zip(self.positional, args))  # noqa: B905 (a hot path, and the keyword is slow)
            return bound | kwargs if kwargs else bound
        if self.gathers:
            args = (*args[: count - 1], args[count - 1 :])
        extra = (f"argument {index}" for index in range(count, len(args)))
        return dict(zip((*self.positional, *extra), args, strict=False)) | kwargs


@cache
def signature_for(target: Any, is_tensor: tuple[bool, ...], keywords: tuple[str, ...]) -> Signature:
    """The overload that fits a call best, given which of its positional arguments are tensors."""

    def misfit(signature: Signature) -> tuple[int, ...]:
        given = signature.positional[: len(is_tensor)]
        return (
            len(is_tensor) > len(given) and not signature.gathers,
            sum(keyword not in signature.names or keyword in given for keyword in keywords),
            len(set(signature.names) - {*given, *keywords, *signature.default_of}),
            sum(tensor != (name in signature.tensors) for name, tensor in zip(given, is_tensor, strict=False)),
        )

    overloads = signatures_of(target)
    best = min(overloads, key=misfit)
    return replace(best, numbers=best.numbers.difference(*(overload.tensors for overload in overloads)))


@cache
def signatures_of(target: Any) -> tuple[Signature, ...]:
    name = bare_name(target)
    if is_operator(target) or target is getattr:
        return (Signature(_OPERATOR_PARAMETERS.get(target, ("input", "other"))),)
    if name in _BINDING_PARAMETERS:
        return (Signature(_BINDING_PARAMETERS[name]),)
    if isinstance(target, FunctionType) and (written := _from_python(target)):
        return (written,)
    return tuple(_from_schema(overload._schema) for overload in overloads_of(name)) or (Signature(("input", "other")),)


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


def _from_schema(schema: Any) -> Signature:
    named = {"input" if argument.name == "self" else argument.name: argument for argument in schema.arguments}
    positional = [name for name, argument in named.items() if not argument.kwarg_only]
    kinds = {name: str(argument.type).removeprefix("Optional[").rstrip("]") for name, argument in named.items()}
    return Signature(
        tuple(positional),
        tuple(name for name in named if name not in positional),
        tuple((name, argument.default_value) for name, argument in named.items() if argument.has_default_value()),
        tensors=frozenset(name for name, kind in kinds.items() if kind == "Tensor"),
        numbers=frozenset(name for name, kind in kinds.items() if kind in ("float", "number")),
        gathers=bool(positional) and isinstance(named[positional[-1]].type, torch.ListType),
    )
