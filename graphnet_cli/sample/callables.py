"""Decide what a sample may call. A function is admitted for what it is, so no list of bad names has to be kept."""

import math
from functools import cache
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import torch

from graphnet_cli.torch_private.bindings import BINDINGS, OPERATORS, OPERATORS_MODULE, PRINTED_BY_DYNAMO
from graphnet_cli.torch_private.kernels import OpOverload, OpOverloadPacket, is_dispatched, overloads_of, schema_of

_FUNCTIONAL_MODULES = ("torch.nn.functional", "torch.functional")

# What Dynamo prints beside tensor operators: constructors, arithmetic and checks on sizes, and scopes.
_GRAPH_SUPPORT = (
    *("torch.tensor", "torch.as_tensor", "torch.asarray", "torch.numel", "torch.is_tensor"),
    *(f"torch.{kind}Tensor" for kind in ("", "Float", "Double", "Long", "Int", "Bool", "Byte")),
    *(f"torch.sym_{name}" for name in ("sum", "int", "float", "max", "min", "not", "ite", "sqrt")),
    *(f"math.{name}" for name in ("floor", "ceil", "trunc", "sqrt")),
    *("torch.autograd.function.FunctionCtx", *PRINTED_BY_DYNAMO),
)
# They return nothing, and can do no more than raise.
_ASSERTIONS = {
    *("_assert_scalar", "_assert_async", "_assert_tensor_metadata", "_linalg_check_errors"),
    *("sym_constrain_range", "sym_constrain_range_for_size"),
}

# Methods that exist only in Python's bindings, and so have no operator to be judged by.
_BINDING_METHODS = {
    *("float", "double", "half", "bfloat16", "long", "int", "short", "char", "byte", "bool", "type", "cpu", "cuda"),
    *("tolist", "dim", "ndimension", "numel", "nelement", "is_contiguous", "element_size"),
    *("new", "new_tensor", "unique", "cfloat", "cdouble"),
    *(f"__{side}{name}__" for side in ("", "r", "i") for name in ("add", "sub", "mul", "truediv", "floordiv", "mod")),
    *(f"__{side}{name}__" for side in ("", "r", "i") for name in ("pow", "matmul", "and", "or", "xor")),
    *(f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", "invert", "getitem", "setitem")),
}
# The last two are fields of what `max`, `topk` and their kin return.
ATTRIBUTES = {"T", "mT", "H", "mH", "real", "imag", "data", "shape", "ndim", "device", "dtype", "values", "indices"}


def look_up(path: str) -> Any:
    """Return the object at a dotted path below `torch` or `math`, or None. Nothing is imported or run on the way."""
    root, *parts = path.split(".")
    if parts[:2] == ["ops", "aten"] and root == "torch" and len(parts) in (3, 4):
        packet: Any = getattr(torch.ops.aten, parts[2]) if overloads_of(parts[2]) else None
        if packet is None or len(parts) == 3:
            return packet
        return getattr(packet, parts[3]) if parts[3] in packet.overloads() else None
    found: Any = {"torch": torch, "math": math}.get(root)
    for part in parts:
        if part.startswith("__"):
            return None
        if found is OPERATORS_MODULE or found is OPERATORS:
            found = getattr(OPERATORS, part, None)
        else:
            found = vars(found).get(part) if isinstance(found, ModuleType) else None
    return found


def is_absent(path: str) -> bool:
    """Return True if a module of tensor functions has no such name, as when the sample needs another torch."""
    home, _, name = path.rpartition(".")
    homes = ("torch", "torch.ops.aten", "torch.fft", "torch.linalg", "torch.special", *_FUNCTIONAL_MODULES)
    return (home in homes or look_up(home) in BINDINGS) and not name.startswith("__") and look_up(path) is None


@cache
def tensor_function(path: str) -> Any:
    """Return the function at `path` if a sample may call it, and else None."""
    function = look_up(path)
    if path in _GRAPH_SUPPORT:
        return function
    if isinstance(function, OpOverload | OpOverloadPacket):
        admitted = _is_tensor_operator(function.__name__.partition(".")[0])
    elif isinstance(function, BuiltinFunctionType):
        name = function.__name__
        admitted = any(getattr(home, name, None) is function for home in BINDINGS) and _is_tensor_operator(name)
    else:
        admitted = _is_functional(function, path.rpartition(".")[2])
    return function if admitted else None


@cache
def is_tensor_method(name: str) -> bool:
    return callable(getattr(torch.Tensor, name, None)) and (name in _BINDING_METHODS or _is_tensor_operator(name))


def _is_functional(function: Any, name: str) -> bool:
    """Return True for a public function of `torch.nn.functional`. `name` is how the sample spells it."""
    return isinstance(function, FunctionType) and function.__module__ in _FUNCTIONAL_MODULES and name[0] != "_"


def _is_tensor_operator(name: str) -> bool:
    """Return True for an ATen operator that computes on tensors, and cannot name a file or anything else outside."""
    schemas = [schema_of(overload) for overload in overloads_of(name) if is_dispatched(overload)]
    return name in _ASSERTIONS or (bool(schemas) and all(map(_computes_on_tensors, schemas)))


def _computes_on_tensors(schema: Any) -> bool:
    inputs = [str(argument.type) for argument in schema.arguments if not argument.is_out]
    if any("Storage" in kind for kind in inputs):
        return False
    if any("Tensor" in kind for kind in inputs):
        return bool(schema.returns) or schema.is_mutable
    # A factory. A string would name something outside the graph, as in `from_file`; a list of them names dimensions.
    takes_text = any(kind in ("str", "Optional[str]") for kind in inputs)
    return any("Tensor" in str(result.type) for result in schema.returns) and not takes_text
