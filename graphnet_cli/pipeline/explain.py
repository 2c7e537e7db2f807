"""A conversion told step by step, as plain records."""

from torch.fx import Node

from graphnet_cli.explanation import Explanation, Step
from graphnet_cli.options import dtype_name
from graphnet_cli.pipeline.convert import ConvertedSample
from graphnet_cli.sample.model_printer import print_statement, variable


def explain(conversion: ConvertedSample) -> Explanation:
    steps = tuple(_step(node, conversion) for node in conversion.candidate.plan)
    return Explanation(conversion.result, steps, conversion.original.describe_sizes())


def _step(node: Node, conversion: ConvertedSample) -> Step:
    plan, call = conversion.candidate.plan, conversion.original.typed.calls[node]
    decision = plan[node]
    added = conversion.candidate.rewritten.casts.get(node, [])
    casts = [f"{variable(cast.all_input_nodes[0])} to {dtype_name(cast.args[1])}" for cast in added]
    return Step(
        node=variable(node),
        op=call.name,
        line=node.meta["location"].line,
        source=print_statement(node),
        operands=tuple(dtype_name(decision.casts.get(item, plan[item].value_dtype)) for item in call.floats),
        dtype=dtype_name(decision.dtype),
        reason=decision.reason,
        casts=tuple(casts),
        literals=tuple(f"{old:g} becomes {new:g}" for old, new in decision.literals.items()),
        error=conversion.assessment.comparison.errors.get(node) if conversion.assessment else None,
        is_input=node.op == "placeholder",
    )
