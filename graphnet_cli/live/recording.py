"""A graph that Dynamo traced, and its real arguments, as the files of a sample."""

import operator
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import _get_qualified_name, map_arg

from graphnet_cli.diagnostics import UsageError
from graphnet_cli.ops.names import bare_name, is_operator
from graphnet_cli.sample import callables
from graphnet_cli.sample.constraints import print_constraints
from graphnet_cli.sample.folder import CONSTRAINTS, INPUTS, WEIGHTS, Files
from graphnet_cli.sample.model_printer import print_model
from graphnet_cli.sample.records import print_records
from graphnet_cli.sample.sample import arguments_of, encode_files
from graphnet_cli.sample.statistics import record_of

_HOMES = ("torch.nn.functional", "torch", "torch.fft", "torch.linalg", "torch.special", "math")


def record_sample(traced: Graph, values: Sequence[Any], name: str) -> Files:
    arguments = dict(zip(arguments_of(traced), map(concrete, values), strict=True))
    graph = _printable_copy(traced, arguments)
    kept = {node.target for node in arguments_of(graph)}
    arguments = {node: value for node, value in arguments.items() if node.target in kept}
    symbols, shapes = _symbolic_shapes(arguments)
    info = {"framework": "torch", "num_devices_required": 1, "num_nodes_required": 1, "model_name": name}
    others = {
        WEIGHTS: print_records(record_of(str(node.target), value) for node, value in arguments.items()),
        INPUTS: "",
        CONSTRAINTS: print_constraints(symbols, shapes),
    }
    return encode_files(print_model(graph), info | {"dynamic": bool(symbols)}, others)


def concrete(value: Any) -> Any:
    """A symbolic number's value in this trace. Asking with `int()` would fix it for good."""
    return value.node.hint if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool) else value


def _printable_copy(traced: Graph, arguments: dict[Node, Any]) -> Graph:
    """With each function's spelling, and without the sizes that tracing found to be fixed or equal to another."""
    graph, copies, sizes = Graph(), dict[Node, Any](), dict[Any, Node]()
    for node in traced.nodes:
        example = node.meta.get("example_value")
        expression = example.node.expr if node.op == "placeholder" and isinstance(example, torch.SymInt) else None
        if expression is not None and (expression.is_number or expression in sizes):
            copies[node] = sizes.get(expression, arguments[node])
            continue
        args, kwargs = map_arg(node.args, copies.__getitem__), map_arg(node.kwargs, copies.__getitem__)
        copy = copies[node] = graph.create_node(node.op, node.target, args, kwargs, node.name)
        copy.meta["spelling"] = _annotation(arguments[node]) if node.op == "placeholder" else _spelling(node)
        if expression is not None:
            sizes[expression] = copy
    return graph


def _annotation(value: Any) -> str:
    if isinstance(value, torch.nn.Parameter):
        return "torch.nn.parameter.Parameter"
    if not isinstance(value, torch.Tensor | int):
        raise UsageError(f"the graph takes a {type(value).__name__}; a sample can take only tensors and sizes")
    return "torch.Tensor" if isinstance(value, torch.Tensor) else "torch.SymInt"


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
        for path in (*(f"{home}.{short}" for home in _HOMES), _get_qualified_name(target)):
            if callables.tensor_function(path) is target:
                return path
    raise UsageError(
        f"the model uses {bare_name(target)}, which is no plain tensor operation, so no sample can hold it"
    )


def _symbolic_shapes(arguments: dict[Node, Any]) -> tuple[dict[str, int], dict[str, list[int | str]]]:
    """Our symbols with their example sizes, and each argument's shape in terms of them."""
    traced = {str(node.target): getattr(node.meta.get("example_value"), "shape", ()) for node in arguments}
    sizes = [size for shape in traced.values() for size in shape if isinstance(size, torch.SymInt)]
    examples = {str(size.node.expr): int(concrete(size)) for size in sizes if size.node.expr.is_symbol}
    names = {symbol: f"S{index}" for index, symbol in enumerate(examples)}

    def spell(size: int | torch.SymInt) -> int | str:
        symbols = {str(symbol) for symbol in size.node.expr.free_symbols} if isinstance(size, torch.SymInt) else set()
        if not isinstance(size, torch.SymInt) or not symbols or not symbols <= names.keys():
            return int(concrete(size))
        return re.sub(r"\bs\d+\b", lambda symbol: names[symbol[0]], str(size.node.expr))

    shapes = {name: [spell(size) for size in shape] for name, shape in traced.items()}
    return {names[symbol]: size for symbol, size in examples.items()}, shapes
