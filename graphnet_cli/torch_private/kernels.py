"""Reach the types of torch's ATen operators, here called kernels, and what torch records of kernels and tensors."""

from typing import Any

import torch
from torch._decomp import decomposition_table, meta_table
from torch._ops import HigherOrderOperator as HigherOrderOperator
from torch._ops import OpOverload as OpOverload
from torch._ops import OpOverloadPacket as OpOverloadPacket

fused_attention = torch.ops.aten._native_multi_head_attention


def aten_names() -> set[str]:
    """Return the name of every ATen operator that the dispatcher has, such as `add` or `_softmax`."""
    names = torch._C._dispatch_get_all_op_names()
    return {name.removeprefix("aten::").partition(".")[0] for name in names if name.startswith("aten::")}


def overloads_of(name: str) -> list[OpOverload]:
    """Return the overloads of `torch.ops.aten.<name>`, or [] if there is no such operator."""
    packet = getattr(torch.ops.aten, name, None)
    return [getattr(packet, overload) for overload in packet.overloads()] if type(packet) is OpOverloadPacket else []


def schema_of(kernel: OpOverload) -> Any:
    """Return the kernel's `FunctionSchema`, which lists its `arguments` and `returns`."""
    return kernel._schema


def is_dispatched(kernel: OpOverload) -> bool:
    """Return False for TorchScript's builtins, such as `aten.add.int`, which share the namespace of real kernels."""
    return bool(torch._C._dispatch_has_kernel(kernel.name()))


def has_python_rule(kernel: OpOverload) -> bool:
    """Return True if torch's compiler can decompose the kernel, or has a rule for the type of its result."""
    return kernel in decomposition_table or kernel in meta_table


def version_of(tensor: torch.Tensor) -> int:
    """Return how often the tensor's memory was written in place. Inference tensors keep no count, and give 0."""
    return 0 if tensor.is_inference() else tensor._version


def memory_id(tensor: torch.Tensor) -> int:
    """Return a number that a tensor shares with its views alone. Unlike `data_ptr`, it also works on meta tensors."""
    return int(tensor.untyped_storage()._cdata)
