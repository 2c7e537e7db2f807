"""Which calls of a graph the checks so far speak for."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from graphnet_cli.verify.expected import is_continuous, real_values

# Repair leaves a margin of this factor below the end of the range, so an input may grow by as much.
_LOUDER = 4.0
_QUIETER = 16.0


@dataclass
class Coverage:
    """Each size, input and result has its own record, by position."""

    largest: dict[int, int] = field(default_factory=dict)
    # Every peak, and not their range: a check on sound and one on silence say nothing of a whisper.
    peaks: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    kinds: set[tuple[int, str]] = field(default_factory=set)

    def add(self, sizes: Sequence[int], inputs: Sequence[float], results: Sequence[float]) -> None:
        for at, size in enumerate(sizes):
            self.largest[at] = max(size, self.largest.get(at, 1))
        for at, peak in enumerate(inputs):
            self.peaks[at].append(peak)
        self.kinds.update(enumerate(map(_kind, results)))

    def covers_call(self, sizes: Sequence[int], inputs: Sequence[float]) -> bool:
        return all(size < 2 * self.largest[at] for at, size in enumerate(sizes)) and all(
            math.isnan(peak) or any(seen / _QUIETER <= peak <= seen * _LOUDER for seen in self.peaks[at])
            for at, peak in enumerate(inputs)
        )

    def covers_results(self, results: Sequence[float]) -> bool:
        """A mask may always hold -inf, and a state may start as zeros. What counts is a kind not seen before."""
        return not any(map(math.isnan, results)) and self.kinds.issuperset(enumerate(map(_kind, results)))


def _kind(peak: float) -> str:
    return "zero" if peak == 0 else "finite" if peak < math.inf else "infinite"


def peaks_of(values: Sequence[Any]) -> list[float]:
    """The largest magnitude in each float value, NaN if it holds one, and 0 for all else. One wait for a device."""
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
            found = torch.stack(torch._foreach_norm(list(tensors.values()), math.inf)).tolist()
        for at, peak in zip(tensors, found, strict=True):
            peaks[at] = peak
    return peaks
