"""Copies of a user's model. Only these are ever run, so theirs is untouched, and the one handed back is unused."""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import torch
from torch import nn

from graphnet_cli.model.half.weight import HalfWeight
from graphnet_cli.model.user_code import users_code


def copy_model(model: nn.Module, values_of: Callable[[str, torch.Tensor], torch.Tensor]) -> nn.Module:
    """Return a deep copy of a model, in which each weight is `values_of(path, tensor)`.

    `deepcopy` shares functions, so a lambda that closes over `self` would go on using the model. It is made anew.
    """
    memo, own = _detached(model), set(map(id, (*model.modules(), *model.parameters(), *model.buffers())))
    for path, weight in model.named_parameters():
        if type(weight) is nn.Parameter:  # a subclass knows best how to copy itself
            values = values_of(path, weight.detach())
            memo[id(weight)] = nn.Parameter(values, weight.requires_grad and not values.is_inference())
            vars(memo[id(weight)]).update(vars(weight))

    def leads_to_the_model(value: Any) -> bool:
        return any(id(item) in own for item in _within(value))

    functions = [item for item in _within(model) if isinstance(item, FunctionType) and leads_to_the_model(item)]
    cells = {id(cell): cell for item in functions for cell in item.__closure__ or () if leads_to_the_model(cell)}
    memo |= {key: CellType() for key in cells}
    for function in functions:
        closure = tuple(memo.get(id(cell), cell) for cell in function.__closure__ or ())
        memo[id(function)] = FunctionType(function.__code__, function.__globals__, function.__name__, None, closure)

    def copied(value: Any) -> Any:
        return copy.deepcopy(value, memo) if leads_to_the_model(value) else value

    with users_code("the model cannot be copied"):
        for key, cell in cells.items():
            memo[key].cell_contents = copy.deepcopy(cell.cell_contents, memo)
        for function in functions:
            twin = memo[id(function)]
            twin.__defaults__ = tuple(map(copied, function.__defaults__ or ()))
            twin.__kwdefaults__ = {key: copied(value) for key, value in (function.__kwdefaults__ or {}).items()}
            vars(twin).update({key: copied(value) for key, value in vars(function).items()})
        return copy.deepcopy(model, memo)


def copy_of(value: Any) -> Any:
    """Return a deep copy, in which tensors that share memory still do."""
    return copy.deepcopy(value, _detached(value))


def bytes_of(model: nn.Module) -> int:
    tensors = (x.stored if isinstance(x, HalfWeight) else x for x in (*model.parameters(), *model.buffers()))
    return sum(tensor.numel() * tensor.itemsize for tensor in tensors)


def _detached(value: Any) -> dict[int, Any]:
    """Return a memo for `deepcopy`, which refuses a tensor that has a gradient function."""
    return {id(x): x.detach().clone() for x in _within(value) if isinstance(x, torch.Tensor) and not x.is_leaf}


def _within(value: Any) -> Iterator[Any]:
    """Yield the value and each object that it holds, through attributes, containers and closures."""
    seen, pending = {}, [value]
    while pending:
        if id(item := pending.pop()) in seen or isinstance(item, type | ModuleType | str | int | float):
            continue
        seen[id(item)] = item
        yield item
        if isinstance(item, dict | list | tuple | set):
            pending += item.values() if isinstance(item, dict) else item
        elif isinstance(item, FunctionType):
            pending += (item.__closure__, item.__defaults__, item.__kwdefaults__)
        elif isinstance(item, partial):
            pending += (item.func, item.args, item.keywords)
        elif isinstance(item, CellType | MethodType):
            with suppress(ValueError):  # an empty cell
                pending.append(item.cell_contents if isinstance(item, CellType) else item.__self__)
        with suppress(TypeError):  # it has no attributes of its own
            pending += vars(item).values()
