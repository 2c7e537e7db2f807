"""A graph that Dynamo traced, and its real arguments, as the files of a sample."""

import operator
import re
from collections.abc import Container, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from graphnet_cli.diagnostics import UsageError
from graphnet_cli.model.traced import annotation_of, concrete, traced_module
from graphnet_cli.ops.names import bare_name, is_operator
from graphnet_cli.sample import call, callables, modules
from graphnet_cli.sample.constraints import print_constraints
from graphnet_cli.sample.folder import CONSTRAINTS, INPUTS, VALUES, WEIGHTS, Files
from graphnet_cli.sample.model_printer import print_model
from graphnet_cli.sample.records import Record, print_records
from graphnet_cli.sample.sample import arguments_of, encode_files, is_weight
from graphnet_cli.sample.statistics import record_of
from graphnet_cli.sample.stored import EncodedValues, dtype_code
from graphnet_cli.torch_private.dynamo import qualified_name

_HOMES = ("torch.nn.functional", "torch", "torch.fft", "torch.linalg", "torch.special", "math")
_DYNAMO_SYMBOL = re.compile(r"\bs\d+\b")


@dataclass(frozen=True)
class Trace:
    graph: Graph
    arguments: dict[Node, Any]  # as they were before the graph ran
    call: call.ModelCall


def record_sample(trace: Trace, name: str, with_values: bool, ties: Mapping[str, str]) -> Files:
    """Return the files of a sample. `ties` maps a size symbol to another that must equal it, and replaces it."""
    symbols = _Symbols(trace.graph, ties)
    graph = _printable_copy(trace, symbols)
    kept = {node.target for node in arguments_of(graph)}
    arguments = {node: value for node, value in trace.arguments.items() if node.target in kept}
    shapes = {str(node.target): list(map(symbols.spell, _traced_shape(node))) for node in arguments}
    info = {"framework": "torch", "num_devices_required": 1, "num_nodes_required": 1, "model_name": name}
    info |= {"dynamic": bool(symbols.examples), modules.INFO_KEY: modules.nodes_by_module(graph)}
    values = {node.target: value for node, value in arguments.items()}
    inputs = set(call.labels_in({"dict": trace.call.inputs}))
    others = {
        WEIGHTS: print_records(_record(node, values[node.target], inputs) for node in arguments_of(graph)),
        INPUTS: "",
        CONSTRAINTS: print_constraints(symbols.examples, shapes),
    }
    if not with_values:
        return encode_files(print_model(graph), info, others)
    tensors = {str(node.target): value for node, value in arguments.items() if isinstance(value, torch.Tensor)}
    for tensor in (tensor for tensor in tensors.values() if not dtype_code(tensor.dtype)):
        raise UsageError(f"the model has a tensor of {tensor.dtype}, which {VALUES} cannot hold")
    files = encode_files(print_model(graph), info | {call.INFO_KEY: asdict(trace.call)}, others)
    return files | {VALUES: EncodedValues(tensors)}


def _record(argument: Node, value: Any, inputs: Container[str]) -> Record:
    """Keep exact values only of the model's own tensors and of 0-dim settings. Any other may be a user's input."""
    name = str(argument.target)
    is_own = name not in inputs and (is_weight(argument) or "_buffers_" in name)
    return record_of(name, value, is_private=not is_own and torch.is_tensor(value) and value.dim() > 0)


class _Symbols:
    """Our names for Dynamo's symbols: S0, S1, ... in order of appearance."""

    def __init__(self, graph: Graph, ties: Mapping[str, str]) -> None:
        sizes = [size for node in arguments_of(graph) for size in _traced_shape(node) if isinstance(size, torch.SymInt)]
        found = {str(size.node.expr): int(concrete(size)) for size in sizes if size.node.expr.is_symbol}
        untied = {symbol: ties.get(f"S{index}", f"S{index}") for index, symbol in enumerate(found)}
        numbered = {name: f"S{index}" for index, name in enumerate(dict.fromkeys(untied.values()))}
        self.names = {symbol: numbered[name] for symbol, name in untied.items()}
        self.examples = {self.names[symbol]: size for symbol, size in found.items()}

    def expression(self, size: torch.SymInt) -> str:
        return _DYNAMO_SYMBOL.sub(lambda symbol: self.names.get(symbol[0], symbol[0]), str(size.node.expr))

    def spell(self, size: int | torch.SymInt) -> int | str:
        if isinstance(size, torch.SymInt) and set() < set(map(str, size.node.expr.free_symbols)) <= self.names.keys():
            return self.expression(size)
        return int(concrete(size))


def _traced_shape(argument: Node) -> tuple[int | torch.SymInt, ...]:
    return tuple(getattr(argument.meta.get("example_value"), "shape", ()))


def _printable_copy(trace: Trace, symbols: _Symbols) -> Graph:
    """Return a copy of the graph that has each function's spelling, and tensors as its only arguments."""
    graph = Graph()
    copies = _copy_arguments(trace, symbols, graph)
    for node in (node for node in trace.graph.nodes if node.op != "placeholder"):
        args, kwargs = map_arg(node.args, copies.__getitem__), map_arg(node.kwargs, copies.__getitem__)
        if node.target is torch.Size:
            copies[node] = tuple(args[0]) if isinstance(args[0], list | tuple) else args[0]
        else:
            copy = copies[node] = graph.create_node(node.op, node.target, args, kwargs, node.name)
            copy.meta |= {"spelling": _spelling(node), "module": traced_module(node)}
    return graph


def _copy_arguments(trace: Trace, symbols: _Symbols, graph: Graph) -> dict[Node, Any]:
    """Return what stands for each of Dynamo's arguments. A size is read off a tensor that has it, or is a literal.

    GraphNet would pass a size argument as a tensor, and its validator cannot trace a graph that slices by one.
    """
    copies, axes, sizes = dict[Node, Any](), dict[int | str, tuple[Node, int]](), dict[str, Node]()
    for node, value in trace.arguments.items():
        if (annotation := annotation_of(value)) != "torch.SymInt":
            copy = copies[node] = graph.create_node(node.op, node.target, name=node.name)
            copy.meta |= {"spelling": annotation, "module": None}
            for axis, length in enumerate(_traced_shape(node)):
                axes.setdefault(symbols.spell(length), (copy, axis))
    for node in (node for node in trace.arguments if node not in copies and node.users):
        example = node.meta.get("example_value")
        size = symbols.expression(example) if isinstance(example, torch.SymInt) else ""
        if size in axes and size not in sizes:
            sizes[size] = graph.create_node("call_method", "size", axes[size], name=node.name)
            sizes[size].meta |= {"spelling": None, "module": None}
        copies[node] = sizes.get(size, trace.arguments[node])
    return copies


def _spelling(node: Node) -> str | None:
    target = node.target
    if (
        node.op in ("call_method", "output")
        or target is getattr
        or (is_operator(target) and target is not operator.index)
    ):
        return None
    if not isinstance(target, str):
        short = bare_name(target).removeprefix("fft_").removeprefix("linalg_").removeprefix("special_")
        for path in (*(f"{home}.{short}" for home in _HOMES), qualified_name(target)):
            if callables.tensor_function(path) is target:
                return path
    raise UsageError(
        f"the model uses {bare_name(target)}, which is no plain tensor operation, so no sample can hold it"
    )
