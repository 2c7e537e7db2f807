"""Call a node's function on actual arguments, on a device of our choosing."""

import operator
import re
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Code, sample_error
from graphnet_cli.ops.names import function_name, is_operator

_DEVICE_NAME = re.compile(r"(cpu|cuda)(:\d+)?")
_LARGEST_INTEGER = 2**127
_LONGEST_SEQUENCE = 2**16


def invoke(node: Node, args: tuple[Any, ...], kwargs: dict[str, Any], device: torch.device) -> Any:
    target: Any = node.target
    if kwargs.get("device") is not None:
        kwargs = {**kwargs, "device": device}
    if isinstance(target, str):
        if not isinstance(args[0], torch.Tensor | torch.Size):
            raise TypeError(f"{target}() needs a tensor, not {type(args[0]).__name__}")
        if target in ("cpu", "cuda"):
            target, args, kwargs = "to", (args[0], device), {}
        if target == "to":
            args = tuple(device if is_device(argument) else argument for argument in args)
        return getattr(args[0], target)(*args[1:], **kwargs)
    if torch.device in map(type, args):  # as in `aten.to.device`
        args = tuple(device if isinstance(argument, torch.device) else argument for argument in args)
    if is_operator(target) and target is not operator.getitem and not any(map(torch.is_tensor, args)):
        _check_plain_arithmetic(node, args)
    return target(*args, **kwargs)


def is_device(value: Any) -> bool:
    return isinstance(value, torch.device) or (isinstance(value, str) and bool(_DEVICE_NAME.fullmatch(value)))


def _check_plain_arithmetic(node: Node, args: tuple[Any, ...]) -> None:
    """Refuse arithmetic on huge integers or sequences. Python sets no bound, so `9 ** 9 ** 9` would never return."""
    name = function_name(node.target)
    integers = [abs(argument) for argument in args if isinstance(argument, int)]
    lengths = [len(argument) for argument in args if isinstance(argument, list | tuple | str | bytes)]
    if (
        max(integers, default=0) > _LARGEST_INTEGER
        or (name in ("pow", "lshift") and len(integers) == 2 and integers[1] > 128)
        or (name in ("add", "mul") and sum(lengths) * max(integers, default=1) > _LONGEST_SEQUENCE)
        or (name == "remainder" and lengths)  # string formatting
    ):
        location = node.meta.get("location", ("<graph>", None))
        raise sample_error(Code.LIMIT_EXCEEDED, "this arithmetic goes beyond any size of a tensor", *location)
