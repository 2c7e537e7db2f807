"""Make findings that point at a node."""

from torch.fx import Node

from graphnet_cli.diagnostics import Code, Finding
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops.calls import Call
from graphnet_cli.sample.model_printer import print_statement
from graphnet_cli.sample.modules import module_of


def finding_at(call: Call, code: Code, message: str, *notes: str) -> Finding:
    node = call.node
    notes += (f"in the module {module}",) if (module := module_of(node)) else ()
    return Finding(code, message, node.meta.get("location"), call.name, print_statement(node), notes)


def failure_of(typed: TypedGraph, code: Code, prefix: str = "") -> Finding | None:
    """Return a finding at the call whose result could not be inferred, or None if all could."""
    if typed.failure is None:
        return None
    node, problem = typed.failure
    return finding_at(typed.calls[node], code, prefix + problem)


def line_of(node: Node) -> str:
    """Return a label such as `line 31`, or the node's name in a graph that has no source."""
    return f"line {node.meta['location'].line}" if "location" in node.meta else node.name
