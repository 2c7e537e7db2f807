"""A huge magnitude stands for infinity. This is the one convention that the planner and the checker share."""

import torch

INFINITE = 1e30


def stored_as(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Cast a tensor so that a finite stand-in for infinity, such as a mask's fill, stays finite: `0 * inf` is NaN."""
    if tensor.dtype == dtype or not tensor.is_floating_point() or not tensor.numel():
        return tensor.to(dtype)
    limit = torch.finfo(dtype).max / 2
    if dtype.itemsize > 2 or (tensor.is_cpu and all(abs(float(end)) < INFINITE for end in tensor.aminmax())):
        return tensor.to(dtype)  # on a GPU, asking would make the host wait
    return tensor.clamp(-limit, limit).where(tensor.isfinite() & (tensor.abs() >= INFINITE), tensor).to(dtype)
