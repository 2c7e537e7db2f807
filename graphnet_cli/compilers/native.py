"""A program as PyTorch itself runs it: a `GraphModule` on the device's own kernels, with all its arguments at once."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_aggregate

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.graph.program import Program
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import HALF_DTYPES, Call, TensorType, leaves
from graphnet_cli.ops.invoke import is_device
from graphnet_cli.sample.folder import MODEL
from graphnet_cli.sample.model_reader import read_graph
from graphnet_cli.sample.operators import IN_PLACE_SYMBOL


def module_of(source: str, weights: Mapping[str, torch.Tensor]) -> GraphModule:
    """Build a module that owns `weights` as its parameters, and takes the other arguments in their order.

    `source` is read as data, and fx writes the module's code from the graph. No text of a sample is ever run.
    """
    graph, root = read_graph(source, MODEL), torch.nn.Module()
    for node in graph.nodes:
        if node.op == "placeholder" and node.target in weights:
            root.register_parameter(name := f"w_{node.target}", torch.nn.Parameter(weights[node.target], False))
            with graph.inserting_before(graph.output_node() if not node.users else min(node.users)):
                node.replace_all_uses_with(graph.get_attr(name))
            graph.erase_node(node)
        elif node.op == "placeholder":
            node.target = node.name  # which fx has kept clear of the names that its own code uses
    return GraphModule(root, graph)


def in_float32(program: Program) -> Program:
    """Return the program with float32 for every half type, so that a sample saved in half has a reference too."""

    def widened(value: Any) -> Any:
        if isinstance(value, torch.Tensor | TensorType) and value.dtype in HALF_DTYPES:
            return value.float() if isinstance(value, torch.Tensor) else TensorType(value.shape, torch.float32)
        return torch.float32 if isinstance(value, torch.dtype) and value in HALF_DTYPES else value

    graph, copies = Graph(), dict[Node, Node]()
    for node, call in program.typed.calls.items():
        copy = copies[node] = graph.node_copy(node, copies.__getitem__)
        if call.name == "enter_autocast":
            copy.args, copy.kwargs = (call.value("device_type"), torch.bfloat16, False, None), {}
        elif node.op == "call_method" and node.target in ("half", "bfloat16"):
            copy.target = "float"
        else:
            copy.args, copy.kwargs = map_aggregate(copy.args, widened), map_aggregate(copy.kwargs, widened)
    return Program.of(graph, {name: widened(value) for name, value in program.arguments.items()}, program.literals)


def placed_graph(typed: TypedGraph, device: torch.device) -> Graph:
    """Copy a graph so that it runs on `device` wherever it was captured, less the calls that our interpreter skips."""
    graph, copies = Graph(), dict[Node, Node | None]()
    for node, call in typed.calls.items():
        if call.name in families.INERT:
            copies[node] = None
            continue
        copy = copies[node] = graph.node_copy(node, copies.__getitem__)
        if node.op.startswith("call"):
            _place(copy, call, device)
            _spell_for_fx(copy, call)
    return graph


def results_of(returned: Any, inputs: Mapping[str, Any], written: Sequence[str]) -> dict[str, Any]:
    """Name all that a caller gets: the outputs, and then the arguments that the graph writes to."""
    outputs = {f"output {at}": value for at, value in enumerate(leaves(returned))}
    return outputs | {f"argument {name}": inputs[name] for name in written}


def same_bits(one: Any, other: Any) -> bool:
    if not (isinstance(one, torch.Tensor) and isinstance(other, torch.Tensor)):
        return repr(one) == repr(other)
    if (one.dtype, one.shape) != (other.dtype, other.shape):
        return False
    other = other.to(one.device)
    return one.equal(other) or not ((one != other) & ~(one.isnan() & other.isnan())).any()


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
    """Respell what fx would misprint: `pow(-2, x)` as `-2 ** x`, and `iadd(size, 1)` as a change of `size`."""
    is_tensor = isinstance(call.result, TensorType)
    if node.target is operator.pow and is_tensor and isinstance(node.args[0], int | float):
        node.target, node.meta["spelling"] = torch.pow, "torch.pow"
    elif callable(node.target) and node.target in IN_PLACE_SYMBOL and not call.writes:
        node.target = getattr(operator, f"__{node.target.__name__.removeprefix('i')}__")
