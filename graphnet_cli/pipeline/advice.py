"""Write the `help:` of a row: what this user can do about it, with the values filled in.

A user of `convert` has flags and rules, but writes no line of the result. A user of `validate` can edit the conversion,
but has no rules. A sample of statistics has no trained weights to fall back on. A user's own model has no `model.py`.
"""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from decimal import ROUND_CEILING, Context
from fnmatch import fnmatchcase

import torch
from torch.fx import Node

from graphnet_cli.blame.choices import is_choice
from graphnet_cli.blame.outputs import result_nodes
from graphnet_cli.check.check import Check
from graphnet_cli.diagnostics import CURES, Code, Location
from graphnet_cli.graph.flow import leading_to, sources
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.inputs.cases import elements_of
from graphnet_cli.pipeline.diagnosis import node_at
from graphnet_cli.results import Result, Verdict
from graphnet_cli.rules.printer import print_override
from graphnet_cli.rules.resolved import ResolvedRules
from graphnet_cli.rules.ruleset import Override
from graphnet_cli.sample.model_printer import variable
from graphnet_cli.sample.modules import enclosing_modules
from graphnet_cli.sample.sample import names_of
from graphnet_cli.thresholds import LEAST_LOW_FLOPS, NEAR_MISS

_OF_RANGE = (Code.NON_FINITE, Code.OUT_OF_RANGE_WHEN_DRAWN)
_OF_ERROR = (Code.INACCURATE, Code.CHAOTIC)
_ON_REAL_VALUES: dict[str | None, str] = {
    Code.CHAOTIC: "use it as it is, since rounding these weights alone causes such an error",
    Code.NO_SIGNAL: "capture it again, with inputs on which the model returns something",
    Code.ORIGINAL_NON_FINITE: "capture it again, with inputs on which the model itself is finite",
}
_CONVERT_IT = "let `graphnet convert` look for a cure, on the original"
_FORCE_IT_LOW = "see in `graphnet explain` what keeps its matmuls in float32; an override can make them `low`"
_UNTRIED = " (not tried)"
_ELEMENTS_TO_TRY_A_RULE = 2**26  # about a second; a rule for a larger graph is offered as not tried
_SAVE_IT = "save these lines as a new file, and give that to --rules"


def with_help_for_convert(
    row: Result, found: Check, rules: ResolvedRules, has_searched: bool, passes_with: Callable[[ResolvedRules], bool]
) -> Result:
    """Give a row of `convert` its help. `passes_with` converts the sample again, to try the rules that it is given."""
    if not row.code:
        return row
    if row.code == Code.NOT_CONVERTED:
        return _with_ways(row, [_FORCE_IT_LOW])
    is_a_miss = row.verdict is Verdict.FAILED or row.code == Code.OUT_OF_RANGE_WHEN_DRAWN
    if (is_a_miss or row.code == Code.CHAOTIC) and found.reruns and not has_searched:
        repair = "drop --no-repair, so that graphnet looks for the nodes to keep in float32"
        return _with_ways(row, [repair, *_by_flags(found)])
    if is_a_miss and found.reruns:
        row = _with_no_cure_found(row)
    typed = found.pair.original.typed
    ways = _by_flags(found) if is_a_miss else _in_general(row) + _by_flags(found)
    is_tried = elements_of(typed) * len(found.reruns) <= _ELEMENTS_TO_TRY_A_RULE
    for key, nodes, what in _rules_to_offer(row, found, is_a_miss):
        names = tuple(map(variable, nodes))
        own, up_to = (names, ()) if key == "node" else ((), names)
        override = Override("*", None, own, wide=True, origin=Location(""), up_to=up_to)
        if not is_tried or passes_with(replace(rules, overrides=(*rules.overrides, override))):
            cost = _cost(leading_to(typed, nodes) if up_to else nodes, typed)
            ways.append(f"keep {what} in float32{cost}{'' if is_tried else _UNTRIED}")
            rule = print_override(rules.source, row.sample, row.dtype, key, names)
            return replace(row, help=f"{'; or '.join(ways)}: {_SAVE_IT}", rule=rule)
    if not ways and is_a_miss and found.reruns:
        return _with_ways(row, ["keep this sample in float32"])
    return _with_ways(row, ways or _in_general(row))


def _rules_to_offer(row: Result, found: Check, is_a_miss: bool) -> Iterator[tuple[str, list[Node], str]]:
    """Yield overrides that may cure the row, the cheapest first: each as its key, its nodes, and in words."""
    typed = found.pair.original.typed
    if row.code == Code.NEAR_TIES:
        yield "up_to", _last_of(_tied_choices(found), typed), "all that leads to such choices"
    elif row.code in _OF_RANGE and (beyond := _beyond_the_range(found)):
        yield "up_to", _last_of(beyond, typed), "all up to the last value out of range"
    elif is_a_miss and (blamed := node_at(row.file, row.line, row.source, found.pair)):
        if row.code not in (*_OF_RANGE, *_OF_ERROR):
            yield "node", [blamed], "this line"
        elif blamed.op != "output":  # the line only shows what earlier roundings have done
            yield "up_to", [blamed], "all that leads to this line"
    if is_a_miss and found.deciding:
        results = zip(found.deciding.of_graph.results, result_nodes(typed), strict=False)
        if missed := {node for result, node in results if node and result.is_miss}:
            yield "up_to", _last_of(missed, typed), "all that leads to the results that miss"


def with_help_for_validate(row: Result, found: Check) -> Result:
    if not row.code or row.evidence == "static":
        return row
    ways, typed = _in_general(row), found.pair.original.typed
    if row.dtype == "float32" and row.verdict is Verdict.FAILED:
        return _with_ways(row, ["mend this line: the sample fails as it is, before any conversion"])
    if row.code == Code.NEAR_TIES:
        cost = _cost(leading_to(typed, _tied_choices(found)), typed)
        ways.append(f"keep all that leads to such choices in float32{cost}: `graphnet convert` prints the rule")
    elif row.code in (Code.CRASH, *_OF_ERROR, *_OF_RANGE):
        ways.append(_CONVERT_IT + (", with --dtype bf16" if _bfloat16_would_hold(found) else ""))
    return _with_ways(row, ways + _by_tolerance(found, "--tolerance"))


def with_help_for_a_model(row: Result, found: Check) -> Result:
    """Give a row of `api.half` or `graphnet half` its help. Both always search for a cure."""
    if row.code not in (Code.CRASH, Code.NON_FINITE, Code.INACCURATE):
        return row
    if row.code == Code.INACCURATE:
        ways = ["give `api.half` a metric that measures the outputs you use", *_by_tolerance(found, "a tolerance of")]
    else:
        ways = ["keep the module of this line in float32, by naming it under `module` in an override of the rules"]
    if _bfloat16_would_hold(found):
        ways.append(f"use bf16, which has the range of float32{_UNTRIED}")
    return _with_ways(_with_no_cure_found(row), ways)


def _with_ways(row: Result, ways: list[str]) -> Result:
    return replace(row, help="; or ".join(ways))


def _with_no_cure_found(row: Result) -> Result:
    note = f"repair found no cure that keeps half of the FLOPs and weights in {row.dtype}"
    return replace(row, notes=(*row.notes, note))


def _in_general(row: Result) -> list[str]:
    way = CURES[Code(str(row.code))]
    way = _ON_REAL_VALUES.get(row.code, way) if row.values == "real" else way
    if row.code == Code.NO_SIGNAL and row.evidence == "cuda":
        return [way, "rule out a GPU that computes nothing, with --device cpu"]
    return [way]


def _by_flags(found: Check) -> list[str]:
    ways = [f"use --dtype bf16, which has the range of float32{_UNTRIED}"] if _bfloat16_would_hold(found) else []
    return ways + _by_tolerance(found, "--tolerance")


def _bfloat16_would_hold(found: Check) -> bool:
    """True if range is the trouble. bfloat16 has fewer digits, so it cannot cure `log(1 - p)` once p rounds to 1."""
    rerun = found.deciding
    if found.metric.dtype != torch.float16 or not rerun or found.code not in (*_OF_RANGE, Code.INACCURATE):
        return False
    return found.code is Code.OUT_OF_RANGE_WHEN_DRAWN or rerun.exceeds_range or bool(rerun.underflow)


def _by_tolerance(found: Check, flag: str) -> list[str]:
    """Offer a tolerance that passes, with room so that repair stays out. One of 1 or more would pass mere noise."""
    if found.code not in _OF_ERROR:
        return []
    metric, needed = found.metric, [0.0]
    for output in (output for rerun in found.reruns for output in rerun.evidence.results):
        if off := output.deviation:
            by_element = off.worst_element / metric.worst_element  # its bound grows with the tolerance
            needed += [off.error, by_element * metric.ruin_tolerance if by_element > NEAR_MISS else 0.0]
        needed.append(output.part.error if output.part.share > 1 else 0.0)
    least = max(needed) / NEAR_MISS
    tolerance = float(Context(2, ROUND_CEILING).create_decimal(least)) if math.isfinite(least) else least
    return [f"accept this error with {flag} {tolerance:g}"] if metric.tolerance < tolerance < 1 else []


def _tied_choices(found: Check) -> set[Node]:
    """Return the choices that differ, and all others by the same function: that those met no tie is luck."""
    typed = found.pair.original.typed
    names = {typed.calls[node].name for rerun in found.reruns for node in rerun.differing_choices}
    return {call.node for call in typed.float_operations if call.name in names and is_choice(call)}


def _beyond_the_range(found: Check) -> set[Node]:
    """Return the values that do not fit, and their users, for which they could not be cast either."""
    typed, end = found.pair.original.typed, torch.finfo(found.metric.dtype).max
    large = {node for rerun in found.reruns for node in rerun.peaks_above(end / (1 + found.metric.tolerance))}
    users = (call.node for call in typed.float_operations if not large.isdisjoint(call.floats))
    return large.union(user for user in users if user.op != "output")


def _last_of(nodes: set[Node], typed: TypedGraph) -> list[Node]:
    """Return the nodes that lead to none of the others, which is all that `up_to` has to name."""
    edges = sources(typed)
    earlier = leading_to(typed, [source for node in nodes for source in edges[node]])
    return sorted(nodes - earlier, key=typed.index.__getitem__)


def _cost(nodes: Collection[Node], typed: TypedGraph) -> str:
    if not typed.flops:
        return ""
    share = sum(typed.calls[node].flops for node in nodes) / typed.flops
    too_much = ", so that `validate` fails it as not converted" if 1 - share < LEAST_LOW_FLOPS else ""
    return f", which takes {share:.1%} of the FLOPs{too_much}"


def idle_overrides(rules: ResolvedRules, typed: TypedGraph) -> list[str]:
    """Warn of each override that names this sample and matches nothing in it, which is likely a typo."""
    overrides = [rule for rule in rules.overrides if rule.sample != "*"]
    nodes = typed.calls if overrides else ()
    names = {name for node in nodes for name in names_of(node)}
    paths = {path for node in nodes for path in enclosing_modules(node)}
    return [
        f"no {kind} is named {pattern}, as the override at {rule.origin} has it"
        for rule in overrides
        for kind, patterns, known in (("node", (*rule.nodes, *rule.up_to), names), ("module", rule.modules, paths))
        for pattern in patterns
        if pattern not in known and not any(fnmatchcase(name, pattern) for name in known)
    ]
