"""Decide what a sample may call. A function is admitted for what it is, so no list of bad names has to be kept."""

import math
from functools import cache
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import torch
import torch._functorch.predispatch
import torch._functorch.vmap
from torch._ops import OpOverload, OpOverloadPacket

_BINDINGS = (
    torch._C._VariableFunctions,
    *(getattr(torch._C, name) for name in ("_nn", "_fft", "_linalg", "_special")),
)
_FUNCTIONAL_MODULES = ("torch.nn.functional", "torch.functional")
_VMAP_CALLS = ("_vmap_increment_nesting", "_vmap_decrement_nesting", "_add_batch_dim", "_remove_batch_dim")

# What Dynamo prints beside tensor operators: constructors, arithmetic and checks on sizes, and scopes.
_GRAPH_SUPPORT = (
    *("torch.tensor", "torch.as_tensor", "torch.asarray", "torch.numel", "torch.is_tensor"),
    *(f"torch.{kind}Tensor" for kind in ("", "Float", "Double", "Long", "Int", "Bool", "Byte")),
    *(f"torch.sym_{name}" for name in ("sum", "int", "float", "max", "min", "not", "ite", "sqrt")),
    *(f"math.{name}" for name in ("floor", "ceil", "trunc", "sqrt")),
    *("torch._sym_sqrt", "torch._check", "torch._check_is_size", "torch._assert"),
    *("torch._C._set_grad_enabled", "torch._C._log_api_usage_once", "torch.autograd.function.FunctionCtx"),
    *("torch.amp.autocast_mode._enter_autocast", "torch.amp.autocast_mode._exit_autocast"),
    *(f"torch._C._functorch.{name}" for name in _VMAP_CALLS),
    *(f"torch._functorch.predispatch.{name}" for name in (*_VMAP_CALLS, "lazy_load_decompositions")),
    "torch._functorch.vmap.lazy_load_decompositions",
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
# The last three are fields of what `max`, `topk` and their kin return.
ATTRIBUTES = {"T", "mT", "H", "mH", "real", "imag", "data", "shape", "ndim", "device", "dtype", "values", "indices"}


def look_up(path: str) -> Any:
    """Return the object at a dotted path below `torch` or `math`, or None. Nothing is imported or run on the way."""
    root, *parts = path.split(".")
    if parts[:2] == ["ops", "aten"] and root == "torch" and len(parts) in (3, 4):
        packet = _operator(parts[2])
        if packet is None or len(parts) == 3:
            return packet
        return getattr(packet, parts[3]) if parts[3] in packet.overloads() else None
    found: Any = {"torch": torch, "math": math}.get(root)
    for part in parts:
        if part.startswith("__"):
            return None
        if found is torch._VF or found is torch._C._VariableFunctions:
            found = getattr(torch._C._VariableFunctions, part, None)
        else:
            found = vars(found).get(part) if isinstance(found, ModuleType) else None
    return found


def is_absent(path: str) -> bool:
    """Return True if a module of tensor functions has no such name, as when the sample needs another torch."""
    home, _, name = path.rpartition(".")
    homes = ("torch", "torch.ops.aten", "torch.fft", "torch.linalg", "torch.special", *_FUNCTIONAL_MODULES)
    return (home in homes or look_up(home) in _BINDINGS) and not name.startswith("__") and look_up(path) is None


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
        admitted = any(getattr(home, name, None) is function for home in _BINDINGS) and _is_tensor_operator(name)
    else:
        admitted = _is_functional(function, path.rpartition(".")[2])
    return function if admitted else None


@cache
def is_tensor_method(name: str) -> bool:
    return callable(getattr(torch.Tensor, name, None)) and (name in _BINDING_METHODS or _is_tensor_operator(name))


def _is_functional(function: Any, name: str) -> bool:
    """Return True for a public function of `torch.nn.functional`. `name` is how the sample spells it."""
    return isinstance(function, FunctionType) and function.__module__ in _FUNCTIONAL_MODULES and name[0] != "_"


def _operator(name: str) -> Any:
    found = getattr(torch.ops.aten, name, None)
    return found if isinstance(found, OpOverloadPacket) else None


def _is_tensor_operator(name: str) -> bool:
    """Return True for an ATen operator that computes on tensors, and cannot name a file or anything else outside."""
    packet = _operator(name)
    overloads = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
    schemas = [overload._schema for overload in overloads if torch._C._dispatch_has_kernel(overload.name())]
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
