"""Seeded values for a sample's tensors. They depend on the seed and the argument's position, not on any name."""

import math
import random
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Code, Finding, SampleError, first_line
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops.calls import Call
from graphnet_cli.sample.records import Record

_POOL = 2**21
_WINDOW = 262_139  # a prime, so that no two rows of a matrix line up


@dataclass(frozen=True)
class Values:
    """How tensors without literal data are drawn: `randn * std * scale + mean`, within `bound`."""

    seed: int = 0
    scale: float = 1.0
    bound: float = 1e4
    variances: frozenset[str] = frozenset()  # held at their mean: one drawn near zero would blow the signal up

    @classmethod
    def of_graphnet(cls, seed: int) -> "Values":
        """As GraphNet's own tools replay a sample."""
        return cls(seed, scale=0.2, bound=100.0)

    def draw(self, record: Record, position: int) -> torch.Tensor:
        try:
            if record.data is not None:
                return torch.tensor(record.data, dtype=record.dtype).reshape(record.shape)
            stream = random.Random(f"{self.seed}/{position}")
            if record.dtype.is_floating_point or record.dtype.is_complex:
                return self._normal(record, stream).to(record.dtype)
            return _integers(record, torch.Generator().manual_seed(stream.getrandbits(63)))
        except (RuntimeError, OverflowError, TypeError, ValueError) as problem:
            code = Code.OUT_OF_MEMORY if is_out_of_memory(problem) else Code.MALFORMED
            message = f"cannot make {record.name}: {first_line(problem)}"
            raise SampleError(Finding(code, message, record.location)) from problem

    def _normal(self, record: Record, stream: random.Random) -> torch.Tensor:
        """Windows of one pool of normal numbers, which is many times faster than drawing each afresh."""
        mean, spread = record.number("mean") or 0.0, abs(record.number("std") or 0.0) * self.scale
        mean, spread = max(-1e30, min(mean, 1e30)), 0.0 if record.name in self.variances else min(spread, 1e30)
        values, pool, centre = torch.empty(record.shape), _normal_pool(self.seed), torch.tensor(float(mean))
        for window in values.view(-1).split(_WINDOW):
            start = stream.randrange(_POOL - _WINDOW)
            torch.add(centre, pool[start : start + len(window)], alpha=spread, out=window)
        low, high = record.number("min_val"), record.number("max_val")
        low, high = -self.bound if low is None else low, self.bound if high is None else high
        if not low <= mean - 6 * spread <= mean + 6 * spread <= high:
            values.clamp_(low, high)
        return values


def is_out_of_memory(problem: BaseException) -> bool:
    return isinstance(problem, torch.OutOfMemoryError | MemoryError) or "DefaultCPUAllocator" in str(problem)


def find_variances(typed: TypedGraph) -> frozenset[str]:
    """The arguments that are a norm's running variance, or go under a square root with only an eps added."""
    found = set()
    for call in typed.calls.values():
        operand = call.arguments.get("input" if call.name in ("sqrt", "rsqrt") else "running_var")
        while isinstance(operand, Node) and operand.op != "placeholder":
            operand = _passed_on(typed.calls[operand], typed)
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


@lru_cache(maxsize=1)
def _normal_pool(seed: int) -> torch.Tensor:
    return torch.randn(_POOL, generator=torch.Generator().manual_seed(seed))
