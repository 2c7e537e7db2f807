"""The one comparison of a subject's results with a reference's, for samples, a user's model and compilers.

It sees only values, and never a node. A result holds if `error <= max(tolerance * size, k * the yardstick's error)`,
as a whole, in its worst element and in each of its parts.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch

from graphnet_cli.diagnostics import Code, rounded
from graphnet_cli.options import dtype_name
from graphnet_cli.run.readings import Later, Readings
from graphnet_cli.run.results import Unreadable
from graphnet_cli.thresholds import FEW_ELEMENTS, INFINITE
from graphnet_cli.verify.expected import UNRELATED, Expected, deviation, expected_of, is_continuous, real_values
from graphnet_cli.verify.metric import EAGER, Deviation, Metric
from graphnet_cli.verify.parts import Part, State, changed_part, worst_of, worst_part

_MISSING: Any = object()


@dataclass(frozen=True)
class Comparison:
    """What the judge says of one output or written argument."""

    name: str  # such as `output 0`, or `result['logits'] of example 1`
    deviation: Deviation | None  # None if the reference's is NaN
    allowed: Deviation
    part: Part = field(default_factory=Part)
    of_yardstick: Deviation | None = None
    mismatch: str = ""  # how its type or shape differs
    types: tuple[str, str] | None = None  # of such a mismatch, without the shapes: the subject's, then the right one
    unread: str = ""  # the type of an object that could not be looked into
    is_silent: bool = False  # the reference's is all zeros, so that any subject would agree with it
    excuse: Code | None = None  # a cause that was found for a miss: near ties, or chaos
    few: tuple[float, ...] = ()  # of a small result: the reference's elements, the subject's, then the yardstick's

    @property
    def error(self) -> float:
        return self.deviation.error if self.deviation else 0.0

    @property
    def share(self) -> float:
        """The error of the whole or of the worst element, as a share of what is allowed. Above 1 is a miss."""
        return (UNRELATED if self.mismatch else self.deviation or Deviation()).share_of(self.allowed)

    @property
    def is_miss(self) -> bool:
        return self.share > 1 or self.part.share > 1

    def describe(self, metric: Metric) -> str:
        """Say in one clause how the result misses."""
        off, allowed, yardstick = self.deviation or Deviation(), self.allowed, metric.yardstick
        if self.mismatch or self.unread:
            return f"{self.name} {self.mismatch or f'is of type {self.unread}, which cannot be read'}"
        if self.deviation is None or self.is_silent:
            return f"the original's {self.name} is {'all zeros' if self.is_silent else 'NaN'}"
        if math.isinf(off.error):
            return f"{self.name} has inf or NaN where the original's is finite"
        if off.error > allowed.error:
            error = f"the relative error of {self.name} is {rounded(off.error, allowed.error):g}"
            if self.of_yardstick:
                return f"{error}, and {yardstick.name}'s is {self.of_yardstick.error:.2g}"
            return f"{error}; the tolerance is {allowed.error:g}"
        if math.isinf(off.worst_element):
            return f"some elements of {self.name} are not the original's"
        if self.share > 1:
            element = rounded(off.worst_element, allowed.worst_element)
            return f"an element of {self.name} errs by {element:g} of its size; {allowed.worst_element:.3g} is allowed"
        measure = "spread" if yardstick.by_spread else "size"
        return f"in {self.name}, {self.part.name} errs by {self.part.error:.2g} of its {measure}"


def compare(
    name: str,
    exact: Any,
    actual: Any,
    metric: Metric,
    readings: Readings,
    yardstick: Any = None,
    states: Iterable[State] = (),
    by_parts: bool = True,
) -> Later[Comparison]:
    """Compare one result, whatever dtype each side has. With no yardstick, the tolerance alone bounds its parts."""
    want = exact if isinstance(exact, Expected) else expected_of(exact, readings)
    rival = yardstick if metric.yardstick.whole else None
    off, of_rival = deviation(want, actual, readings, rival), None
    if rival is not None:
        of_rival = deviation(want, rival, readings)
    parts: list[Later[Part]] = []
    few: Later[tuple[float, ...]] = tuple
    if isinstance(want, Expected) and is_continuous(actual):
        has_yardstick = is_continuous(yardstick) and real_values(yardstick).shape == want.values.shape
        sides = want.values, actual, yardstick if has_yardstick else want.values
        if by_parts:
            parts.append(worst_part(*sides, metric, readings))
            few = _few_elements(sides, readings)
        parts += [changed_part(state, *sides, metric, readings) for state in states]
    extent = want.extent if isinstance(want, Expected) else None

    def read() -> Comparison:
        if extent and extent().has_nan:
            return Comparison(name, None, metric.allowed())
        seen = of_rival() if of_rival else None
        return Comparison(name, off(), metric.allowed(seen), worst_of(parts), seen, few=few())

    return read


def compare_all(
    exact: Mapping[str, Any],
    actual: Mapping[str, Any],
    metric: Metric,
    yardstick: Mapping[str, Any] | None = None,
) -> tuple[Comparison, ...]:
    """Compare the named results of plain calls.

    Each must also have the reference's type, dtype and shape. A compiled graph's must have eager's.
    """
    found, readings = list[Later[Comparison]](), dict[torch.device, Readings]()
    model, whose = (yardstick, "eager's") if yardstick and metric.yardstick is EAGER else (exact, "the original's")
    for name in {**exact, **actual}:
        want, got, right = (side.get(name, _MISSING) for side in (exact, actual, model))
        if _kind(got) != _kind(right):
            mismatch = f"is {_kind(got)}, and {whose} is {_kind(right)}"
            types = _kind(got, with_shape=False), _kind(right, with_shape=False)
            found.append(partial(Comparison, name, UNRELATED, metric.allowed(), mismatch=mismatch, types=types))
        elif isinstance(want, Unreadable):
            found.append(partial(Comparison, name, Deviation(), metric.allowed(), unread=want.kind))
        else:
            device = want.device if isinstance(want, torch.Tensor) else torch.device("cpu")
            on_device, other = readings.setdefault(device, Readings(device)), (yardstick or {}).get(name)
            found.append(compare(name, want, got, metric, on_device, other))
    return tuple(read() for read in found)


def judged_together(result: Comparison, draws: Iterable[Comparison], metric: Metric) -> Comparison:
    """Judge a result of 2 to 7 elements by its spread over all `draws` of the same name, since one draw has too few.

    Each draw is moved to the first one's mean, so that only the differences within a draw count.
    """
    if not result.few:
        return result
    few = (draw.few for draw in draws if draw.name == result.name and draw.few)
    sides = [torch.tensor(numbers, dtype=torch.float64, device="cpu").view(3, -1) for numbers in few]
    joined = torch.cat([side - side.mean(1, keepdim=True) for side in sides], 1) + sides[0].mean(1, keepdim=True)
    exact, actual, yardstick = joined
    part = worst_part(exact, actual, yardstick, metric, Readings(joined.device))()
    return replace(result, part=result.part.worst_with(part))


def pooled(draws: Sequence[tuple[Any, Any, Any]]) -> tuple[Any, Any, Any]:
    """Join several draws of one float result, each as (exact, actual, yardstick), into one for `compare`.

    Each element gets the root mean square of its values and of its errors. A fault stays as large, and luck averages
    out. The signs are lost, so this suits only a yardstick that does not judge by spread.
    """
    squares: dict[int, Any] = defaultdict(float)
    for draw in draws:
        exact, actual, yardstick = (real_values(side).double() for side in draw)
        for at, term in enumerate((exact, actual - exact, yardstick - exact)):
            squares[at] += term.where(exact.abs() < INFINITE, 0).square() / len(draws)
    size, error, of_yardstick = (squares[at].sqrt() for at in range(3))
    return size, size + error, size + of_yardstick


def _few_elements(sides: tuple[torch.Tensor, ...], readings: Readings) -> Later[tuple[float, ...]]:
    exact, actual, yardstick = (real_values(side).flatten() for side in sides)
    if not 1 < len(exact) == len(actual) < FEW_ELEMENTS:
        return tuple
    elements = torch.cat([side.to(exact) for side in (exact, actual, yardstick)])
    return readings.later(lambda *numbers: numbers if sum(map(abs, numbers)) < INFINITE else (), *elements)


def _kind(value: Any, with_shape: bool = True) -> str:
    if isinstance(value, torch.Tensor):
        shape = f" {list(value.shape)}" if with_shape else ""
        return f"{dtype_name(value.dtype)}{shape} on {value.device.type}"
    kind = value.kind if isinstance(value, Unreadable) else type(value).__name__
    return "missing" if value is _MISSING else f"of type {kind}"
