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
from graphnet_cli.verify.rerun.expected import real_values
from graphnet_cli.verify.verdict import Part

OVER_FLOOR = 5  # an error of up to this many times the floor's is what half matmuls cost
_FEWEST = 8  # elements that are not zero; the error of fewer is luck
_NOISE = 2**-21  # a spread below this share of the values is float32's own rounding, so the part is a constant
_ALL_WHOLE = 2**24  # from here on float32 has no fractions, so being whole means nothing
_CHUNK = 2**18  # elements that are held in float64 at once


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
    """All three are changes that were made to an argument. However few its elements, it is state for the next call."""
    rows, _ = _sums(*(tensor.flatten() for tensor in (exact, actual, floor)))
    count, _, squares, errors, floors, _ = rows.sum(1)
    ruinous = torch.maximum(tolerance**2 * squares, OVER_FLOOR**2 * floors)
    figures = (errors / ruinous).where(count > 0, 0).sqrt(), (errors / squares).sqrt()
    return readings.later(partial(Part, name), *figures)


def worst_of(parts: list[Later[Part]]) -> Part:
    found = [part() for part in parts] or [Part()]
    worst = max(found, key=lambda part: part.share)
    return Part(worst.name, worst.share, worst.error, max(part.over_floor for part in found))


def _sums(exact: torch.Tensor, actual: torch.Tensor, floor: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """For each row and each column: how many elements count, their sum, three sums of squares, and their fractions.

    Zeros do not count: where a ReLU lets one element of a row through, that is one element, and no row.
    """
    width = exact.shape[-1] if exact.dim() > 1 else 1
    rows, columns = [], torch.zeros(6, width, dtype=torch.float64, device=exact.device)
    chunks = (tensor.reshape(-1, width).split(max(_CHUNK // width, 1)) for tensor in (exact, actual, floor))
    for want, got, least in zip(*chunks, strict=True):
        is_number = want.abs() < INFINITE
        want, errors, floors = (
            values.where(is_number, 0).nan_to_num_(0.0, 0.0, 0.0).double()
            for values in (want, got - want, least - want)
        )
        fractions = want.frac().abs_() + (want.abs() > _ALL_WHOLE)
        terms = torch.stack([want != 0, want, want.square(), errors.square_(), floors.square_(), fractions])
        rows.append(terms.sum(2) if width > 1 else terms.sum(1))
        columns += terms.sum(1)
    return torch.cat(rows, 1), columns


def _parts(rows: torch.Tensor, columns: torch.Tensor, shape: torch.Size) -> Iterator[tuple[str, torch.Tensor]]:
    yield "the whole", columns.sum(1, keepdim=True)
    if len(shape) > 1:
        yield "column {}", columns
        yield "row {}", rows
    for axis, size in enumerate(shape[:-1]) if len(shape) > 2 else ():
        yield "slice {}", rows.view(6, math.prod(shape[:axis]), size, -1).sum((1, 3))


def _worst(name: str, sums: torch.Tensor, tolerance: float, readings: Readings) -> Later[Part]:
    count, total, squares, errors, floors, fractions = sums
    spread = squares - total.square() / count
    spread = spread.where(spread > _NOISE**2 * squares, squares)
    spread = spread.where(fractions > 0, spread.minimum(count))  # ids lie 1 apart, however large they are
    counts = (count >= _FEWEST) | ((count > 0) & (fractions + floors == 0))  # and however few: that is no luck
    shares = (errors / torch.maximum(tolerance**2 * spread, OVER_FLOOR**2 * floors)).where(counts, 0)
    ratios = (errors / floors).where((count >= _FEWEST) & (floors > 0), 0)
    share, at = shares.max(0)
    figures = share.sqrt(), (errors / spread).gather(0, at[None]).sum().sqrt(), ratios.max().sqrt()
    return readings.later(lambda index, *found: Part(name.format(int(index)), *found), at, *figures)
