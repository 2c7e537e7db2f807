"""Read the normal numbers of NumPy's legacy generator from any place in their stream.

Drawing one takes about 20 ns, which is longer than a forward pass spends on a weight. Nearly all samples start the
generator in the same state, so the start of that stream is kept in a temporary file. The workers of a run inherit one
such file, and each reads what any has drawn. Later numbers are drawn when they are read, and those that lie before
them are skipped at a third of the cost.
"""

import os
import struct
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

SEED = 123  # as in GraphNet's benchmark
_BLOCK = 2**17  # numbers; a block fits a core's cache
_KEPT_BLOCKS = 2**11  # 2 GiB
_STATE = struct.Struct("624Iiid")  # of a `RandomState`: its key, its place in that, and a saved number, if any


class NormalStream:
    """`file` holds whole blocks from the first on, each followed by the generator's state after it.

    It needs no lock: its size tells which blocks are there, and two processes that draw one write the same bytes.
    """

    def __init__(self, state: Any, file: IO[bytes] | None = None) -> None:
        self.generator, self.states = np.random.RandomState(), [state]  # at the start of each block
        self.file, self.stride = file, 8 * _BLOCK + _STATE.size

    def read(self, start: int, count: int) -> Iterator[NDArray[np.float64]]:
        """Yield `count` numbers, a block or less at a time. The caller may write to them."""
        for index in range(start // _BLOCK, -(-(start + count) // _BLOCK)):
            first, last = max(start - index * _BLOCK, 0), min(start + count - index * _BLOCK, _BLOCK)
            self._reach(index + 1 if self.file and index < _KEPT_BLOCKS else index)
            if self.file and index < self._kept():
                numbers = np.empty(last - first)
                os.preadv(self.file.fileno(), [numbers.data], index * self.stride + 8 * first)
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

    def _kept(self) -> int:
        return os.fstat(self.file.fileno()).st_size // self.stride if self.file else 0

    def _reach(self, index: int) -> None:
        """Find the generator's state at the start of a block, and fill the file on the way."""
        while (latest := len(self.states) - 1) < index:
            kept = self._kept()
            if self.file and latest < kept:
                saved = _STATE.unpack(os.pread(self.file.fileno(), _STATE.size, latest * self.stride + 8 * _BLOCK))
                self.states.append(("MT19937", np.array(saved[:-3], np.uint32), *saved[-3:]))
                continue
            self.generator.set_state(self.states[latest])
            if self.file and latest == kept < _KEPT_BLOCKS:
                block = self.generator.standard_normal(_BLOCK)
                _, key, *rest = self.generator.get_state()
                with suppress(OSError):  # a full disk only costs time
                    os.pwritev(self.file.fileno(), [block.data, _STATE.pack(*key, *rest)], latest * self.stride)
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


@cache
def seeded_stream() -> NormalStream:
    """Return the stream that the benchmark starts with. A process that is forked after this call shares its file."""
    return NormalStream(np.random.RandomState(SEED).get_state(), tempfile.TemporaryFile())
