"""The normal numbers of NumPy's legacy generator, from any place in their stream.

That generator cannot skip ahead, and takes 20 ns a number: longer than a forward pass takes for a weight. Most samples
start it in the same state, so a worker draws the stream once, and keeps its start in a temporary file.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BLOCK = 2**17  # numbers; a block fits a core's cache
_KEPT_BLOCKS = 2**10  # 1 GiB. Later ones are drawn again, from the state that the generator had there


class NormalStream:
    def __init__(self, state: Any) -> None:
        self.generator, self.states = np.random.RandomState(), [state]
        self.file, self.kept = tempfile.TemporaryFile(), 0  # noqa: SIM115 (it lives as long as the stream)

    def read(self, start: int, count: int) -> Iterator[NDArray[np.float64]]:
        """`count` numbers, a block or less at a time. The caller may write to them."""
        for index in range(start // _BLOCK, -(-(start + count) // _BLOCK)):
            first, last = max(start - index * _BLOCK, 0), min(start + count - index * _BLOCK, _BLOCK)
            self._reach(index)
            if index < self.kept:
                numbers = np.empty(last - first)
                os.preadv(self.file.fileno(), [numbers.data], 8 * (index * _BLOCK + first))
                yield numbers
            else:
                yield self._draw(index)[first:last]

    def generator_at(self, place: int) -> np.random.RandomState:
        """A generator that has drawn `place` of these numbers."""
        self._reach(place // _BLOCK)
        generator = np.random.RandomState()
        generator.set_state(self.states[place // _BLOCK])
        generator.standard_normal(place % _BLOCK)
        return generator

    def _reach(self, index: int) -> None:
        while len(self.states) <= index:
            self._draw(len(self.states) - 1)

    def _draw(self, index: int) -> NDArray[np.float64]:
        self.generator.set_state(self.states[index])
        block = self.generator.standard_normal(_BLOCK)
        if index == len(self.states) - 1:
            self.states.append(self.generator.get_state())
        if index == self.kept < _KEPT_BLOCKS:
            with suppress(OSError):  # a full disk only costs time
                self.kept += os.pwrite(self.file.fileno(), block.data, index * block.nbytes) == block.nbytes
        return block


@lru_cache(maxsize=1)
def seeded_stream(seed: int) -> NormalStream:
    return NormalStream(np.random.RandomState(seed).get_state())
