"""A sample holds neither strides nor memory that tensors share, so a model that relies on either is refused."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import torch

from graphnet_cli.diagnostics import UsageError, first_line

_ROUNDING = 0.02  # of an output's peak: a kernel for another layout adds in another order, perhaps in a half type


def require_no_shared_writes(tensors: Mapping[str, torch.Tensor], written: Collection[str]) -> None:
    """Refuse a model that writes to memory which two tensors share. Tied weights are only read, and are fine."""
    for name in written:
        for other in tensors:
            if other != name and _overlap(tensors[name], tensors[other]):
                raise UsageError(
                    f"the model writes to {name}, which shares memory with {other}, and a sample holds each tensor "
                    "apart; keep one of the two, and take the other from it inside `forward`"
                )


def require_no_strides(forward: Callable[..., Any], arguments: Mapping[str, Any], written: Collection[str]) -> None:
    """Refuse a graph that raises, or gives another result, on the contiguous tensors that a sample would hold."""
    strided = [name for name, value in arguments.items() if torch.is_tensor(value) and not _is_row_major(value)]
    if not strided:
        return

    def run(made_contiguous: Collection[str]) -> Any:
        values = {name: value.clone() if name in written else value for name, value in arguments.items()}
        with torch.no_grad():
            return forward(
                *(
                    value.clone(memory_format=torch.contiguous_format) if name in made_contiguous else value
                    for name, value in values.items()
                )
            )

    expected = run(())
    try:
        # A graph that draws random numbers does not even agree with itself.
        if _agree(run(strided), expected) or not _agree(run(()), expected):
            return
        outcome = "gives another result"
    except RuntimeError as problem:
        outcome = f"raises: {first_line(problem)}"
    others = f" and {len(strided) - 1} more" if strided[1:] else ""
    raise UsageError(
        f"the model relies on the strides of {strided[0]}{others}, as of channels_last, which no sample holds; "
        f"use `reshape` for `view`, or call `contiguous` first. On contiguous tensors it {outcome}"
    )


def _is_row_major(tensor: torch.Tensor) -> bool:
    """True if all strides are the default. `is_contiguous` overlooks axes of size 1, which convolutions read."""
    return tensor.stride() == torch.empty(tensor.shape, device="meta").stride()


def _overlap(one: torch.Tensor, other: torch.Tensor) -> bool:
    """Compare byte by byte, since `cache[..., 0]` and `cache[..., 1]` lie among each other and share nothing."""
    spans = [_span(tensor) for tensor in (one, other)]
    if one.device != other.device or max(span.start for span in spans) >= min(span.stop for span in spans):
        return False
    start = min(span.start for span in spans)
    is_taken = torch.zeros(max(span.stop for span in spans) - start, dtype=torch.bool)

    def bytes_of(tensor: torch.Tensor) -> torch.Tensor:
        strides = [stride * tensor.itemsize for stride in tensor.stride()]
        return is_taken.as_strided((*tensor.shape, tensor.itemsize), (*strides, 1), tensor.data_ptr() - start)

    bytes_of(one).fill_(True)
    return bool(bytes_of(other).any())


def _span(tensor: torch.Tensor) -> range:
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return range(tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.itemsize) if tensor.numel() else range(0)


def _agree(actual: Iterable[Any], expected: Iterable[Any]) -> bool:
    for one, other in zip(actual, expected, strict=True):
        if torch.is_tensor(one) and other.numel():
            room = _ROUNDING * float(other.abs().nan_to_num(0, 0).max()) if other.is_floating_point() else 1e-4
            if one.shape != other.shape or not torch.allclose(one, other, rtol=0, atol=room, equal_nan=True):
                return False
    return True
