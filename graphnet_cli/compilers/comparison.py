"""Is a compiled result wrong, or is this rounding? Both it and eager's are measured against the float32 original.

Comparing it with eager would fail a compiler for being more accurate, as one is that fuses two calls and rounds once.
So a part of a result is a miss if it errs by over 3 times as much as eager's does, and by more than one rounding.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch

from graphnet_cli.ops.calls import HALF_DTYPES
from graphnet_cli.options import dtype_name
from graphnet_cli.sample.infinity import INFINITE
from graphnet_cli.verify.expected import is_continuous, real_values
from graphnet_cli.verify.parts import most_over

OVER_EAGER = 3
_HUGE = 1e4  # a mask's fill is at least this large in every dtype


def one_rounding(dtype: torch.dtype) -> float:
    """Relative. In float32, eager is the reference itself, so a compiler is allowed what TF32 rounds away."""
    return torch.finfo(dtype if dtype in HALF_DTYPES else torch.float16).eps / 2


@dataclass(frozen=True)
class Miss:
    share: float  # of the error that is allowed, so above 1
    message: str


@dataclass(frozen=True)
class Squares:
    """For each element of one result: the squares of its value and of its two errors. Those of several draws add up."""

    exact: torch.Tensor
    eager: torch.Tensor
    compiled: torch.Tensor  # inf where it is not finite
    is_discrete: bool = False  # then an element's error is 0 or 1: the next index is not a close one

    @classmethod
    def of(cls, exact: Any, eager: Any, compiled: Any) -> "Squares":
        exact, eager, compiled = (torch.as_tensor(value).detach().cpu() for value in (exact, eager, compiled))
        if not is_continuous(exact):
            return cls(torch.zeros(()), (eager != exact).double(), (compiled != exact).double(), is_discrete=True)
        exact, eager, compiled = (real_values(value).double() for value in (exact, eager, compiled))
        is_number = exact.abs() < INFINITE
        eager_off, compiled_off = ((value - exact).where(is_number, 0) for value in (eager, compiled))
        # The conversion gives a mask another fill than the original's, so there the compiler is held to eager's.
        keeps_fill = compiled.clamp(-_HUGE, _HUGE).isclose(eager.clamp(-_HUGE, _HUGE), rtol=0.5, equal_nan=True)
        compiled_off.masked_fill_(compiled_off.isnan() | ~(is_number | exact.isnan() | keeps_fill), math.inf)
        return cls(exact.where(is_number, 0).square(), eager_off.square(), compiled_off.square())

    def __add__(self, other: "Squares") -> "Squares":
        sums = self.exact + other.exact, self.eager + other.eager, self.compiled + other.compiled
        return Squares(*sums, self.is_discrete)

    def miss(self, name: str, rounding: float) -> Miss | None:
        if self.is_discrete:  # eager passes only where it has every integer right
            wrong = int(self.compiled.count_nonzero())
            message = f"{wrong:,} of the {self.compiled.numel():,} integers of {name} are not the original's"
            return Miss(math.inf, message) if wrong else None
        exact, eager, compiled = (math.sqrt(squares.sum()) for squares in (self.exact, self.eager, self.compiled))
        if math.isinf(compiled):
            return Miss(math.inf, f"{name} has inf or NaN where eager has none, or lacks eager's")
        allowed, size = max(OVER_EAGER * eager, rounding * exact), exact or 1.0
        if compiled > allowed:
            message = f"the relative error of {name} is {compiled / size:.2g}, and eager's is {eager / size:.2g}"
            return Miss(compiled / allowed if allowed else math.inf, message)
        return self._missed_part(name, allowed / size)

    def _missed_part(self, name: str, relative: float) -> Miss | None:
        """Among thousands of rows, eager is nearly exact in some by luck. So each may err as much as the whole may."""
        sizes = self.exact.sqrt()
        allowed = torch.maximum(OVER_EAGER * self.eager.sqrt(), relative * sizes)
        part = most_over(sizes, sizes + self.compiled.sqrt(), sizes + allowed)
        message = f"in {name}, {part.name} errs by {part.share:.2g} times what eager's error allows"
        return Miss(part.share, message) if part.share > 1 else None


def type_of(result: Any) -> str:
    """What a compiler has to keep exactly."""
    if isinstance(result, torch.Tensor):
        return f"{dtype_name(result.dtype)} {list(result.shape)} on {result.device.type}"
    return type(result).__name__
