"""Read numbers off a device without stopping it.

`float(tensor)` waits until the device has done all that it was given, and the device then idles until it is given
more. So a measurement returns a function. The first that is called fetches the numbers of all, in one wait.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from itertools import groupby
from typing import TypeVar

import torch

T = TypeVar("T")
Figure = float | torch.Tensor  # a tensor is 0-dim, and no view: it is kept until it is read
Later = Callable[[], T]


class Readings:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.unread: list[tuple[int, torch.Tensor]] = []  # with its place in `numbers`
        self.numbers: list[float] = []

    @cached_property
    def are_free(self) -> bool:
        """On a CPU there is no wait, so a measurement may look at one number to spare itself the next."""
        return self.device.type == "cpu"

    def later(self, function: Callable[..., T], *figures: Figure) -> Later[T]:
        """Return a function that reads the figures as floats, and calls `function`, which must hold no tensor."""
        if self.are_free:
            return partial(function, *map(float, figures))
        start = len(self.numbers)
        for figure in figures:
            if isinstance(figure, torch.Tensor) and figure.device.type == self.device.type:
                self.unread.append((len(self.numbers), figure))
                self.numbers.append(torch.nan)
            else:
                self.numbers.append(float(figure))
        return partial(self._apply, function, slice(start, len(self.numbers)))

    def _apply(self, function: Callable[..., T], places: slice) -> T:
        if self.unread and self.unread[0][0] < places.stop:
            self._fetch()
        return function(*self.numbers[places])

    def _fetch(self) -> None:
        def kind(entry: tuple[int, torch.Tensor]) -> str:
            return str(entry[1].dtype)

        # Tensors of one dtype are stacked by one kernel; a mix would take one each.
        entries = sorted(self.unread, key=kind)
        stacks = [torch.stack([figure for _, figure in group]).double() for _, group in groupby(entries, kind)]
        for (place, _), number in zip(entries, torch.cat(stacks).tolist(), strict=True):
            self.numbers[place] = number
        self.unread.clear()


def largest(figures: Iterable[tuple[T, Later[float]]]) -> dict[T, float]:
    """Return the largest figure of each key, in the order in which the keys first come."""
    found: dict[T, float] = {}
    for key, figure in figures:
        found[key] = max(figure(), found.get(key, 0.0))
    return found
