"""Check a graph against the kernel contracts, so that what CUDA would refuse fails on any machine."""

from torch.fx import Node

from graphnet_cli.diagnostics import Finding
from graphnet_cli.graph.findings import finding_at, line_of
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops.contracts import first_breach
from graphnet_cli.options import dtype_name
from graphnet_cli.sample.model_printer import variable


def check_contracts(typed: TypedGraph) -> Finding | None:
    for call in typed.calls.values():
        if breach := first_breach(call):
            history = [_history(breach.operand, typed)] if breach.operand else []
            return finding_at(call, breach.contract.code, breach.message, *history, breach.contract.symptom)
    return None


def _history(operand: Node, typed: TypedGraph) -> str:
    """Say where an operand took its dtype, such as `bias is float32 since line 29 (to)`."""
    origin = typed.calls[operand]
    while not origin.is_cast and (same := [item for item, dtype in origin.floats.items() if dtype == origin.dtype]):
        origin = typed.calls[same[0]]
    state = f"{variable(operand)} is {dtype_name(origin.dtype)}"
    if origin.node.op != "placeholder":
        return f"{state} since {line_of(origin.node)} ({origin.node.meta.get('spelling') or origin.name})"
    return f"{state} in its meta file" if origin.node is operand else f"{state} as the argument {origin.node.target} is"
