"""TF32: by default, recent NVIDIA cards keep only 10 bits of mantissa in float32 convolutions and RNNs.

A zero-mean filter on inputs near 300 then errs by 0.09, where full float32 errs by 0.0005.
"""

import threading
from collections.abc import Iterator
from contextlib import ContextDecorator, ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch._ops import OpOverload

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import Call
from graphnet_cli.run.arithmetic import KernelMode

# What cuDNN runs. A single cell, such as `lstm_cell`, runs on cuBLAS, which keeps all digits by default.
ON_CUDNN = families.CONVOLUTIONS | families.names("lstm gru rnn_tanh rnn_relu")
_aten = torch.ops.aten
# For each kernel, the places of the operands that are multiplied.
_FACTORS = {
    **dict.fromkeys((_aten.convolution, _aten._convolution, _aten.mm, _aten.bmm), (0, 1)),
    _aten.addmm: (1, 2),
    _aten.convolution_backward: (0, 1, 2),
}
_DROPPED_BITS = 13


def runs_in_tf32(call: Call) -> bool:
    return call.name in ON_CUDNN and call.dtype == torch.float32


def has_tf32_calls(typed: TypedGraph) -> bool:
    return any(map(runs_in_tf32, typed.float_operations))


class _WithoutTf32(ContextDecorator):
    """cuDNN's switch is one for the whole process, so it stays off until the last thread has left."""

    def __init__(self) -> None:
        self.lock, self.users, self.undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            self.users += 1
            if self.users == 1:
                self._switch_off()

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.undo.close()

    def _switch_off(self) -> None:
        """torch has an old switch and new ones. Reading the old one, as Inductor does, raises if they disagree."""
        with suppress(RuntimeError):
            if torch._C._get_cudnn_allow_tf32():
                self.undo.callback(torch._C._set_cudnn_allow_tf32, True)
                torch._C._set_cudnn_allow_tf32(False)
        for operation in ("conv", "rnn"):
            if torch._C._get_fp32_precision_getter("cuda", operation) == "tf32":
                self.undo.callback(torch._C._set_fp32_precision_setter, "cuda", operation, "tf32")
                torch._C._set_fp32_precision_setter("cuda", operation, "ieee")


without_tf32 = _WithoutTf32()


@contextmanager
def emulated_tf32(call: Call) -> Iterator[None]:
    """oneDNN is off for an RNN, since its fused kernel would hide the matmuls of each step."""
    is_fused = torch._C._get_mkldnn_enabled()
    torch._C._set_mkldnn_enabled(is_fused and call.name not in families.RECURRENT)
    try:
        with _RoundedFactors():  # type: ignore[no-untyped-call, unused-ignore]
            yield
    finally:
        torch._C._set_mkldnn_enabled(is_fused)


class _RoundedFactors(KernelMode):
    def run(self, kernel: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        factors = _FACTORS.get(kernel.overloadpacket, ())
        return kernel(*(_rounded(value) if at in factors else value for at, value in enumerate(args)), **kwargs)


def _rounded(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype != torch.float32:
        return tensor
    bits = (tensor.view(torch.int32) + (1 << _DROPPED_BITS - 1)).bitwise_and_(-1 << _DROPPED_BITS)
    return bits.view(torch.float32).where(tensor.isfinite(), tensor)
