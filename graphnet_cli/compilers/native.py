"""A program as PyTorch itself runs it: a `GraphModule` on the device's own kernels, with all its arguments at once."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import Call, TensorType, leaves
from graphnet_cli.ops.invoke import is_device
from graphnet_cli.sample.operators import IN_PLACE_SYMBOL
from graphnet_cli.sample.sample import arguments_of
from graphnet_cli.verify.static.structure import written_arguments

Forward = Callable[..., Any]


def module_of(program: Program, device: torch.device) -> GraphModule:
    """fx writes its code from the parsed graph. The text of the sample's `model.py` is never run."""
    return GraphModule(torch.nn.Module(), placed_graph(program.typed, device))


def placed_graph(typed: TypedGraph, device: torch.device) -> Graph:
    """A copy that runs on `device` wherever it was captured, without the calls that our interpreter skips too."""
    graph, copies = Graph(), dict[Node, Node | None]()
    for node, call in typed.calls.items():
        if call.name in families.INERT:
            copies[node] = None
            continue
        copy = copies[node] = graph.node_copy(node, copies.__getitem__)
        if node.op == "placeholder":
            copy.target = copy.name  # which fx has kept clear of the names that its own code uses
        elif node.op != "output":
            _place(copy, call, device)
            _spell_for_fx(copy, call)
    return graph


def values_for(program: Program, arguments: Arguments) -> list[Any]:
    """In the order of `forward`."""
    fetch, values = arguments.interpreter(program).fetch, []
    for node in arguments_of(program.typed.graph):
        values.append(fetch(node))
        arguments.made.clear()  # or the float32 weights would stay beside the half ones
    return values


def written_places(program: Program) -> list[int]:
    """Where among its values those are that the program writes to."""
    return list(map(arguments_of(program.typed.graph).index, written_arguments(program.typed)))


def results_of(forward: Forward, program: Program, arguments: Arguments) -> list[Any]:
    """As `Interpreter.finish` has them: the outputs, flattened, and then the written arguments."""
    values = values_for(program, arguments)
    return [*leaves(forward(*values)), *(values[at] for at in written_places(program))]


def _place(node: Node, call: Call, device: torch.device) -> None:
    if node.target in ("cpu", "cuda"):
        node.target, node.args, node.kwargs = "to", (node.args[0], device), {}
    elif call.name == "enter_autocast":
        node.args = (device.type, *node.args[1:])
    else:
        names_a_device = is_device if node.target == "to" else lambda value: isinstance(value, torch.device)
        node.args = tuple(device if names_a_device(value) else value for value in node.args)
    is_factory = "device" in call.signature.keyword_only and TensorType not in map(type, leaves([*call.types.values()]))
    if node.kwargs.get("device") is not None or (is_factory and device.type != "cpu"):
        node.update_kwarg("device", device)


def _spell_for_fx(node: Node, call: Call) -> None:
    """fx prints `pow(-2, x)` as `-2 ** x`, and `iadd(size, 1)` as `size += 1`, which changes the earlier value."""
    is_tensor = isinstance(call.result, TensorType)
    if node.target is operator.pow and is_tensor and isinstance(node.args[0], int | float):
        node.target, node.meta["spelling"] = torch.pow, "torch.pow"
    elif callable(node.target) and node.target in IN_PLACE_SYMBOL and not call.writes:
        node.target = getattr(operator, f"__{node.target.__name__.removeprefix('i')}__")
