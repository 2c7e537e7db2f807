"""The calls that a model is checked on, and all that a caller can see of each."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch

from graphnet_cli.diagnostics import UsageError
from graphnet_cli.run.results import named_values
from graphnet_cli.torch_private.kernels import version_of


class Example(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def call(self, module: torch.nn.Module) -> Any:
        return module(*self.args, **self.kwargs)


def read_examples(examples: Any) -> list[Example]:
    if not isinstance(examples, list):
        raise UsageError(f"examples is a {type(examples).__name__}, not a list of calls; for one call, write [call]")
    return [_example_of(call, at) for at, call in enumerate(examples)]


def _example_of(call: Any, at: int) -> Example:
    if isinstance(call, Mapping):
        return Example((), dict(call))
    if not isinstance(call, torch.Tensor | tuple):
        raise UsageError(f"example {at} is a {type(call).__name__}, not a tensor, a tuple or a dict of keywords")
    return Example(call if isinstance(call, tuple) else (call,), {})


def observe(module: torch.nn.Module, example: Example, at: int) -> dict[str, Any]:
    """Make the call, and return by name all that it has returned, and each argument and buffer that it has changed."""
    before = {name: (tensor, version_of(tensor)) for name, tensor in _state(module, example)}
    found = dict(named_values(example.call(module), "result"))
    for name, tensor in _state(module, example):
        if name not in before or before[name][0] is not tensor or before[name][1] != version_of(tensor):
            found[name] = tensor
    return {f"{name} of example {at}": value for name, value in found.items()}


def _state(module: torch.nn.Module, example: Example) -> Iterator[tuple[str, torch.Tensor]]:
    given = (*named_values(example.args, "args"), *named_values(example.kwargs, "kwargs"))
    yield from ((name, value) for name, value in given if isinstance(value, torch.Tensor))
    yield from ((f"the buffer {name}", buffer) for name, buffer in module.named_buffers())
