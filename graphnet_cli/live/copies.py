"""The half copies of parameters: one of each, shared by all compiled graphs, and renewed when it is out of date."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from graphnet_cli.sample.infinity import stored_as

# A write through `.data` leaves torch's version counter as it was, so this many elements are watched too.
_WATCHED = 32


class _Copy:
    """Holds no reference to its parameter, so that it goes when that does."""

    def __init__(self, parameter: torch.Tensor, dtype: torch.dtype) -> None:
        self.place, self.version = _place_of(parameter), _version_of(parameter)
        self.source = parameter.detach()
        self.watched = _spread_over(self.source)
        with torch.inference_mode(False), torch.no_grad():  # or it could not be renewed outside that mode
            self.tensor, self.seen = stored_as(self.source, dtype), self.watched.clone()

    def renew(self) -> None:
        """In place, since a CUDA graph holds on to the address."""
        self.tensor.copy_(stored_as(self.source, self.tensor.dtype))
        self.seen.copy_(self.watched)


_COPIES: dict[torch.dtype, WeakIdKeyDictionary] = defaultdict(WeakIdKeyDictionary)


def copies_of(parameters: Sequence[torch.Tensor], dtypes: Sequence[torch.dtype]) -> list[torch.Tensor]:
    """Makes the host wait once for each device that holds any."""
    copies = list(map(_current, parameters, dtypes))
    by_device = defaultdict(list)
    for copy in copies:
        by_device[copy.place[0]].append(copy)
    for group in by_device.values():
        now, before = torch.cat([copy.watched for copy in group]), torch.cat([copy.seen for copy in group])
        # As bytes, since NaN equals nothing. To ask which one has changed would be another wait.
        if not torch.equal(now.view(torch.uint8), before.view(torch.uint8)):
            for copy in group:
                copy.renew()
    return [copy.tensor for copy in copies]


def _current(parameter: torch.Tensor, dtype: torch.dtype) -> _Copy:
    copy: _Copy | None = _COPIES[dtype].get(parameter)
    if copy is None or copy.place != _place_of(parameter):
        copy = _COPIES[dtype][parameter] = _Copy(parameter, dtype)
    elif copy.version != (version := _version_of(parameter)):
        copy.version = version
        copy.renew()
    return copy


def _place_of(parameter: torch.Tensor) -> tuple[Any, ...]:
    return parameter.device, parameter.data_ptr(), parameter.shape, parameter.stride()


def _version_of(parameter: torch.Tensor) -> int | None:
    return None if parameter.is_inference() else parameter._version


def _spread_over(tensor: torch.Tensor) -> torch.Tensor:
    """A view of a few elements along the diagonal, so that a write to a block of rows or of columns meets one."""
    span = tensor.numel() and 1 + sum(
        (size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True)
    )
    step = max((span + (tensor.shape[-1] if tensor.dim() > 1 else 0)) // _WATCHED, 1)
    return tensor.as_strided((-(-span // step),), (step,))
