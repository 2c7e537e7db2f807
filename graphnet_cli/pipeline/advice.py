"""What a row of `convert` says beyond its verdict: help that fits the run, and notes on the rules."""

from dataclasses import replace
from fnmatch import fnmatchcase

from graphnet_cli.diagnostics import Code
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.results import Result
from graphnet_cli.rules.resolved import ResolvedRules
from graphnet_cli.sample.modules import enclosing_modules
from graphnet_cli.sample.sample import names_of

_FOR_REPAIR = (Code.CRASH, Code.NON_FINITE, Code.INACCURATE, Code.OUT_OF_RANGE_WHEN_DRAWN)
_OF_RANGE = (Code.NON_FINITE, Code.OUT_OF_RANGE_WHEN_DRAWN)
_ON_REAL_VALUES: dict[str | None, str] = {
    Code.CHAOTIC: "raise --tolerance: these weights cannot be rounded with less error",
    Code.NO_SIGNAL: "capture it with other inputs; and check that the device computes",
    Code.ORIGINAL_NON_FINITE: "capture it with inputs on which the model itself is finite",
}


def with_fitting_help(row: Result, was_repaired: bool | None) -> Result:
    """`was_repaired` is None where repair is not on offer, as in `validate`."""
    ways, notes = [_ON_REAL_VALUES.get(row.code, row.help) if row.values == "real" else row.help], row.notes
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
