"""How a device's kernels are made to compute: exactly for the reference, and on a CPU as a GPU would."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch._ops import HigherOrderOperator, OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from graphnet_cli.ops import families
from graphnet_cli.ops.calls import HALF_DTYPES, Call, map_leaves

_aten = torch.ops.aten
_ACCUMULATING = {
    *(_aten.convolution, _aten.mm, _aten.addmm, _aten.bmm, _aten.baddbmm, _aten.addbmm, _aten.mv, _aten.addmv),
    *(_aten.dot, _aten._native_multi_head_attention, _aten._scaled_dot_product_flash_attention_for_cpu),
    *(_aten._convolution, _aten.convolution_backward, _aten._addmm_activation),
}
_ON_ONEDNN = families.names("linear mm addmm bmm conv1d conv2d conv3d")
_LEAST_NATIVE_FLOPS = 2**24  # torch gives small ones to kernels of its own
# By torch's inner names: in 2.9, a module hides the public `torch.backends.cudnn.rnn` once an RNN has been on a GPU.
_PRECISIONS = (("generic", "all"), ("cuda", "all"), ("cuda", "matmul"), ("cuda", "conv"), ("cuda", "rnn"))
_HALF_ACCUMULATION_SWITCHES = (
    "allow_fp16_reduced_precision_reduction",
    "allow_bf16_reduced_precision_reduction",
    "allow_fp16_accumulation",
)


@dataclass(frozen=True)
class Arithmetic:
    """The two ways in which CUDA's float32 kernels differ from a CPU's. A CPU emulates those that are set."""

    uses_tf32: bool = False  # in a conversion; the reference never does
    empties_masked_rows: bool = False


@contextmanager
def exact_cuda_kernels() -> Iterator[None]:
    """For the reference: no TF32, and no half accumulation in half matmuls.

    A precision that was never set reads as its parent's, and writing that back would cut it off from the parent for
    good. So parents go first, and only a setting that then still differs, and is thus its own, is touched.
    """
    matmul = torch.backends.cuda.matmul
    with ExitStack() as undo:
        for setting in _PRECISIONS:
            if (earlier := torch._C._get_fp32_precision_getter(*setting)) != "ieee":
                undo.callback(torch._C._set_fp32_precision_setter, *setting, earlier)
                torch._C._set_fp32_precision_setter(*setting, "ieee")
        for name in _HALF_ACCUMULATION_SWITCHES:
            if getattr(matmul, name):  # writing one that is off would reset its `split_k`
                undo.callback(setattr, matmul, name, True)
                setattr(matmul, name, False)
        yield


@cache
def _multiplies_bfloat16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def is_faster_natively(call: Call) -> bool:
    """Where a CPU multiplies bfloat16, oneDNN takes large matmuls and convolutions, and also adds in float32."""
    is_onednns = call.name in _ON_ONEDNN and call.dtype == torch.bfloat16 and call.flops >= _LEAST_NATIVE_FLOPS
    return is_onednns and _multiplies_bfloat16() and torch._C._get_mkldnn_enabled()


class KernelMode(TorchDispatchMode):
    """Sees each ATen kernel that a call runs."""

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
        if kernel.overloadpacket not in _ACCUMULATING or len(dtypes) != 1 or "out" in kwargs:
            return kernel(*args, **kwargs)  # a mix is the kernel's to refuse
        (dtype,) = dtypes
        if dtype not in HALF_DTYPES:
            return kernel(*args, **kwargs)
        wide = {name: _converted(value, torch.float32) for name, value in kwargs.items()}
        result = kernel(*(_converted(value, torch.float32) for value in args), **wide)
        if kernel.overloadpacket is _aten._scaled_dot_product_flash_attention_for_cpu:
            return result[0].to(dtype), result[1]  # its logsumexp is float32 in any case
        return map_leaves(result, lambda value: _converted(value, dtype))


def _is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _converted(value: Any, dtype: torch.dtype) -> Any:
    return value.to(dtype) if _is_float(value) else value
