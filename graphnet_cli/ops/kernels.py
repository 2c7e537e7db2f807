"""Ask torch about its ATen operators, here called kernels.

However a call is spelled, it reaches the dispatcher as a few kernels: `torch.norm(x)` as `linalg_vector_norm`, and
`torch.norm(x, "nuc")` as `_linalg_svd` and `sum`. So what is known of kernels holds for every function built on them.
"""

import math
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tag, Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from graphnet_cli.ops.names import bare_name, function_name
from graphnet_cli.torch_private.kernels import OpOverload, aten_names, has_python_rule, overloads_of

_ATEN = aten_names()
_DESCRIBING_TAGS = {Tag.core, Tag.pointwise, Tag.view_copy, Tag.dynamic_output_shape, Tag.data_dependent_output}
_OF_ONE_VENDOR = re.compile("mkldnn|cudnn|miopen|fbgemm|nnpack|mps")


def operators_like(pattern: str) -> frozenset[str]:
    """Return the names of torch's operators that match a regular expression, ignoring underscores at either end."""
    matches = re.compile(pattern).fullmatch
    return frozenset(function_name(name) for name in _ATEN if matches(name.strip("_")))


@cache
def is_described(kernel: OpOverload) -> bool:
    """Return True if torch's compiler knows the kernel: by a tag, a decomposition or a rule for its result's type.

    PyTorch tests those on every device and dtype, so we know which lack a half version: `contracts` lists them.
    A backward or in-place kernel is tested with its plain one.
    """
    if kernel.namespace != "aten" or _OF_ONE_VENDOR.search(kernel.name()):
        return False
    is_tagged = kernel.is_view or Tag.inplace_view in kernel.tags or not _DESCRIBING_TAGS.isdisjoint(kernel.tags)
    if is_tagged or has_python_rule(kernel):
        return True
    plain = bare_name(kernel).removesuffix("_").removesuffix("_backward")
    return plain != bare_name(kernel) and any(map(is_described, overloads_of(plain)))


@cache
def has_tag(name: str, tag: Tag) -> bool:
    return any(tag in overload.tags for overload in overloads_of(name))


class KernelTrace(TorchDispatchMode):
    """Records the kernels that run under it, and the FLOPs of the matmuls, convolutions and attention among them."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self.kernels: set[OpOverload] = set()
        self.flops = 0

    def __torch_dispatch__(self, kernel: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = kernel(*args, **(kwargs or {}))
        self.kernels.add(kernel)
        if formula := _flop_formula(kernel):
            self.flops += formula(*args, **(kwargs or {}), out_val=result)
        return result


@cache
def _flop_formula(kernel: OpOverload) -> Callable[..., int] | None:
    name = function_name(kernel)
    namesake = getattr(torch.ops.aten, name, None)  # `addmm_` counts as `addmm`
    return flop_registry.get(kernel.overloadpacket) or flop_registry.get(namesake) or _MISSING_FORMULAS.get(name)


def _attention_flops(query: Tensor, key: Tensor, value: Tensor, *_: Any, **__: Any) -> int:
    return 2 * math.prod(query.shape[:-1]) * key.shape[-2] * (query.shape[-1] + value.shape[-1])


# What torch's FLOP counter leaves out.
_MISSING_FORMULAS: dict[str, Callable[..., int]] = {
    **dict.fromkeys(("mv", "dot", "vdot"), lambda first, *_, **__: 2 * first.numel()),
    "addmv": lambda bias, matrix, *_, **__: 2 * matrix.numel(),
    "addbmm": lambda bias, left, right, **_: 2 * left.numel() * right.shape[-1],
    "grouped_mm": lambda left, right, *_, **__: 2 * left.numel() * right.shape[-1],
    "scaled_dot_product_flash_attention_for_cpu": _attention_flops,
    # Five matmuls, where the forward pass has two.
    "scaled_dot_product_flash_attention_for_cpu_backward": lambda _, *rest, **__: _attention_flops(*rest) * 5 // 2,
}
