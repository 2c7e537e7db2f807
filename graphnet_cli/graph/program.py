"""A program is what gets converted and checked: a graph with the types of its arguments. It knows no files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Graph

from graphnet_cli.graph.infer import TypedGraph, infer
from graphnet_cli.sample.records import Record


@dataclass(frozen=True, eq=False)
class Program:
    typed: TypedGraph
    arguments: Mapping[str, Any]  # by name: a `TensorType`, a small tensor whose values steer the graph, or a size
    literals: Mapping[str, Record] = field(default_factory=dict)  # the arguments whose values are written out

    @classmethod
    def of(cls, graph: Graph, arguments: Mapping[str, Any], literals: Mapping[str, Record] | None = None) -> "Program":
        return cls(infer(graph, arguments), arguments, literals or {})

    def dtype_of(self, argument: str) -> torch.dtype:
        dtype: torch.dtype = self.arguments[argument].dtype
        return dtype
