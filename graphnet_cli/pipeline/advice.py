"""What a row of `convert` says beyond its verdict: help that fits the run, and notes on the rules."""

from dataclasses import replace
from fnmatch import fnmatchcase

from graphnet_cli.diagnostics import Code
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.results import Result
from graphnet_cli.rules.resolved import ResolvedRules
from graphnet_cli.sample.sample import names_of

_FOR_REPAIR = (Code.CRASH, Code.NON_FINITE, Code.INACCURATE, Code.OUT_OF_RANGE_WHEN_DRAWN)
_OF_RANGE = (Code.NON_FINITE, Code.OUT_OF_RANGE_WHEN_DRAWN)


def with_fitting_help(row: Result, was_repaired: bool | None) -> Result:
    """`was_repaired` is None where repair is not on offer, as in `validate`."""
    ways, notes = [row.help], row.notes
    if row.code in _FOR_REPAIR and row.evidence != "static":
        if was_repaired is None:
            ways.append("let `graphnet convert` convert the original")
        elif not was_repaired:
            ways.append("drop --no-repair")
        else:
            notes = (*notes, f"repair found no cure that keeps half of the FLOPs and weights in {row.dtype}")
    if row.code in _OF_RANGE and row.dtype == "float16":
        ways.append("use bf16, which has the range of float32")
    return replace(row, help="; or ".join(filter(None, ways)) or None, notes=notes)


def idle_overrides(rules: ResolvedRules, typed: TypedGraph) -> list[str]:
    """An override for every sample may miss this one; one that names it and matches nothing is likely a typo."""
    overrides = [rule for rule in rules.overrides if rule.sample != "*"]
    names = {name for node in typed.calls for name in names_of(node)} if overrides else set()
    return [
        f"no node is named {pattern}, as the override at {rule.origin} has it"
        for rule in overrides
        for pattern in rule.nodes
        if pattern not in names and not any(fnmatchcase(name, pattern) for name in names)
    ]
