"""The values that the examples gave the recorded graph. It reruns on them with no further copy of a large weight.

A vocabulary may be half of a model, so each copy of it counts.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import torch

from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.real import Real
from graphnet_cli.sample.infinity import INFINITE


@dataclass(frozen=True, eq=False)
class Recorded(Real):
    paths: Mapping[str, str] = field(default_factory=dict)  # of the weights in the model, by argument
    halves: dict[str, torch.Tensor] = field(default_factory=dict)  # by path; all trials and the final module share them

    def half_of(self, path: str, weight: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        if path not in self.halves:
            self.halves[path] = weight.to(dtype)
        return self.halves[path]

    def own_tensor(self, converted: Program, name: str, device: torch.device) -> torch.Tensor:
        weight, dtype = self.tensors[name], converted.dtype_of(name)
        if dtype == weight.dtype:
            return self.tensor(name, device)
        return self.half_of(self.paths[name], weight, dtype).to(device)

    def extent(self, name: str) -> tuple[float, float]:
        tensor = self.tensors[name]
        if tensor.dtype == torch.float32 and tensor.numel():
            lowest, highest, norm = torch.stack([*tensor.aminmax(), tensor.norm()]).tolist()
            if norm < INFINITE:
                return max(-lowest, highest), norm / math.sqrt(tensor.numel())
        return Real({name: tensor}).extent(name)  # which leaves out a mask's infinities
