"""The one walker of whatever a call returns or is given: it names every tensor, number and text inside."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy
import torch
from torch.utils import _pytree as pytree

# Values that `==` compares. torch's sizes are tuples, and are walked as such.
_PLAIN = (int, float, complex, str, bytes, range, slice, Enum, torch.dtype, torch.device, torch.layout, type(None))
# Code, which is no part of a result. A module's weights and buffers are its owner's to compare.
_CODE = (torch.nn.Module, type, ModuleType, FunctionType, BuiltinFunctionType, MethodType)


@dataclass(frozen=True)
class Unreadable:
    """Stands for an object that shows no contents, such as a generator. It may hide a wrong value."""

    kind: str


def named_values(value: Any, name: str, within: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yield each leaf with its path, such as `result.cache.keys[0]`. NumPy's arrays come as tensors.

    This reads what pytree knows, dataclasses, and any object with a `__dict__` or slots.
    """
    if isinstance(value, numpy.ndarray | numpy.generic):
        value = torch.tensor(numpy.array(value)) if value.dtype.kind in "biufc" else value.tolist()
    if isinstance(value, torch.Tensor) and value.is_nested:
        value = value.unbind()
    if isinstance(value, torch.Tensor) and value.layout is not torch.strided:  # made dense, it might not fit
        sparse = value.to_sparse_coo().coalesce()
        value = SimpleNamespace(indices=sparse.indices(), values=sparse.values())
    if isinstance(value, (torch.Tensor, *_PLAIN)):
        yield name, value
    elif id(value) in within or isinstance(value, _CODE):
        return
    elif (parts := _parts_of(value)) is not None:
        for step, part in parts.items():
            yield from named_values(part, name + step, (*within, id(value)))
    else:  # a date has no parts, but an equality of its own
        has_equality = any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1])
        yield name, value if has_equality else Unreadable(type(value).__name__)


def _parts_of(value: Any) -> dict[str, Any] | None:
    """Return the object's children by the step that leads to each, or None if it shows none."""
    if isinstance(value, Mapping):
        return {f"[{key!r}]": item for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = list(value)
    elif not pytree.tree_is_leaf(value):
        items = pytree.tree_leaves(value, is_leaf=lambda item: item is not value)
    elif hasattr(value, "__dict__") or hasattr(value, "__slots__"):
        items = []
    else:
        return None
    members = (member for kind in type(value).__mro__ if "__slots__" in vars(kind) for member in vars(kind).values())
    slots = [member.__name__ for member in members if isinstance(member, MemberDescriptorType)]
    attributes = {key: getattr(value, key) for key in (*getattr(value, "__dict__", ()), *slots) if hasattr(value, key)}
    listed = {f"[{at}]": item for at, item in enumerate(items) if not any(item is x for x in attributes.values())}
    return listed | {f".{key}": item for key, item in attributes.items()}
