"""Describe a node as a call: the one name of its function, its arguments by parameter, and its types."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.ops import families
from graphnet_cli.ops.signatures import Signature
from graphnet_cli.torch_private.kernels import OpOverload

HALF_DTYPES = (torch.float16, torch.bfloat16)
SEQUENCES = (list, tuple)  # for `isinstance`, where `list | tuple` would build a union at every call


@dataclass(frozen=True, slots=True)
class TensorType:
    shape: tuple[int, ...]
    dtype: torch.dtype

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.numel * self.dtype.itemsize


UNKNOWN: Any = object()  # the type of a value that could not be inferred


@dataclass(slots=True)
class Call:
    node: Node
    name: str
    signature: Signature
    arguments: dict[str, Any]  # as written, with nodes
    types: dict[str, Any]  # the same, with a TensorType or a Python value for each node
    floats: dict[Node, torch.dtype]  # the float operands whose values are read, but for those read as numbers
    result: Any = UNKNOWN
    dtype: torch.dtype | None = None  # of the float result, if there is one
    is_cast: bool = False  # it names its result's dtype, which `x.to(device)` does not
    picks_a_result: bool = False  # `pair[0]`, where an earlier call gave several results
    view_of: Node | None = None  # the operand whose memory the result may share
    writes: Node | None = None  # the operand that it works on in place
    written: tuple[Node, ...] = ()  # that one, and those updated on the side, as a norm's running statistics are
    flops: int = 0
    kernels: frozenset[OpOverload] = frozenset()  # the ATen operators that it runs
    is_random: bool = False

    def value(self, parameter: str) -> Any:
        """Return the type or the Python value that was given for `parameter`, or else the parameter's default."""
        if parameter in self.types:
            return self.types[parameter]
        return self.signature.default_of.get(parameter)

    def numbers(self) -> list[float]:
        return [] if self.picks_a_result else numbers_in(self.types)

    @property
    def is_view(self) -> bool:
        return self.view_of is not None and self.writes is None and not self.is_cast

    @property
    def names_a_dtype(self) -> bool:
        return torch.dtype in map(type, leaves(tuple(self.types.values())))


def leaves(value: Any) -> list[Any]:
    """Flatten lists, tuples and slices. torch's pytree skips a slice's bounds, and slows a static check by 6%."""
    if isinstance(value, SEQUENCES):
        return [leaf for item in value for leaf in leaves(item)]
    return leaves((value.start, value.stop, value.step)) if type(value) is slice else [value]


def numbers_in(arguments: dict[str, Any]) -> list[float]:
    """Return the Python numbers that a call computes with, such as a fill value. Sizes and axes are left out."""
    found: list[float] = []
    for parameter, value in arguments.items():
        if parameter in families.VALUE_PARAMETERS and type(value) not in (TensorType, Node):
            found += [leaf for leaf in leaves(value) if type(leaf) in (int, float)]
    return found


def map_leaves(value: Any, function: Callable[[Any], Any]) -> Any:
    """Apply `function` to each item of nested lists and tuples. fx's `map_aggregate` would change their types."""
    if isinstance(value, list):
        return [map_leaves(item, function) for item in value]
    if isinstance(value, tuple):
        return type(value)([map_leaves(item, function) for item in value])
    return function(value)


def float_dtype(inferred: Any) -> torch.dtype | None:
    """Return the dtype of the first float tensor in an inferred type, which may be a tuple of results."""
    if isinstance(inferred, TensorType):
        return inferred.dtype if inferred.dtype.is_floating_point else None
    if isinstance(inferred, SEQUENCES):
        return next(filter(None, map(float_dtype, inferred)), None)
    return None
