"""Which calls of a graph are like those that have been checked."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from graphnet_cli.thresholds import RANGE_MARGIN
from graphnet_cli.torch_private.dynamo import norms_of
from graphnet_cli.verify.expected import is_continuous, real_values

# An input may grow by the margin that repair leaves below the end of the range, and shrink by this factor.
_QUIETER = 16.0


@dataclass
class Coverage:
    """Each size, input and result has its own record, by position."""

    largest: dict[int, int] = field(default_factory=dict)
    smallest: dict[int, int] = field(default_factory=dict)
    # Every peak is kept, since checks at peaks of 1 and 0 do not cover a peak of 0.0001, which may underflow.
    peaks: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    kinds: set[tuple[int, str]] = field(default_factory=set)

    def add(self, sizes: Sequence[int], inputs: Sequence[float], results: Sequence[float]) -> None:
        for at, size in enumerate(sizes):
            self.largest[at] = max(size, self.largest.get(at, 1))
            self.smallest[at] = min(size, self.smallest.get(at, size))
        for at, peak in enumerate(inputs):
            self.peaks[at].append(peak)
        self.kinds.update(enumerate(map(_kind, results)))

    def covers_call(self, sizes: Sequence[int], inputs: Sequence[float]) -> bool:
        return all(size < 2 * self.largest[at] for at, size in enumerate(sizes)) and all(
            math.isnan(peak) or any(seen / _QUIETER <= peak <= seen * RANGE_MARGIN for seen in self.peaks[at])
            for at, peak in enumerate(inputs)
        )

    def has_as_small(self, sizes: Sequence[int]) -> bool:
        """Return True unless a size is under half of all seen. A miss on a long input says nothing of a short one."""
        return all(2 * size >= self.smallest[at] for at, size in enumerate(sizes))

    def covers_results(self, results: Sequence[float]) -> bool:
        """True unless a result is NaN, or is zero, finite or infinite for the first time. Masks always hold -inf."""
        return not any(map(math.isnan, results)) and self.kinds.issuperset(enumerate(map(_kind, results)))


def _kind(peak: float) -> str:
    return "zero" if peak == 0 else "finite" if peak < math.inf else "infinite"


def peaks_of(values: Sequence[Any]) -> list[float]:
    """Return the largest magnitude in each float value, NaN if it holds one, or else 0. A device is waited for once."""
    peaks = [abs(value) if isinstance(value, float) else 0.0 for value in values]
    by_device: dict[torch.device, dict[int, torch.Tensor]] = defaultdict(dict)
    for at, value in enumerate(values):
        if is_continuous(value) and value.numel():
            dense = value if value.layout is torch.strided else value.to_dense()
            by_device[value.device][at] = real_values(dense)
    for device, tensors in by_device.items():
        if device.type == "cpu":  # where `aminmax` is vectorised, and the norm is not
            found = [max(-low.item(), high.item()) for low, high in map(torch.aminmax, tensors.values())]
        else:
            found = torch.stack(norms_of(list(tensors.values()), math.inf)).tolist()
        for at, peak in zip(tensors, found, strict=True):
            peaks[at] = peak
    return peaks
