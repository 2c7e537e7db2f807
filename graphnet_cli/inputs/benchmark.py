"""Make the one draw on which GraphNet's compiler benchmark runs a sample, bit for bit.

One NumPy generator makes all tensors, in the order of their classes' names: first the integers that have both bounds,
then the rest. A graph reads them in another order, so each tensor's place in the stream is worked out beforehand.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.case import Case
from graphnet_cli.inputs.drawn import FARTHEST_DRAW, extent_of_literal
from graphnet_cli.inputs.normal_stream import SEED, NormalStream, seeded_stream
from graphnet_cli.inputs.sized import literal, making
from graphnet_cli.ops.calls import HALF_DTYPES
from graphnet_cli.run.placement import HOST, upload
from graphnet_cli.sample.folder import INPUTS, WEIGHTS
from graphnet_cli.sample.records import Record
from graphnet_cli.sample.sample import ParsedSample, arguments_of, is_size

_SCALE, _BOUND = 0.2, 100
_INTEGERS = (torch.int8, torch.int16, torch.int32, torch.int64)


@dataclass(frozen=True, eq=False)
class Benchmark(Case):
    kind = "benchmark"
    records: dict[str, Record]  # in the order in which they are drawn
    compares: bool = False  # false to look only for results that are not finite, or all zeros

    __eq__, __hash__ = object.__eq__, object.__hash__

    @classmethod
    def of(cls, sample: ParsedSample, compares: bool) -> "Benchmark":
        files = ([sample.records[name] for name in sample.meta_files[file]] for file in (INPUTS, WEIGHTS))
        ordered = (record for records in files for record in sorted(records, key=lambda record: record.class_name))
        sizes: dict[str, Any] = {}
        case = cls({record.name: record for record in ordered}, compares, sizes=sizes, seed=SEED, scale=_SCALE)
        for name in (str(node.target) for node in arguments_of(sample.graph) if is_size(node)):
            sizes[name] = case.tensor(name, HOST)  # as recorded, whatever was traced, and as a tensor
        return case

    def tensor(self, name: str, device: torch.device) -> torch.Tensor:
        with making(self.records[name]):
            return upload(self._made(self.records[name], None), device)

    def own_tensor(self, converted: Program, name: str, device: torch.device) -> torch.Tensor | None:
        record, dtype = self.records[name], converted.dtype_of(name)
        if name not in converted.literals and _is_a_cast_of(record, dtype):
            return None
        record = converted.literals.get(name) or record.updated(dtype=str(dtype))
        with making(record):
            return upload(self._made(record, converted), device)

    def extent(self, name: str) -> tuple[float, float]:
        record = self.records[name]
        if record.data is not None:
            return extent_of_literal(record)
        mean, spread = abs(record.number("mean") or 0.0), _SCALE * abs(record.number("std") or 0.0)
        return min(mean + FARTHEST_DRAW * spread, _BOUND), min(math.hypot(mean, spread), _BOUND)

    def _made(self, record: Record, program: Program | None) -> torch.Tensor:
        if _is_bounded_integer(record):
            return self._integers[0][record.name]
        if record.data is not None:
            return literal(record)
        stream, place = self._places[record.name]
        if record.dtype == torch.bool:
            return torch.tensor(stream.generator_at(place).random_sample(record.shape) > 0.5)
        std, mean = _std(record), record.fields.get("mean") or 0.0
        tensor = torch.empty(record.shape, dtype=record.dtype)
        flat, done = tensor.view(-1), 0
        for block in stream.read(place, len(flat)) if std else [np.zeros(len(flat))]:
            flat[done : done + len(block)] = torch.from_numpy(block).mul_(std).mul_(_SCALE).add_(mean)
            done += len(block)
        if _bounds(record) != (None, None):
            tensor = tensor.clamp(*_bounds(record))
        if not record.dtype.is_floating_point or _farthest(record) < _BOUND:
            return tensor
        if not (is_finite := tensor.isfinite()).all():
            tensor = tensor.where(is_finite, self._stand_in(record.name, program))
        return tensor.clamp_(-_BOUND, _BOUND)

    def _stand_in(self, name: str, program: Program | None) -> torch.Tensor:
        """Return the noise that replaces inf and NaN. The benchmark draws such noise for every float tensor."""
        generator = torch.Generator().manual_seed(SEED)
        for record in (self.records[earlier] for earlier in self._places):
            if record.dtype.is_floating_point:
                dtype = program.dtype_of(record.name) if program and record.name in program.arguments else record.dtype
                noise = torch.randn(record.shape, dtype=dtype, generator=generator)
            if record.name == name:
                break
        return 0.01 * noise

    @cached_property
    def _integers(self) -> tuple[dict[str, torch.Tensor], NormalStream]:
        """Draw the integers that have both bounds, and return them with the stream of numbers that follows."""
        generator, drawn, has_drawn = np.random.RandomState(SEED), {}, False
        for record in filter(_is_bounded_integer, self.records.values()):
            low, high = record.fields["min_val"], record.fields["max_val"]
            drawn[record.name] = torch.tensor(generator.randint(low, high + 1, record.shape)).to(record.dtype)
            has_drawn |= low != high
        return drawn, NormalStream(generator.get_state()) if has_drawn else seeded_stream()

    @cached_property
    def _places(self) -> dict[str, tuple[NormalStream, int]]:
        places, stream, place = {}, self._integers[1], 0
        for name, record in self.records.items():
            if record.fields.get("data") is None and not _is_bounded_integer(record):
                places[name] = stream, place
                if record.dtype == torch.bool:  # uniform numbers, after which the normal ones are others
                    generator = stream.generator_at(place)
                    generator.random_sample(record.shape)
                    stream, place = NormalStream(generator.get_state()), 0
                elif _std(record):
                    place += math.prod(record.shape)
        return places


def _is_a_cast_of(record: Record, dtype: torch.dtype) -> bool:
    """Return True if casting the record's tensor gives the bits that drawing it in `dtype` would.

    torch rounds float64 to a half type by way of float32. The two differ only in the noise that replaces an overflow,
    and in the sign of a zero that was clamped to 0.
    """
    is_castable = record.dtype == dtype or (record.dtype == torch.float32 and dtype in HALF_DTYPES)
    stays_finite = _farthest(record) < torch.finfo(torch.float16).max
    return is_castable and stays_finite and record.data is None and 0 not in _bounds(record)


def _bounds(record: Record) -> tuple[Any, Any]:
    return record.fields.get("min_val"), record.fields.get("max_val")


def _farthest(record: Record) -> float:
    """Return a magnitude that no drawn element and no bound exceeds."""
    drawn = abs(record.fields.get("mean") or 0.0) + 2 * FARTHEST_DRAW * _SCALE * abs(_std(record))
    return float(max(drawn, *(abs(bound or 0) for bound in _bounds(record))))


def _std(record: Record) -> float:
    std = record.fields.get("std", 1.0)
    return 0.1 if std is None else float(std)


def _is_bounded_integer(record: Record) -> bool:
    return record.dtype in _INTEGERS and None not in (record.number("min_val"), record.number("max_val"))
