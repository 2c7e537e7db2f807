"""A case holds the values that a verdict is reached on."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch

from graphnet_cli.graph.program import Program


@dataclass(frozen=True, kw_only=True)
class Case(ABC):
    """The arguments of one call. Tensors are made one at a time, so a case may be larger than memory."""

    kind: ClassVar[str]  # as a row's `values` names it
    sizes: Mapping[str, Any] = field(default_factory=dict, compare=False)  # the arguments that are no tensors
    dims: tuple[tuple[str, int], ...] = ()  # the symbols that are not at their recorded sizes
    seed: int = 0  # also of the graph's own random calls
    scale: float = 1.0  # of the std of drawn weights

    @abstractmethod
    def tensor(self, name: str, device: torch.device) -> torch.Tensor:
        """Make an argument in the original's dtype. The caller copies it before a graph writes to it."""

    @abstractmethod
    def extent(self, name: str) -> tuple[float, float]:
        """Return a float tensor's largest finite magnitude, or a bound on that, and its root mean square."""

    def own_tensor(self, converted: Program, name: str, device: torch.device) -> torch.Tensor | None:
        """Make an argument for a conversion, or return None if it takes the original's tensor, cast to its dtype."""
        return None

    @property
    def aliased(self) -> Mapping[str, torch.Tensor]:
        """Return the tensors that share memory with one another, and so must be copied together."""
        return {}

    def varied(self, scale: float, number: int | None = None) -> "Case | None":
        """Return this case with its weights at another scale, or as another draw. Given values yield None."""
        return None
