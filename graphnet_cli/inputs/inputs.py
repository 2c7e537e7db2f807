"""The arguments of one run of a graph: records at the sizes asked for, and the values of size arguments."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import torch

from graphnet_cli.graph.infer import SMALL
from graphnet_cli.graph.sizes import Binding
from graphnet_cli.inputs.values import Values
from graphnet_cli.ops.calls import TensorType
from graphnet_cli.run.readings import Later, Readings
from graphnet_cli.sample.infinity import INFINITE, stored_as
from graphnet_cli.sample.records import Record
from graphnet_cli.sample.sample import Sample, arguments_of, is_size
from graphnet_cli.sample.stored import Tensors


@dataclass(frozen=True)
class Inputs:
    records: dict[str, Record]  # of tensors, in the order of `forward`
    sizes: dict[str, int]
    stored: Tensors = field(default_factory=dict)  # at the recorded sizes

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.records)}

    def draw(self, name: str, values: Values) -> torch.Tensor:
        return self._real(name) if values.is_real else values.draw(self.records[name], self.positions[name])

    def extent(self, name: str, values: Values) -> tuple[float, float]:
        """A float tensor's largest finite magnitude, and its root mean square."""
        return self._real_extents[name] if values.is_real else values.extent(self.records[name])

    def _real(self, name: str) -> torch.Tensor:
        tensor, record = self.stored[name], self.records[name]
        for axis, size in enumerate(record.shape):
            if size != tensor.shape[axis]:
                tensor = _extended(tensor, axis, size)
        return stored_as(tensor, record.dtype)

    @cached_property
    def _real_extents(self) -> dict[str, tuple[float, float]]:
        floats = (name for name, record in self.records.items() if record.dtype.is_floating_point)
        readings_on = cache(Readings)
        extents = {name: _extent(tensor := self._real(name), readings_on(tensor.device)) for name in floats}
        return {name: extent() for name, extent in extents.items()}

    def for_inference(self) -> dict[str, Any]:
        """Types; but real tensors for the small ones whose values can steer the graph."""
        described: dict[str, Any] = dict(self.sizes)
        values = Values(is_real=bool(self.stored))
        for name, record in self.records.items():
            steers = not record.shape or not record.dtype.is_floating_point or record.fields.get("data") is not None
            is_real = steers and math.prod(record.shape) <= SMALL
            described[name] = self.draw(name, values).cpu() if is_real else TensorType(record.shape, record.dtype)
        return described


def inputs_of(sample: Sample, binding: Binding, dims: Mapping[str, int]) -> Inputs:
    """Raises a `SampleError` with the code `size-fixed` if the sample's constraints rule out `dims`."""
    arguments, constraints = arguments_of(sample.graph), sample.constraints
    records = {str(node.target): sample.records[str(node.target)] for node in arguments if not is_size(node)}
    if dims:
        symbols = constraints.examples | dict(dims)
        constraints.check_relations(symbols)
        for name in constraints.shapes.keys() & records.keys():
            if len(constraints.shapes[name]) == len(records[name].shape):
                records[name] = _resized(records[name], constraints.shape_at(name, symbols))
    sizes = {}
    for name in (str(node.target) for node in arguments if is_size(node)):
        if name in binding:
            tensor, axis = binding[name]
            sizes[name] = records[tensor].shape[axis]
        else:
            sizes[name] = int(Values().draw(sample.records[name], 0))
    return Inputs(records, sizes, sample.values)


def _extent(tensor: torch.Tensor, readings: Readings) -> Later[tuple[float, float]]:
    sizes = tensor.to(torch.float64 if tensor.dtype == torch.float64 else torch.float32).abs()
    if not sizes.numel():
        return lambda: (0.0, 0.0)
    largest, root = sizes.masked_fill_(~(sizes < INFINITE), 0).max(), math.sqrt(sizes.numel())
    return readings.later(lambda peak, norm: (peak, peak and peak * norm / root), largest, sizes.div_(largest).norm())


def _resized(record: Record, shape: list[int]) -> Record:
    changed = [axis for axis, size in enumerate(shape) if size != record.shape[axis]]
    resized = record.updated(shape=shape)
    if record.data and changed:
        data = Values().draw(record, 0)
        data = data.double() if data.is_floating_point() else data
        for axis in changed:
            data = _extended(data, axis, shape[axis])
        return resized.updated(data=data.flatten().tolist())
    lengths = {record.shape[axis]: shape[axis] for axis in changed}
    if not record.dtype.is_floating_point and (count := (record.number("max_val") or 0) + 1) in lengths and count > 2:
        return resized.updated(max_val=lengths[int(count)] - 1)  # indices into the axis that was resized
    return resized


def _extended(data: torch.Tensor, axis: int, size: int) -> torch.Tensor:
    """Positions go on counting; anything else, such as tokens or a mask, repeats."""
    length, index = data.shape[axis], torch.arange(size, device=data.device)
    repeated = data.index_select(axis, index % length)
    if data.dtype == torch.bool or length < 3 or not bool((data.diff(dim=axis) == 1).all()):
        return repeated
    return (repeated.movedim(axis, -1) + index // length * length).movedim(-1, axis).to(data.dtype)
