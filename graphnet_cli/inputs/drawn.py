"""Draw values from a sample's statistics. They depend on the seed and the argument's position, not on any name."""

import math
import random
from dataclasses import dataclass, replace
from functools import lru_cache

import torch
from torch.fx import Node

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.case import Case
from graphnet_cli.inputs.sized import Inputs, extended, literal, making
from graphnet_cli.ops.calls import Call
from graphnet_cli.run.placement import upload
from graphnet_cli.sample.records import Record
from graphnet_cli.thresholds import INFINITE

# Statistics are recorded to three decimals, so 0.000 means "under 0.0005". Drawn as zero, it can silence a whole model.
_UNDER_THE_LAST_DECIMAL = 0.00025
FARTHEST_DRAW = 6  # standard deviations; no number of the pool lies farther out
_POOL = 2**21
_WINDOW = 262_139  # a prime, so that no two rows of a matrix line up


@dataclass(frozen=True)
class Drawn(Case):
    """A random case: each tensor without literal data is `randn * std + mean`, within its recorded bounds."""

    kind = "drawn"
    inputs: Inputs
    number: int = 0  # of this draw, among those of its seed
    weights: frozenset[str] = frozenset()  # the tensors that `scale` applies to
    variances: frozenset[str] = frozenset()  # held at their mean: one drawn near zero would blow the signal up

    def varied(self, scale: float, number: int | None = None) -> "Drawn | None":
        is_possible = scale == 1 or self.weights
        return replace(self, scale=scale, number=self.number if number is None else number) if is_possible else None

    def tensor(self, name: str, device: torch.device) -> torch.Tensor:
        return self._made(self.inputs.records[name], device)

    def own_tensor(self, converted: Program, name: str, device: torch.device) -> torch.Tensor | None:
        if name in converted.literals:
            return self._made(converted.literals[name], device)
        record, dtype = self.inputs.records[name], converted.dtype_of(name)
        is_narrower = _is_mask(record) and torch.finfo(dtype).max < torch.finfo(record.dtype).max
        return self._made(record.updated(dtype=str(dtype)), device) if is_narrower else None

    def extent(self, name: str) -> tuple[float, float]:
        record = self.inputs.records[name]
        if record.data is not None:
            return extent_of_literal(record)
        mean, spread = (0.0, 0.0) if _is_mask(record) else self._statistics(record)
        low, high = _bounds(record)
        return min(abs(mean) + FARTHEST_DRAW * spread, max(-low, high)), math.hypot(mean, spread)

    def _made(self, record: Record, device: torch.device) -> torch.Tensor:
        name = record.name
        with making(record):
            if record.data is not None:
                return upload(extended(literal(record), self.inputs.shapes[name]), device)
            if _is_mask(record):
                return _padding_mask(record, self.inputs.shapes[name], device)
            record = self.inputs.resized(name)
            stream = random.Random(f"{self.seed}/{self.inputs.positions[name]}{'+' * self.number}")
            if record.dtype.is_floating_point or record.dtype.is_complex:
                return self._normal(record, stream, device).to(record.dtype)
            return upload(_integers(record, torch.Generator().manual_seed(stream.getrandbits(63))), device)

    def _statistics(self, record: Record) -> tuple[float, float]:
        mean, spread = record.number("mean") or 0.0, min(abs(record.number("std") or 0.0), INFINITE)
        if mean == 0 == record.number("std") and record.shape:  # a 0-dim zero is a setting, such as a dropout rate
            spread = _UNDER_THE_LAST_DECIMAL
        if record.name in self.variances:
            return mean or spread, 0.0
        return mean, spread * (self.scale if record.name in self.weights else 1.0)

    def _normal(self, record: Record, stream: random.Random, device: torch.device) -> torch.Tensor:
        """Fill a tensor with windows of one pool of normal numbers, which is many times faster than fresh draws."""
        (mean, spread), (low, high) = self._statistics(record), _bounds(record)
        values, centre = torch.empty(record.shape, device=device), torch.tensor(float(mean))
        pool, flat = _normal_pool(self.seed, device), values.view(-1)
        for window in flat.split(_WINDOW) if flat.numel() > _WINDOW else (flat,):
            start = stream.randrange(_POOL - _WINDOW)
            torch.add(centre, pool[start : start + window.numel()], alpha=spread, out=window)
        if not low <= mean - FARTHEST_DRAW * spread <= mean + FARTHEST_DRAW * spread <= high:
            values.clamp_(low, high)
        return values


def extent_of_literal(record: Record) -> tuple[float, float]:
    sizes = [abs(number) for number in record.data or () if abs(number) < INFINITE] or [0.0]
    return max(sizes), math.hypot(*sizes) / math.sqrt(len(sizes))


def _bounds(record: Record) -> tuple[float, float]:
    low, high = record.number("min_val"), record.number("max_val")
    return -math.inf if low is None else low, math.inf if high is None else high


def _is_mask(record: Record) -> bool:
    """Return True for a float tensor whose recorded mean is infinite, as that of an additive attention mask is."""
    return record.dtype.is_floating_point and abs(record.fields.get("mean") or 0.0) >= INFINITE


def _padding_mask(record: Record, shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
    """Make a mask that hides the last quarter of each row. Its fill is finite, because `0 * inf` is NaN."""
    mask = torch.zeros(shape or (1,), dtype=record.dtype, device=device)
    fill = math.copysign(torch.finfo(record.dtype).max / 2, record.fields["mean"])
    mask[..., mask.shape[-1] - mask.shape[-1] // 4 :] = fill
    return mask.view(shape)


def find_variances(typed: TypedGraph) -> frozenset[str]:
    """Name the arguments that are a norm's running variance, or go under a square root with only an eps added."""
    found: set[str] = set()
    followed: set[Node] = set()
    for call in typed.calls.values():
        operand = call.arguments.get("input" if call.name in ("sqrt", "rsqrt") else "running_var")
        while isinstance(operand, Node) and operand.op != "placeholder":
            is_new = operand not in followed
            followed.add(operand)
            operand = _passed_on(typed.calls[operand], typed) if is_new else None
        if isinstance(operand, Node):
            found.add(str(operand.target))
    return frozenset(found)


def _passed_on(call: Call, typed: TypedGraph) -> Node | None:
    shaped = [operand for operand in call.floats if getattr(typed.calls[operand].result, "shape", None)]
    return shaped[0] if len(shaped) == 1 and (call.is_view or call.is_cast or call.name == "add") else None


def _integers(record: Record, generator: torch.Generator) -> torch.Tensor:
    if record.dtype == torch.bool:
        return torch.rand(record.shape, generator=generator) < 0.5
    low = math.ceil(record.number("min_val") or 0)
    high = max(low, math.floor(record.number("max_val") or low))
    return torch.randint(low, high + 1, record.shape, generator=generator, dtype=record.dtype)


@lru_cache(maxsize=2)  # the host's, and a GPU's
def _normal_pool(seed: int, device: torch.device) -> torch.Tensor:
    """Draw the pool on the host and upload it, because a GPU's own generator would give other numbers."""
    return upload(torch.randn(_POOL, generator=torch.Generator().manual_seed(seed)), device)
