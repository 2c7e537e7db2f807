"""A conversion told step by step, as plain records."""

import re
from dataclasses import replace

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Code
from graphnet_cli.explanation import Explanation, Overflow, Peak, Step, Timing
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.options import dtype_name
from graphnet_cli.pipeline.convert import ConvertedSample
from graphnet_cli.pipeline.diagnosis import diagnose
from graphnet_cli.run.interpreter import Crash
from graphnet_cli.sample.model_printer import print_statement, variable
from graphnet_cli.sample.modules import module_of
from graphnet_cli.verify.rerun.expected import WORTH_A_PEAK
from graphnet_cli.verify.rerun.shares import error_shares
from graphnet_cli.verify.rerun.timing import time_both


def explain(conversion: ConvertedSample, timed_on: torch.device | None = None) -> Explanation:
    typed, assessment = conversion.original.typed, conversion.assessment
    errors = assessment.comparison.errors if assessment else {}
    shares = error_shares(typed, errors, assessment.reference.rms) if assessment else {}
    modules, peaks = _modules(typed), _peaks(conversion)
    steps = tuple(
        replace(
            _step(node, conversion, modules[node]),
            error=errors.get(node),
            share=shares.get(node, 0.0),
            peak=peaks.get(node),
        )
        for node in conversion.candidate.plan
    )
    timing = _timing(conversion, timed_on) if timed_on else None
    return Explanation(conversion.result, steps, conversion.original.describe_sizes(), _overflow(conversion), timing)


def _step(node: Node, conversion: ConvertedSample, module: str | None) -> Step:
    plan, calls = conversion.candidate.plan, conversion.original.typed.calls
    call, decision = calls[node], plan[node]
    added = conversion.candidate.rewritten.casts.get(node, [])
    casts = [f"{variable(cast.all_input_nodes[0])} to {dtype_name(cast.args[1])}" for cast in added]
    # Layers that repeat differ in the indices of their paths. Without paths, they are alike in operands and shape.
    surroundings = [calls[item].name for item in call.floats], getattr(call.result, "shape", None)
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
        is_input=node.op == "placeholder",
        module=module,
        layer=repr((call.name, re.sub(r"\b\d+\b", "*", module) if module else surroundings)),
    )


def _modules(typed: TypedGraph) -> dict[Node, str | None]:
    """In GraphNet's samples only weights name modules. A call without one is "after" the latest that feeds it."""
    found: dict[Node, str | None] = {}
    for node in typed.calls:
        placed = [item for item in typed.calls[node].floats if found[item]]
        before = found[max(placed, key=typed.index.__getitem__)] if placed else None
        found[node] = module_of(node) or (before and f"after {before.removeprefix('after ')}")
    return found


def _peaks(conversion: ConvertedSample) -> dict[Node, Peak]:
    """At the recorded scale of the weights, as range is judged. A changed constant is no value of the conversion."""
    if not conversion.unrepaired:
        return {}
    reference, pair = conversion.unrepaired.reference, conversion.candidate.pair
    end, is_drawn = torch.finfo(conversion.unrepaired.dtype).max, not reference.draws[0].is_real
    return {
        node: Peak(
            size,
            end / size,
            is_bound=size <= WORTH_A_PEAK or (is_drawn and node.op == "placeholder"),
            is_rounded=pair.is_rounded(node),
        )
        for node, size in reference.peaks.items()
        if size and node not in pair.incomparable
    }


def _overflow(conversion: ConvertedSample) -> Overflow | None:
    """The result's own; failing that, the one that repair has cured."""
    for assessment in filter(None, (conversion.assessment, conversion.unrepaired)):
        is_of_range = assessment.code in (Code.NON_FINITE, Code.OUT_OF_RANGE_WHEN_DRAWN)
        if is_of_range and assessment.evidence.overflowed and (finding := diagnose(assessment)):
            node = assessment.comparison.overflow or conversion.original.typed.graph.output_node()
            is_repaired = assessment is not conversion.assessment and bool(conversion.result.repairs)
            return Overflow(variable(node), finding, is_repaired)
    return None


def _timing(conversion: ConvertedSample, device: torch.device) -> Timing | str:
    if not (assessment := conversion.assessment):
        return "the graphs cannot be run"
    pair, arguments = assessment.pair, Arguments(conversion.original, assessment.reference.draws[0], device)
    try:
        return time_both(arguments, pair.converted, pair.partners, assessment.dtype)
    except Crash as crash:
        return f"{crash.call.name} raises: {crash}"
