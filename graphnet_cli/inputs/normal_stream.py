"""Read the normal numbers of NumPy's legacy generator from any place in their stream.

Drawing one takes about 20 ns, which is longer than a forward pass spends on a weight. Nearly all samples start the
generator in the same state, so a worker keeps the start of that stream in a temporary file, for all of its samples.
Later numbers are drawn when they are read, and those that lie before them are skipped at a third of the cost.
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
_KEPT_BLOCKS = 2**10  # 1 GiB


class NormalStream:
    def __init__(self, state: Any) -> None:
        self.generator, self.states = np.random.RandomState(), [state]  # at the start of each block
        self.file, self.kept = tempfile.TemporaryFile(), 0  # noqa: SIM115 (it lives as long as the stream)

    def read(self, start: int, count: int) -> Iterator[NDArray[np.float64]]:
        """Yield `count` numbers, a block or less at a time. The caller may write to them."""
        for index in range(start // _BLOCK, -(-(start + count) // _BLOCK)):
            first, last = max(start - index * _BLOCK, 0), min(start + count - index * _BLOCK, _BLOCK)
            self._reach(min(index + 1, _KEPT_BLOCKS))
            if index < self.kept:
                numbers = np.empty(last - first)
                os.preadv(self.file.fileno(), [numbers.data], 8 * (index * _BLOCK + first))
            else:
                numbers = self.generator_at(index * _BLOCK + first).standard_normal(last - first)
                if last == _BLOCK and index == len(self.states) - 1:
                    self.states.append(self.generator.get_state())
            yield numbers

    def generator_at(self, place: int) -> np.random.RandomState:
        """Return a generator that has drawn `place` of these numbers. The next use of the stream moves it."""
        self._reach(place // _BLOCK)
        self.generator.set_state(self.states[place // _BLOCK])
        _skip(self.generator, place % _BLOCK)
        return self.generator

    def _reach(self, index: int) -> None:
        """Find the generator's state at the start of a block, and fill the file on the way."""
        while (latest := len(self.states) - 1) < index:
            self.generator.set_state(self.states[latest])
            if latest == self.kept < _KEPT_BLOCKS:
                block = self.generator.standard_normal(_BLOCK)
                with suppress(OSError):  # a full disk only costs time
                    self.kept += os.pwrite(self.file.fileno(), block.data, latest * block.nbytes) == block.nbytes
            else:
                _skip(self.generator, _BLOCK)
            self.states.append(self.generator.get_state())


def _skip(generator: np.random.RandomState, count: int) -> None:
    """Leave the generator as `standard_normal(count)` would, without computing the numbers.

    NumPy's `legacy_gauss` draws points in a square until one falls inside the unit circle, and makes two numbers of
    it. Counting such points needs no logarithm. The last point is drawn in full, since one of its numbers may be saved.
    """
    skipped = points = max(count - 1, 0) // 2
    while points:
        offsets = generator.random_sample(2 * points)
        offsets -= 0.5
        offsets *= offsets
        points -= int(np.count_nonzero(offsets[::2] + offsets[1::2] < 0.25))
    generator.standard_normal(count - 2 * skipped)


@lru_cache(maxsize=1)
def seeded_stream(seed: int) -> NormalStream:
    return NormalStream(np.random.RandomState(seed).get_state())
