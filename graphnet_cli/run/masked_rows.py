"""Attention over a row that is masked throughout, as left padding gives, depends on the device.

CUDA's float32 kernel multiplies the mask by log2(e), so `finfo.min` becomes -inf and the row gives zeros. A CPU gives
an average of the values, and so does any device once the mask is halved. A pass on a CPU must hold both ways.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.ops import families
from graphnet_cli.ops.calls import Call
from graphnet_cli.ops.contracts import MASKS

_OVERFLOWS_BELOW = torch.finfo(torch.float32).min * math.log(2)


def masks_of(call: Call) -> list[Node]:
    """Return the float32 masks that the call hands to a fused attention kernel."""
    if call.name not in families.ATTENTION or call.value("need_weights"):
        return []
    given = map(call.arguments.get, MASKS)
    return [mask for mask in given if isinstance(mask, Node) and call.floats.get(mask) == torch.float32]


def may_mask_a_row(masks: list[torch.Tensor]) -> torch.Tensor:
    """True if a row may be masked throughout by a finite fill. Two masks are added, and may cover a row together."""
    if len(masks) > 1:
        return torch.stack([((mask < _OVERFLOWS_BELOW) & mask.isfinite()).any() for mask in masks]).any()
    highest = masks[0].amax(-1) if masks[0].numel() else masks[0]
    return ((highest < _OVERFLOWS_BELOW) & highest.isfinite()).any()


def as_cuda_reads_masks(call: Call, value_of: Callable[[Node], Any]) -> Callable[[Node], Any]:
    masks = {node: value_of(node).masked_fill(value_of(node) < _OVERFLOWS_BELOW, -math.inf) for node in masks_of(call)}
    return lambda node: masks[node] if node in masks else value_of(node)
