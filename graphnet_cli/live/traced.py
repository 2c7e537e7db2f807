"""A graph that Dynamo traced, with its real arguments, as a sample that exists only in memory."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from graphnet_cli.diagnostics import UsageError
from graphnet_cli.sample.constraints import Constraints
from graphnet_cli.sample.folder import Folder
from graphnet_cli.sample.records import Record
from graphnet_cli.sample.sample import Sample, arguments_of
from graphnet_cli.sample.stored import Tensors

# Dynamo spells a module as the expression that reached it: `L['self'].blocks[0]` or `...._modules['blocks']`.
_ROOT = re.compile(r"[LG]\['[^']*'\]")
_STEP = re.compile(r"\w+")


class _Clones(Tensors):
    """Gives a new tensor each time, as a file does, so that no rerun can write to the user's own."""

    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors

    def __getitem__(self, name: str) -> torch.Tensor:
        return self.tensors[name].clone()

    def __iter__(self) -> Iterator[str]:
        return iter(self.tensors)

    def __len__(self) -> int:
        return len(self.tensors)


def live_sample(graph: Graph, values: Sequence[Any]) -> Sample:
    """The graph is used as it is, so it may hold calls that a sample on disk may not."""
    records, tensors = {}, {}
    for node, value in zip(arguments_of(graph), map(concrete, values), strict=True):
        name, is_tensor = str(node.target), isinstance(value, torch.Tensor)
        node.meta["spelling"] = annotation_of(value)
        fields = {"shape": list(value.shape), "dtype": str(value.dtype)} if is_tensor else {"data": [value]}
        records[name] = Record(name, {"name": name, "shape": [], "dtype": str(torch.int64)} | fields)
        if is_tensor:
            tensors[name] = value.detach()
    for node in graph.nodes:
        node.meta["module"] = traced_module(node)
    return Sample(Folder("", {}), graph, records, {}, {}, Constraints(""), _Clones(tensors), is_live=True)


def concrete(value: Any) -> Any:
    """A symbolic number's value in this trace. Asking with `int()` would fix it for good."""
    return value.node.hint if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool) else value


def annotation_of(value: Any) -> str:
    if isinstance(value, torch.nn.Parameter):
        return "torch.nn.parameter.Parameter"
    if not isinstance(value, torch.Tensor | int):
        raise UsageError(f"the graph takes a {type(value).__name__}; a sample can take only tensors and sizes")
    return "torch.Tensor" if isinstance(value, torch.Tensor) else "torch.SymInt"


def traced_module(node: Node) -> str | None:
    """The path of the innermost module that was running when the node was traced."""
    stack = list((node.meta.get("nn_module_stack") or {}).values()) if node.op != "placeholder" else []
    steps = _STEP.findall(_ROOT.sub("", stack[-1][0])) if stack else []
    return ".".join(step for step in steps if step not in ("_modules", "getattr")) or None
