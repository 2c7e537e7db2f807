"""Emulate and switch off TF32, in which recent NVIDIA cards give float32 convolutions and RNNs 10 bits of mantissa.

A zero-mean filter on inputs near 300 then errs by 0.09, where full float32 errs by 0.0005.
"""

import threading
from collections.abc import Iterator
from contextlib import ContextDecorator, ExitStack, contextmanager, suppress
from typing import Any

import torch

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import Call
from graphnet_cli.run.arithmetic import KernelMode
from graphnet_cli.torch_private.kernels import OpOverload
from graphnet_cli.torch_private.switches import float32_precision, set_cudnn_tf32, set_float32_precision, set_onednn

# What cuDNN runs. A single cell, such as `lstm_cell`, runs on cuBLAS, which keeps all digits by default.
ON_CUDNN = families.CONVOLUTIONS | families.names("lstm gru rnn_tanh rnn_relu")
# For each kernel, the places of the operands that are multiplied.
_FACTORS: dict[str, tuple[int, ...]] = dict.fromkeys(("convolution", "_convolution", "mm", "bmm"), (0, 1))
_FACTORS |= {"addmm": (1, 2), "convolution_backward": (0, 1, 2)}
_HALF_ACCUMULATION_SWITCHES = (
    "allow_fp16_reduced_precision_reduction",
    "allow_bf16_reduced_precision_reduction",
    "allow_fp16_accumulation",
)
_DROPPED_BITS = 13


def runs_in_tf32(call: Call) -> bool:
    return call.name in ON_CUDNN and call.dtype == torch.float32


def has_tf32_calls(typed: TypedGraph) -> bool:
    return any(map(runs_in_tf32, typed.float_operations))


class _WithoutTf32(ContextDecorator):
    """Switches TF32 off in cuDNN. The switch is the whole process's, so it stays off until the last thread leaves."""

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
        """Turn off torch's old TF32 switch and its new ones. `cudnn.flags` raises if they disagree."""
        for operation in ("conv", "rnn"):
            self.undo.callback(_restore, "cuda", operation, float32_precision("cuda", operation))
        with suppress(RuntimeError):  # the user has set a new switch, so the old one cannot be read in any case
            if torch.backends.cudnn.allow_tf32:
                self.undo.callback(set_cudnn_tf32, True)
                set_cudnn_tf32(False)
        for operation in ("conv", "rnn"):
            if float32_precision("cuda", operation) == "tf32":
                set_float32_precision("cuda", operation, "ieee")


without_tf32 = _WithoutTf32()


@contextmanager
def exact_cuda_kernels() -> Iterator[None]:
    """Switch off TF32 in convolutions and matmuls, and half accumulation in half matmuls."""
    matmul = torch.backends.cuda.matmul
    with without_tf32, ExitStack() as undo:
        for backend in ("cuda", "mkldnn"):
            undo.callback(_restore, backend, "matmul", float32_precision(backend, "matmul"))
        with suppress(RuntimeError):  # as with cuDNN, the old switch goes first, where it can be read
            if (earlier := torch.get_float32_matmul_precision()) != "highest":
                undo.callback(torch.set_float32_matmul_precision, earlier)
                torch.set_float32_matmul_precision("highest")
        if float32_precision("cuda", "matmul") == "tf32":
            set_float32_precision("cuda", "matmul", "ieee")
        for name in _HALF_ACCUMULATION_SWITCHES:
            if getattr(matmul, name):  # writing one that is off would reset its `split_k`
                undo.callback(setattr, matmul, name, True)
                setattr(matmul, name, False)
        yield


def _restore(backend: str, operation: str, precision: str) -> None:
    """Put a precision back. One that was never set reads as its parent's, and must go on following that parent."""
    for attempt in ("none", precision):
        if float32_precision(backend, operation) != precision:
            set_float32_precision(backend, operation, attempt)


@contextmanager
def emulated_tf32(call: Call) -> Iterator[None]:
    """Round the factors of the call as TF32 does. oneDNN is off for an RNN, whose fused kernel hides its matmuls."""
    is_fused = bool(torch.backends.mkldnn.enabled)
    set_onednn(is_fused and call.name not in families.RECURRENT)
    try:
        with _RoundedFactors():  # type: ignore[no-untyped-call, unused-ignore]
            yield
    finally:
        set_onednn(is_fused)


class _RoundedFactors(KernelMode):
    def run(self, kernel: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        factors = _FACTORS.get(kernel.overloadpacket.__name__, ())
        return kernel(*(_rounded(value) if at in factors else value for at, value in enumerate(args)), **kwargs)


def _rounded(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype != torch.float32:
        return tensor
    bits = (tensor.view(torch.int32) + (1 << _DROPPED_BITS - 1)).bitwise_and_(-1 << _DROPPED_BITS)
    return bits.view(torch.float32).where(tensor.isfinite(), tensor)
