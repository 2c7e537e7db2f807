"""See the faint parts of a result, which its norm hides.

A score of 0.003 beside a coordinate of 640 can be 47% off while the output's norm is 0.3% off, so each row and column
is judged alone. A part is ruined if its error is above the tolerance of its own spread, and far above the floor's.
"""

import math
from collections.abc import Iterator
from functools import partial

import torch

from graphnet_cli.run.readings import Later, Readings
from graphnet_cli.sample.infinity import INFINITE
from graphnet_cli.verify.decide import Part
from graphnet_cli.verify.expected import real_values

OVER_FLOOR = 5  # an error of up to this many times the floor's is what half matmuls cost
_FEWEST = 8  # elements that are not zero; the error of fewer is luck
_NOISE = 2**-21  # a spread below this share of the values is float32's own rounding, so the part is a constant
_ALL_WHOLE = 2**24  # from here on float32 has no fractions, so being whole means nothing
_CHUNK = 2**15  # elements; their sums' terms fit a core's cache


def worst_part(
    exact: torch.Tensor, actual: torch.Tensor, floor: torch.Tensor, tolerance: float, readings: Readings
) -> Later[Part]:
    """Of the whole, its rows, and its slices along each axis."""
    exact, actual, floor = (real_values(tensor).squeeze() for tensor in (exact, actual, floor))
    if exact.shape != actual.shape or exact.numel() < _FEWEST:
        return Part
    rows, columns = _sums(exact, actual, floor if floor.shape == exact.shape else exact)
    parts = [_worst(name, sums, tolerance, readings) for name, sums in _parts(rows, columns, exact.shape)]
    return partial(worst_of, parts)


def changed_part(
    name: str, exact: torch.Tensor, actual: torch.Tensor, floor: torch.Tensor, tolerance: float, readings: Readings
) -> Later[Part]:
    """Judge the change that was made to an argument, however few its elements: it is state for the next call."""
    rows, _ = _sums(*(tensor.flatten() for tensor in (exact, actual, floor)))
    count, _, squares, _, errors, _, floors, _ = rows.sum(1)
    ruinous = torch.maximum(tolerance**2 * squares, OVER_FLOOR**2 * floors)
    figures = (errors / ruinous).where(count > 0, 0).sqrt(), (errors / squares).sqrt()
    return readings.later(partial(Part, name), *figures)


def most_over(exact: torch.Tensor, actual: torch.Tensor, bound: torch.Tensor) -> Part:
    """The part that errs by most times as much as it does in `bound`. Here an error that its elements share counts."""
    exact, actual, bound, found = exact.squeeze(), actual.squeeze(), bound.squeeze(), [Part()]
    for name, sums in _parts(*_sums(exact, actual, bound), exact.shape) if exact.numel() >= _FEWEST else ():
        count, _, _, _, errors, _, bounds, _ = sums
        share, at = (errors / bounds).where(count >= _FEWEST, 0).max(0)
        found.append(Part(name.format(int(at)), math.sqrt(share)))
    return max(found, key=lambda part: part.share)


def worst_of(parts: list[Later[Part]]) -> Part:
    found = [part() for part in parts] or [Part()]
    worst = max(found, key=lambda part: part.share)
    return Part(worst.name, worst.share, worst.error, max(part.over_floor for part in found))


def _sums(exact: torch.Tensor, actual: torch.Tensor, floor: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """For each row and each column: a count, the sums and sums of squares of values and errors, and the fractions.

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


def _worst(name: str, sums: torch.Tensor, tolerance: float, readings: Readings) -> Later[Part]:
    count, total, squares, error_total, errors, floor_total, floors, fractions = sums
    is_exactly_whole = (count > 0) & (fractions + floors == 0)  # as ids are. An error there is no luck, however few
    spread = squares - total.square() / count
    # The spread is what tells elements apart, so an error that they all share takes nothing from it.
    varies = (spread > _NOISE**2 * squares) & ~is_exactly_whole
    errors = (errors - error_total.square() / count).clamp_(min=0).where(varies, errors)
    floors = (floors - floor_total.square() / count).clamp_(min=0).where(varies, floors)
    spread = spread.where(varies, squares.minimum(count).where(is_exactly_whole, squares))  # ids lie 1 apart
    is_judged = (count >= _FEWEST) | is_exactly_whole
    shares = (errors / torch.maximum(tolerance**2 * spread, OVER_FLOOR**2 * floors)).where(is_judged, 0)
    ratios = (errors / floors).where((count >= _FEWEST) & (floors > 0), 0)
    share, at = shares.max(0)
    figures = share.sqrt(), (errors / spread).gather(0, at[None]).sum().sqrt(), ratios.max().sqrt()
    return readings.later(lambda index, *found: Part(name.format(int(index)), *found), at, *figures)
