"""Describe a conversion step by step, as plain records for `graphnet explain`."""

from dataclasses import replace

import torch
from torch.fx import Node

from graphnet_cli.blame.record import Rerun
from graphnet_cli.blame.timing import time_both
from graphnet_cli.diagnostics import Code
from graphnet_cli.explanation import Explanation, Overflow, Peak, Step, Timing
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.options import dtype_name
from graphnet_cli.pipeline.convert import ConvertedSample
from graphnet_cli.pipeline.diagnosis import first_overflow, overflow_of
from graphnet_cli.pipeline.layers import layers_of, modules_of
from graphnet_cli.run.interpreter import Crash
from graphnet_cli.sample.model_printer import print_statement, variable
from graphnet_cli.verify.expected import WORTH_A_PEAK


def explain(conversion: ConvertedSample, timed_on: torch.device | None = None) -> Explanation:
    typed, rerun = conversion.original.typed, conversion.check.deciding
    errors, shares = (rerun.errors_with_choices, _shares(rerun)) if rerun else ({}, {})
    modules, layers, peaks = modules_of(typed), layers_of(typed), _peaks(conversion)
    steps = tuple(
        replace(
            _step(node, conversion, modules[node], layers[node]),
            error=errors.get(node),
            share=shares.get(node, 0.0),
            peak=peaks.get(node),
        )
        for node in conversion.candidate.plan
    )
    timing = _timing(conversion, timed_on) if timed_on else None
    return Explanation(conversion.result, steps, conversion.original.describe_sizes(), _overflow(conversion), timing)


def _shares(rerun: Rerun) -> dict[Node, float]:
    """Return each node's share of the error. Among near ties it is the choice's, though it shows only later."""
    if rerun.code is not Code.NEAR_TIES:
        return {} if rerun.overflow else rerun.shares
    rest = max(map(rerun.metric.share, rerun.given_choices.values()))
    return {next(iter(rerun.differing_choices)): max(1 - (rest / rerun.share) ** 2, 0.0)}


def _step(node: Node, conversion: ConvertedSample, module: str | None, layer: str) -> Step:
    plan, calls = conversion.candidate.plan, conversion.original.typed.calls
    call, decision = calls[node], plan[node]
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
        is_input=node.op == "placeholder",
        module=module,
        layer=layer,
    )


def _peaks(conversion: ConvertedSample) -> dict[Node, Peak]:
    """Return each value's peak. Values that hold a mask's fill are left out: the conversion has another there."""
    if not (rerun := conversion.unrepaired.deciding):
        return {}
    pair, end, is_drawn = conversion.check.pair, torch.finfo(rerun.metric.dtype).max, rerun.case.kind != "real"
    return {
        node: Peak(
            size,
            end / size,
            is_bound=size <= WORTH_A_PEAK or (is_drawn and node.op == "placeholder"),
            is_rounded=pair.is_rounded(node),
        )
        for node, size in rerun.reference.peaks.items()
        if size and node not in pair.incomparable
    }


def _overflow(conversion: ConvertedSample) -> Overflow | None:
    """Return the first overflow of the conversion or, if it has none, the one that repair has cured."""
    for found in (conversion.check, conversion.unrepaired):
        if found.code and (rerun := found.deciding) and rerun.evidence.overflowed:
            is_repaired = found is not conversion.check and bool(conversion.result.repairs)
            return Overflow(variable(first_overflow(rerun)), overflow_of(rerun), is_repaired)
    return None


def _timing(conversion: ConvertedSample, device: torch.device) -> Timing | str:
    found = conversion.check
    if not found.reruns:
        return "the graphs cannot be run"
    case = [rerun.case for rerun in found.reruns if rerun.case.kind != "benchmark"][-1]  # at the sizes of `--dim`
    try:
        return time_both(
            Arguments(found.pair.original, case, device), found.pair.converted, found.pair.partners, found.metric.dtype
        )
    except Crash as crash:
        return f"{crash.call.name} raises: {crash}"
