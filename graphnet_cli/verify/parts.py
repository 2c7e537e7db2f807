"""See the faint parts of a result, which its norm hides.

A score of 0.003 beside a coordinate of 640 can be 47% off while the output's norm is 0.3% off, so each row and column
is judged alone. A part is ruined if its error is above the tolerance of its own spread, and far above the yardstick's.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import torch

from graphnet_cli.run.readings import Later, Readings
from graphnet_cli.thresholds import CONSTANT_BELOW, FAR_ABOVE_THE_FLOOR, FEW_ELEMENTS, INFINITE, NEAR_MISS
from graphnet_cli.verify.expected import real_values
from graphnet_cli.verify.metric import Metric

_ALL_WHOLE = 2**24  # from here on float32 has no fractions, so being whole means nothing
_CHUNK = 2**15  # elements; their sums' terms fit a core's cache


@dataclass(frozen=True)
class Part:
    """The worst part of one result: a row, a column, the change made to an argument, or the whole."""

    name: str = ""
    share: float = 0.0  # of the error that would ruin it
    error: float = 0.0  # relative to its own spread
    over_floor: float = 0.0  # the most times that any part errs more than the yardstick does there

    @property
    def is_near_ruin(self) -> bool:
        """True if the part is nearly ruined, or so far above the floor that a few casts are well spent on it."""
        return self.share > NEAR_MISS or self.over_floor > FAR_ABOVE_THE_FLOOR

    def worst_with(self, other: "Part") -> "Part":
        return replace(other if other.share > self.share else self, over_floor=max(self.over_floor, other.over_floor))


class State(NamedTuple):
    """An argument that a result is an update of, as the reference and the subject were each given it."""

    name: str  # of the difference, such as `the change made to it`
    exact: torch.Tensor
    actual: torch.Tensor


def worst_part(
    exact: torch.Tensor, actual: torch.Tensor, floor: torch.Tensor, metric: Metric, readings: Readings
) -> Later[Part]:
    """Judge the whole, its rows and its slices along each axis, and return the worst. `floor` is the yardstick's."""
    exact, actual, floor = (real_values(tensor).squeeze() for tensor in (exact, actual, floor))
    if exact.shape != actual.shape or exact.numel() < FEW_ELEMENTS:
        return Part
    rows, columns = _sums(exact, actual, floor if floor.shape == exact.shape else exact)
    tolerance: float | torch.Tensor = metric.ruin_tolerance
    if not metric.yardstick.by_spread:
        # Among thousands of rows, the yardstick is nearly exact in some by luck. So each may err as much as the whole.
        _, _, squares, _, _, _, floors, _ = columns.sum(1)
        tolerance = (floors / squares).sqrt().mul(metric.yardstick.whole).nan_to_num().clamp(min=metric.tolerance)
    parts = [_worst(name, sums, tolerance, metric, readings) for name, sums in _parts(rows, columns, exact.shape)]
    return partial(worst_of, parts)


def changed_part(
    state: State, exact: torch.Tensor, actual: torch.Tensor, floor: torch.Tensor, metric: Metric, readings: Readings
) -> Later[Part]:
    """Judge how far a result has moved from its state, however few its elements: the next call starts from it.

    That call may take the result in the state's place, so the subject's is first rounded to the state's dtype.
    """
    if not exact.numel() == actual.numel() == floor.numel() == state.exact.numel() > 0 or actual.is_complex():
        return Part
    before, given = state.exact.to(exact).flatten(), state.actual.to(exact).flatten()
    kept = actual.flatten().to(state.actual.dtype).to(exact)
    rows, _ = _sums(exact.flatten() - before, kept - given, floor.flatten() - before)
    count, _, squares, _, errors, _, floors, _ = rows.sum(1)
    ruinous = torch.maximum(metric.ruin_tolerance**2 * squares, metric.yardstick.part**2 * floors)
    figures = (errors / ruinous).where(count > 0, 0).sqrt(), (errors / squares).sqrt()
    return readings.later(partial(Part, state.name), *figures)


def worst_of(parts: list[Later[Part]]) -> Part:
    return reduce(Part.worst_with, [part() for part in parts] or [Part()])


def _sums(exact: torch.Tensor, actual: torch.Tensor, floor: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return, for each row and column, a count, the sums and squares of values and errors, and the fractions.

    Zeros do not count: where a ReLU lets one element of a row through, that is one element, and no row.
    """
    width = exact.shape[-1] if exact.dim() > 1 else 1
    rows, columns = [], torch.zeros(8, width, dtype=torch.float64, device=exact.device)
    size = _CHUNK if exact.is_cpu else 2**8 * _CHUNK  # a GPU pays for each kernel that is launched
    chunks = (tensor.reshape(-1, width).split(max(size // width, 1)) for tensor in (exact, actual, floor))
    for want, got, least in zip(*chunks, strict=True):
        terms = columns.new_empty(8, *want.shape)
        terms[0] = (want != 0) & (want.abs() < INFINITE)
        terms[1], terms[3], terms[5] = want, got - want, least - want
        torch.square(terms[1:7:2].nan_to_num_(0.0, 0.0, 0.0).mul_(terms[0]), out=terms[2:8:2])
        terms[7] = terms[1].frac().abs_() + (terms[1].abs() > _ALL_WHOLE)
        rows.append(terms.sum(2) if width > 1 else terms.sum(1))
        columns += terms.sum(1)
    return torch.cat(rows, 1), columns


def _parts(rows: torch.Tensor, columns: torch.Tensor, shape: torch.Size) -> Iterator[tuple[str, torch.Tensor]]:
    yield "the whole", columns.sum(1, keepdim=True)
    if len(shape) > 1:
        yield "column {}", columns
        yield "row {}", rows
    for axis, size in enumerate(shape[:-1]) if len(shape) > 2 else ():
        yield "slice {}", rows.view(8, math.prod(shape[:axis]), size, -1).sum((1, 3))


def _worst(
    name: str, sums: torch.Tensor, tolerance: float | torch.Tensor, metric: Metric, readings: Readings
) -> Later[Part]:
    count, total, squares, error_total, errors, floor_total, floors, fractions = sums
    by_spread = metric.yardstick.by_spread
    # Ids are whole numbers, and an error in them is no luck, however few they are.
    is_exactly_whole = (count > 0) & (fractions + floors == 0) & by_spread
    spread = squares - total.square() / count
    # The spread is what tells elements apart, so an error that they all share takes nothing from it.
    varies = (spread > CONSTANT_BELOW**2 * squares) & ~is_exactly_whole & by_spread
    errors = (errors - error_total.square() / count).clamp_(min=0).where(varies, errors)
    floors = (floors - floor_total.square() / count).clamp_(min=0).where(varies, floors)
    spread = spread.where(varies, squares.minimum(count).where(is_exactly_whole, squares))  # ids lie 1 apart
    is_judged = (count >= FEW_ELEMENTS) | is_exactly_whole
    shares = (errors / torch.maximum(tolerance**2 * spread, metric.yardstick.part**2 * floors)).where(is_judged, 0)
    ratios = (errors / floors).where((count >= FEW_ELEMENTS) & (floors > 0), 0)
    share, at = shares.max(0)
    figures = share.sqrt(), (errors / spread).gather(0, at[None]).sum().sqrt(), ratios.max().sqrt()
    return readings.later(lambda index, *found: Part(name.format(int(index)), *found), at, *figures)
