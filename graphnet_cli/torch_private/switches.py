"""Process-wide state of torch that has no public switch, or none that works in every release that we admit."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


def float32_precision(backend: str, operation: str) -> str:
    """Return `ieee`, `tf32` or `none`. In 2.9 the public `torch.backends.cudnn.rnn` is gone once an RNN has run."""
    return torch._C._get_fp32_precision_getter(backend, operation)


def set_float32_precision(backend: str, operation: str, precision: str) -> None:
    torch._C._set_fp32_precision_setter(backend, operation, precision)


def set_cudnn_tf32(is_allowed: bool) -> None:
    """Set `torch.backends.cudnn.allow_tf32`, which raises instead after `torch.backends.disable_global_flags`."""
    torch._C._set_cudnn_allow_tf32(is_allowed)


def set_onednn(is_enabled: bool) -> None:
    """Set `torch.backends.mkldnn.enabled`, which raises instead after `torch.backends.disable_global_flags`."""
    torch._C._set_mkldnn_enabled(is_enabled)


def cpu_multiplies_bfloat16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def vmap_level(*arguments: Any) -> Iterator[None]:
    """Enter the scope that a traced `vmap` opens with `_vmap_increment_nesting(*arguments)`."""
    torch._C._functorch._vmap_increment_nesting(*arguments)
    try:
        yield
    finally:
        torch._C._functorch._vmap_decrement_nesting()
