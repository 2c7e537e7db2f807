"""Print a `torch.fx.Graph` as `model.py`.

fx's own printer is not used: it changes the case of arguments, respells private functions, and writes
`pow(-2, x)` as `-2 ** x`.
"""

import math
import operator
from typing import Any

import torch
from torch.fx import Graph, Node

from graphnet_cli.sample import operators, syntax


def print_model(graph: Graph) -> str:
    arguments, body = ["self"], []
    dead_after = last_uses(graph)
    for node in graph.nodes:
        if node.op == "placeholder":
            annotation = node.meta.get("spelling")
            arguments.append(f"{node.target}: {annotation}" if annotation else node.target)
            continue
        body.append(print_statement(node))
        freed = [variable(dead) for dead in dead_after[node] if dead.target is not operator.setitem]
        if freed and node.op != "output":
            body[-1] += f";  {' = '.join(freed)} = None"
    uses_math = any((node.meta.get("spelling") or "").startswith("math.") for node in graph.nodes)
    return (
        "import math\n\n" * uses_math
        + "import torch\nfrom torch import device, inf, nan\n\n\n"
        + "class GraphModule(torch.nn.Module):\n    def forward(\n"
        + "".join(f"        {argument},\n" for argument in arguments)
        + "    ):\n"
        + "".join(f"        {line}\n" for line in body)
    )


def last_uses(graph: Graph) -> dict[Node, list[Node]]:
    """Return, for each node, the values that are dead once it has run."""
    seen: set[Node] = set()
    dead_after = {}
    for node in reversed(graph.nodes):
        dead = [operand for operand in node.all_input_nodes if operand not in seen]
        seen.update(dead)
        dead_after[node] = dead if node.users else [*dead, node]
    return dead_after


def variable(node: Node) -> str:
    return str(node.target) if node.op == "placeholder" else node.name


def print_statement(node: Node) -> str:
    args = node.args
    if node.op == "placeholder":
        return variable(node)
    if node.op == "output":
        return f"return {_print(args[0])}"
    if node.target is operator.setitem:
        return f"{_print(args[0])}[{_print(args[1])}] = {_print(args[2])}"
    if callable(node.target) and node.target in operators.IN_PLACE_SYMBOL:
        # Through a new name, since `size += 1` must leave the earlier value alone.
        symbol = operators.IN_PLACE_SYMBOL[node.target]
        return f"{node.name} = {_print(args[0])};  {node.name} {symbol} {_print(args[1])}"
    return f"{node.name} = {_print_call(node)}"


def _print_call(node: Node) -> str:
    target, args = node.target, node.args
    if isinstance(target, str):
        return f"{_print(args[0])}.{target}({_print_arguments(args[1:], node)})"
    if target in operators.BINARY_SYMBOL:
        return f"{_print_operand(args[0])} {operators.BINARY_SYMBOL[target]} {_print_operand(args[1])}"
    if target in operators.UNARY_SYMBOL:
        return operators.UNARY_SYMBOL[target] + _print_operand(args[0])
    if target is operator.getitem:
        return f"{_print_operand(args[0])}[{_print(args[1])}]"
    if target is getattr:
        return f"{_print(args[0])}.{args[1]}"
    return f"{node.meta.get('spelling') or target.__name__}({_print_arguments(args, node)})"


def _print_arguments(args: tuple[Any, ...], node: Node) -> str:
    return ", ".join([*map(_print, args), *(f"{key}={_print(value)}" for key, value in node.kwargs.items())])


def _print_operand(value: Any) -> str:
    text = _print(value)
    return f"({text})" if text.startswith("-") else text


def _print(value: Any) -> str:
    match value:
        case Node():
            return variable(value)
        case tuple():
            return f"({', '.join(map(_print, value))}{',' * (len(value) == 1)})"
        case list():
            return f"[{', '.join(map(_print, value))}]"
        case slice():
            return f"slice({_print(value.start)}, {_print(value.stop)}, {_print(value.step)})"
        case torch.device():
            index = "" if value.index is None else f", index={value.index}"
            return f'device(type="{value.type}"{index})'
        case float() if not math.isfinite(value):
            return str(value)
    return syntax.print_literal(value)
