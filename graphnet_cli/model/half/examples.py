"""The calls that a model is checked on, and all that a caller can see of each."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy
import torch

from graphnet_cli.diagnostics import UsageError


class Example(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Observation(NamedTuple):
    """A copy, since the next call may go on to write to a cache."""

    result: Any
    written: dict[str, torch.Tensor]  # the arguments and buffers that the call has changed

    @property
    def values(self) -> dict[str, Any]:
        return dict(named_values(self.result, "result")) | self.written


def read_examples(examples: Any) -> list[Example]:
    if not isinstance(examples, list):
        raise UsageError(f"examples is a {type(examples).__name__}, not a list of calls; for one call, write [call]")
    for at, call in enumerate(examples):
        if not isinstance(call, torch.Tensor | tuple | Mapping):
            raise UsageError(f"example {at} is a {type(call).__name__}, not a tensor, a tuple or a dict of keywords")
    return [
        Example((), dict(call))
        if isinstance(call, Mapping)
        else Example(call if isinstance(call, tuple) else (call,), {})
        for call in examples
    ]


def observe(module: torch.nn.Module, example: Example, run: Callable[[], Any]) -> Observation:
    """`run` makes the call."""
    before = {name: (tensor, version_of(tensor)) for name, tensor in _state(module, example)}
    result = run()
    written = {
        name: tensor.detach().clone()
        for name, tensor in _state(module, example)
        if name not in before or before[name][0] is not tensor or before[name][1] != version_of(tensor)
    }
    return Observation(copy_of(result), written)


def _state(module: torch.nn.Module, example: Example) -> Iterator[tuple[str, torch.Tensor]]:
    given = (*named_values(example.args, "args"), *named_values(example.kwargs, "kwargs"))
    yield from ((name, value) for name, value in given if isinstance(value, torch.Tensor))
    yield from ((f"the buffer {name}", buffer) for name, buffer in module.named_buffers())


def version_of(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def named_values(value: Any, name: str, within: Sequence[int] = ()) -> Iterator[tuple[str, Any]]:
    """The tensors, numbers and texts in a value. Unlike a pytree this looks into any object, such as a cache."""
    if isinstance(value, torch.Tensor | int | float | str):
        yield name, value
    elif isinstance(value, numpy.ndarray | numpy.number) and value.dtype.kind in "biufc":
        yield name, torch.tensor(numpy.array(value))
    elif id(value) not in within and not isinstance(
        value, torch.nn.Module | type | ModuleType | FunctionType | MethodType
    ):
        if isinstance(value, Mapping):
            parts = {f"[{key!r}]": item for key, item in value.items()}
        elif isinstance(value, list | tuple):
            parts = {f"[{at}]": item for at, item in enumerate(value)}
        else:
            parts = {f".{key}": item for key, item in getattr(value, "__dict__", {}).items()}
        for step, item in parts.items():
            yield from named_values(item, name + step, (*within, id(value)))


def copy_of(value: Any) -> Any:
    """Tensors that share memory still do. `deepcopy` alone refuses one that has a gradient function."""
    return copy.deepcopy(value, detached(value))


def detached(value: Any) -> dict[int, Any]:
    """A memo for `deepcopy`."""
    tensors = (item for _, item in named_values(value, "") if isinstance(item, torch.Tensor))
    return {id(tensor): tensor.detach().clone() for tensor in tensors if not tensor.is_leaf}
