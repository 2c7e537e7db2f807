"""A graph that was traced from a model, with its real arguments, as a program and a case."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from graphnet_cli.diagnostics import UsageError
from graphnet_cli.graph.infer import SMALL
from graphnet_cli.graph.meta import type_of
from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.real import Real
from graphnet_cli.sample.sample import arguments_of

# Dynamo spells a module as the expression that reached it: `L['self'].blocks[0]` or `...._modules['blocks']`.
_ROOT = re.compile(r"[LG]\['[^']*'\]")
_STEP = re.compile(r"\w+")


def _may_steer(tensor: torch.Tensor) -> bool:
    return (not tensor.dim() or not tensor.is_floating_point()) and tensor.numel() <= SMALL


def live_program(
    graph: Graph, values: Sequence[Any], is_known: Callable[[torch.Tensor], bool] = _may_steer
) -> tuple[Program, Real]:
    """Type a traced graph, and make a case of its arguments. It may hold calls that a sample on disk may not."""
    tensors, sizes = {}, {}
    for node, value in zip(arguments_of(graph), values, strict=True):
        node.meta["spelling"] = annotation_of(value)
        if isinstance(value, torch.Tensor):
            tensors[str(node.target)] = value.detach()
        else:
            sizes[str(node.target)] = value
    arguments = {name: tensor.cpu() if is_known(tensor) else type_of(tensor) for name, tensor in tensors.items()}
    return Program.of(graph, arguments | sizes), Real(tensors, is_in_memory=True, sizes=sizes)


def concrete(value: Any) -> Any:
    """Return a symbolic number's value in this trace. Asking with `int()` would fix it for good."""
    return value.node.hint if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool) else value


def annotation_of(value: Any) -> str:
    if isinstance(value, torch.nn.Parameter):
        return "torch.nn.parameter.Parameter"
    if not isinstance(value, torch.Tensor | int):
        raise UsageError(f"the graph takes a {type(value).__name__}; a sample can take only tensors and sizes")
    return "torch.Tensor" if isinstance(value, torch.Tensor) else "torch.SymInt"


def traced_module(node: Node) -> str | None:
    """Return the path of the innermost module that was running when the node was traced."""
    stack = list((node.meta.get("nn_module_stack") or {}).values()) if node.op != "placeholder" else []
    steps = _STEP.findall(_ROOT.sub("", stack[-1][0])) if stack else []
    return ".".join(step for step in steps if step not in ("_modules", "getattr")) or None
