"""Make findings that point at a node."""

import linecache

from torch.fx import Node

from graphnet_cli.diagnostics import Code, Finding, Location
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops.calls import Call
from graphnet_cli.sample.model_printer import print_statement
from graphnet_cli.sample.modules import module_of


class UsersLine(Location):
    """A line of a user's own code, which may span many files."""


def finding_at(call: Call, code: Code, message: str, *notes: str) -> Finding:
    node = call.node
    notes += (f"in the module {module}",) if (module := module_of(node)) else ()
    location = node.meta.get("location")
    source = isinstance(location, UsersLine) and linecache.getline(location.file, location.line or 0).strip()
    return Finding(code, message, location, call.name, source or print_statement(node), notes)


def failure_of(typed: TypedGraph, code: Code, prefix: str = "") -> Finding | None:
    """Return a finding at the call whose result could not be inferred, or None if all could."""
    if typed.failure is None:
        return None
    node, problem = typed.failure
    return finding_at(typed.calls[node], code, prefix + problem)


def line_of(node: Node) -> str:
    """Return a label: `line 31` in a sample, `net.py:31` in a user's code, or else the node's name."""
    location = node.meta.get("location")
    return str(location) if isinstance(location, UsersLine) else f"line {location.line}" if location else node.name
