"""Make a case of values that someone has given: a sample's stored ones, or the arguments of a live call."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

import torch

from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.case import Case
from graphnet_cli.inputs.sized import extended
from graphnet_cli.run.placement import upload
from graphnet_cli.run.readings import Later, Readings
from graphnet_cli.sample.stored import Tensors, stored_as
from graphnet_cli.thresholds import INFINITE


@dataclass(frozen=True, eq=False)
class Real(Case):
    kind = "real"
    tensors: Tensors
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # to extend them to
    converted: Tensors = field(default_factory=dict)  # what a conversion has stored, if it has
    is_in_memory: bool = False  # then they may share memory

    __eq__, __hash__ = object.__eq__, object.__hash__  # tensors have no equality to go by

    def tensor(self, name: str, device: torch.device) -> torch.Tensor:
        return upload(self._resized(name, self.tensors[name]), device)

    def own_tensor(self, converted: Program, name: str, device: torch.device) -> torch.Tensor:
        tensor = self._resized(name, (self.converted or self.tensors)[name])
        return upload(stored_as(tensor, converted.dtype_of(name)), device)

    def extent(self, name: str) -> tuple[float, float]:
        return self._extents[name]()

    @cached_property
    def aliased(self) -> Mapping[str, torch.Tensor]:
        names = self.tensors if self.is_in_memory else ()
        places = {name: self.tensors[name].untyped_storage().data_ptr() for name in names}
        sharing = Counter(places.values())
        return {name: self.tensors[name] for name, place in places.items() if place and sharing[place] > 1}

    def _resized(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        return extended(tensor, self.shapes[name]) if name in self.shapes else tensor

    @cached_property
    def _extents(self) -> dict[str, Later[tuple[float, float]]]:
        readings_on = cache(Readings)
        floats = ((name, tensor) for name, tensor in self.tensors.items() if tensor.is_floating_point())
        return {name: _extent(tensor, readings_on(tensor.device)) for name, tensor in floats}


def _extent(tensor: torch.Tensor, readings: Readings) -> Later[tuple[float, float]]:
    sizes = tensor.to(torch.float64 if tensor.dtype == torch.float64 else torch.float32).abs()
    if not sizes.numel():
        return lambda: (0.0, 0.0)
    largest, root = sizes.masked_fill_(~(sizes < INFINITE), 0).max(), math.sqrt(sizes.numel())
    return readings.later(lambda peak, norm: (peak, peak and peak * norm / root), largest, sizes.div_(largest).norm())
