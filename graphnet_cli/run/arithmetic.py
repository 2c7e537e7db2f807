"""Make a CPU's kernels compute as a GPU's would."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from graphnet_cli.ops import families
from graphnet_cli.ops.calls import HALF_DTYPES, Call, map_leaves
from graphnet_cli.torch_private.kernels import HigherOrderOperator, OpOverload
from graphnet_cli.torch_private.switches import cpu_multiplies_bfloat16

_FLASH_ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"
_ACCUMULATING = families.names(
    "convolution _convolution convolution_backward mm addmm _addmm_activation bmm baddbmm addbmm mv addmv dot "
    f"_grouped_mm _native_multi_head_attention {_FLASH_ATTENTION}"
)
_ON_ONEDNN = families.names("linear mm addmm bmm conv1d conv2d conv3d")
_LEAST_NATIVE_FLOPS = 2**24  # torch gives small ones to kernels of its own


@dataclass(frozen=True)
class Arithmetic:
    """The two ways in which CUDA's float32 kernels differ from a CPU's. A CPU emulates those that are set."""

    uses_tf32: bool = False  # in a conversion; the reference never does
    empties_masked_rows: bool = False


def is_faster_natively(call: Call) -> bool:
    """True for a large bfloat16 matmul on a CPU that has such arithmetic. oneDNN takes it, and adds in float32."""
    is_onednns = call.name in _ON_ONEDNN and call.dtype == torch.bfloat16 and call.flops >= _LEAST_NATIVE_FLOPS
    return is_onednns and cpu_multiplies_bfloat16() and bool(torch.backends.mkldnn.enabled)


class KernelMode(TorchDispatchMode):
    """A mode whose `run` is given each ATen kernel that a call runs."""

    supports_higher_order_operators = True  # a user's model may call `torch.cond` and its kin

    def __torch_dispatch__(self, kernel: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(kernel, HigherOrderOperator):
            return kernel(*args, **kwargs or {})
        return self.run(kernel, args, kwargs or {})

    def run(self, kernel: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


class WideAccumulation(KernelMode):
    """Run half matmuls and convolutions on a CPU as a GPU does: accumulate in float32, round once.

    On a processor with no half arithmetic, its own half kernels can be a hundred times slower.
    """

    def run(self, kernel: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        dtypes = {value.dtype for value in (*args, *kwargs.values()) if _is_float(value)}
        if kernel.overloadpacket.__name__ not in _ACCUMULATING or len(dtypes) != 1 or "out" in kwargs:
            return kernel(*args, **kwargs)  # a mix is the kernel's to refuse
        (dtype,) = dtypes
        if dtype not in HALF_DTYPES:
            return kernel(*args, **kwargs)
        wide = {name: _converted(value, torch.float32) for name, value in kwargs.items()}
        result = kernel(*(_converted(value, torch.float32) for value in args), **wide)
        if kernel.overloadpacket.__name__ == _FLASH_ATTENTION:
            return result[0].to(dtype), result[1]  # its logsumexp is float32 in any case
        return map_leaves(result, lambda value: _converted(value, dtype))


def _is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _converted(value: Any, dtype: torch.dtype) -> Any:
    return value.to(dtype) if _is_float(value) else value
