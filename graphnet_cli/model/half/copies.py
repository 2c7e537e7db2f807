"""Copies of a user's model. Only these are ever run, so theirs is untouched, and the one handed back is unused."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from graphnet_cli.model.half.examples import detached
from graphnet_cli.model.user_code import users_code
from graphnet_cli.ops.calls import leaves

Values = Callable[[str, torch.Tensor], torch.Tensor]  # a weight's path and its tensor, to the copy's tensor


def copy_model(model: torch.nn.Module, values_of: Values) -> torch.nn.Module:
    memo = detached([vars(module) for module in model.modules()])
    for path, weight in model.named_parameters():
        if type(weight) is torch.nn.Parameter:  # a subclass knows best how to copy itself
            values = values_of(path, weight.detach())
            memo[id(weight)] = torch.nn.Parameter(values, weight.requires_grad and not values.is_inference())
            vars(memo[id(weight)]).update(vars(weight))
    with users_code("the model cannot be copied"):
        return copy.deepcopy(model, memo)


def bytes_of(model: torch.nn.Module) -> int:
    return sum(tensor.numel() * tensor.itemsize for tensor in (*model.parameters(), *model.buffers()))


class WritesToWeights(BaseException):
    """No `Exception`, so that the model's own code lets it pass."""


class ReadOnlyWeights(TorchDispatchMode):
    """A copy that shares the model's weights takes no memory. This stops it before it writes to one."""

    supports_higher_order_operators = True

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self.memory = set(map(_memory_of, model.parameters())) - {None}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, schema = kwargs or {}, getattr(func, "_schema", None)
        for at, parameter in enumerate(schema.arguments) if schema and schema.is_mutable else ():
            given = args[at] if at < len(args) else kwargs.get(parameter.name)
            if parameter.is_write and not self.memory.isdisjoint(map(_memory_of, leaves(given))):
                raise WritesToWeights
        return func(*args, **kwargs)


def _memory_of(value: Any) -> int | None:
    return value.untyped_storage()._cdata if torch.is_tensor(value) and value.layout is torch.strided else None
