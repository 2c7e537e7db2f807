"""The devices that graphs run on: which there are, and how their kernels are made to behave."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from graphnet_cli.diagnostics import UsageError, first_line
from graphnet_cli.ops.calls import HALF_DTYPES, map_leaves
from graphnet_cli.options import device_names

_aten = torch.ops.aten
_ACCUMULATING = {
    *(_aten.convolution, _aten.mm, _aten.addmm, _aten.bmm, _aten.baddbmm, _aten.addbmm, _aten.mv, _aten.addmv),
    *(_aten.dot, _aten._native_multi_head_attention, _aten._scaled_dot_product_flash_attention_for_cpu),
    *(_aten._convolution, _aten.convolution_backward, _aten._addmm_activation),
}
_FIRST_BFLOAT16_CAPABILITY = (8, 0)
# By torch's inner names: in 2.9, a module hides the public `torch.backends.cudnn.rnn` once an RNN has been on a GPU.
_PRECISIONS = (("generic", "all"), ("cuda", "all"), ("cuda", "matmul"), ("cuda", "conv"), ("cuda", "rnn"))
_HALF_ACCUMULATION_SWITCHES = (
    "allow_fp16_reduced_precision_reduction",
    "allow_bf16_reduced_precision_reduction",
    "allow_fp16_accumulation",
)


def resolve_devices(asked: str, dtypes: tuple[str, ...]) -> dict[str, str]:
    """The devices that `--device` means, each with a description for the report."""
    parts = device_names(asked)
    if parts == ["cpu"] or (parts == ["auto"] and not torch.cuda.is_available()):
        return {"cpu": "cpu"}
    if not torch.cuda.is_available():
        why = "sees no GPU" if torch.backends.cuda.is_built() else "was built without CUDA"
        raise UsageError(f"--device {asked}: torch {torch.__version__} {why}; use --device cpu")
    count = torch.cuda.device_count()
    devices = {}
    for index in range(count) if parts == ["auto"] else (int(part[5:] or 0) for part in parts):
        if index >= count:
            raise UsageError(f"--device {asked}: there is no cuda:{index}; torch sees {count} GPU(s)")
        card, capability = _card(index)
        if "bfloat16" in dtypes and capability < _FIRST_BFLOAT16_CAPABILITY:
            raise UsageError(
                f"cuda:{index} ({card}) has compute capability {capability[0]}.{capability[1]}, and bfloat16 "
                "needs 8.0; use --dtype fp16, or --device cpu"
            )
        devices[f"cuda:{index}"] = f"cuda:{index} ({card})"
    return devices


def _card(index: int) -> tuple[str, tuple[int, int]]:
    try:
        return torch.cuda.get_device_name(index), torch.cuda.get_device_capability(index)
    except RuntimeError as problem:
        raise UsageError(f"cuda:{index} does not start: {first_line(problem)}; use --device cpu") from problem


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


class WideAccumulation(TorchDispatchMode):
    """Run half matmuls and convolutions on a CPU as a GPU does: accumulate in float32, round once.

    A CPU's own half kernels can be a hundred times slower, and differ from one processor to the next.
    """

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        dtypes = {value.dtype for value in (*args, *kwargs.values()) if _is_float(value)}
        if func.overloadpacket not in _ACCUMULATING or len(dtypes) != 1 or "out" in kwargs:
            return func(*args, **kwargs)  # a mix is the kernel's to refuse
        (dtype,) = dtypes
        if dtype not in HALF_DTYPES:
            return func(*args, **kwargs)
        wide = {name: _converted(value, torch.float32) for name, value in kwargs.items()}
        result = func(*(_converted(value, torch.float32) for value in args), **wide)
        if func.overloadpacket is _aten._scaled_dot_product_flash_attention_for_cpu:
            return result[0].to(dtype), result[1]  # its logsumexp is float32 in any case
        return map_leaves(result, lambda value: _converted(value, dtype))


def _is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _converted(value: Any, dtype: torch.dtype) -> Any:
    return value.to(dtype) if _is_float(value) else value
