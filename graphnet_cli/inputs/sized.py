"""Describe a sample's arguments at the sizes that were asked for."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import torch

from graphnet_cli.diagnostics import Code, Finding, SampleError, first_line
from graphnet_cli.graph.sizes import Binding
from graphnet_cli.run.faults import fault_of
from graphnet_cli.sample.records import Record
from graphnet_cli.sample.sample import ParsedSample, arguments_of, is_size


@dataclass(frozen=True, eq=False)
class Inputs:
    """The records and shapes of a sample's arguments. Literal data is extended to a shape only when it is used."""

    records: dict[str, Record]  # of the tensors as recorded, in the order of `forward`
    shapes: dict[str, tuple[int, ...]]
    sizes: dict[str, int]

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.records)}

    def resized(self, name: str) -> Record:
        record, shape = self.records[name], self.shapes[name]
        if shape == record.shape:
            return record
        if record.data is not None:
            return record.updated(shape=list(shape), data=extended(literal(record), shape).flatten().tolist())
        lengths = {old: new for old, new in zip(record.shape, shape, strict=True) if old != new}
        count = (record.number("max_val") or 0) + 1
        if not record.dtype.is_floating_point and count in lengths and count > 2:
            record = record.updated(max_val=lengths[int(count)] - 1)  # indices into the axis that was resized
        return record.updated(shape=list(shape))


def inputs_of(sample: ParsedSample, binding: Binding, dims: Mapping[str, int]) -> Inputs:
    """Size the arguments for `dims`. A `SampleError` with the code `size-fixed` says that the sample forbids them."""
    arguments, constraints = arguments_of(sample.graph), sample.constraints
    records = {str(node.target): sample.records[str(node.target)] for node in arguments if not is_size(node)}
    shapes = {name: record.shape for name, record in records.items()}
    if dims:
        symbols = constraints.examples | dict(dims)
        constraints.check_relations(symbols)
        for name in constraints.shapes.keys() & records.keys():
            if len(constraints.shapes[name]) == len(shapes[name]):
                shapes[name] = tuple(constraints.shape_at(name, symbols))
    sizes = {
        name: shapes[binding[name][0]][binding[name][1]] if name in binding else _recorded_size(sample.records[name])
        for name in (str(node.target) for node in arguments if is_size(node))
    }
    return Inputs(records, shapes, sizes)


def literal(record: Record) -> torch.Tensor:
    return torch.tensor(record.data, dtype=record.dtype).reshape(record.shape)


def extended(data: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    """Stretch literal data to `shape`. Positions go on counting, and anything else, such as tokens, repeats."""
    for axis, (length, size) in enumerate(zip(data.shape, shape, strict=True)):
        if length != size:
            index = torch.arange(size, device=data.device)
            counts = data.dtype != torch.bool and length > 2 and bool((data.diff(dim=axis) == 1).all())
            data = data.index_select(axis, index % length)
            if counts:
                data = (data.movedim(axis, -1) + index // length * length).movedim(-1, axis).to(data.dtype)
    return data


@contextmanager
def making(record: Record) -> Iterator[None]:
    """Turn an error in making a record's tensor, such as an integer that is NaN, into a `SampleError`."""
    try:
        yield
    except (RuntimeError, OverflowError, TypeError, ValueError) as problem:
        code = fault.code if (fault := fault_of(problem)) else Code.MALFORMED
        message = f"cannot make {record.name}: {first_line(problem)}"
        raise SampleError(Finding(code, message, record.location)) from problem


def _recorded_size(record: Record) -> int:
    with making(record):
        return int(literal(record)) if record.data else math.ceil(record.number("min_val") or 0)
