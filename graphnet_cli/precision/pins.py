"""The nodes whose precision is settled by a reason of their own, before any follows its operands."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Location
from graphnet_cli.graph.findings import line_of
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.accumulation import is_long, terms_of
from graphnet_cli.ops.calls import HALF_DTYPES, UNKNOWN, Call, TensorType, leaves
from graphnet_cli.ops.contracts import STATISTICS, Demand, contracts_of, fits, is_untested_in, takes_wide_parameters
from graphnet_cli.ops.kernels import is_described
from graphnet_cli.options import dtype_name
from graphnet_cli.precision import guards
from graphnet_cli.precision.masks import Replacements, replaced_data
from graphnet_cli.precision.positions import position_paths
from graphnet_cli.rules.resolved import ResolvedRules
from graphnet_cli.sample.modules import enclosing_modules
from graphnet_cli.sample.sample import names_of

NOTHING_KNOWN = "nothing is known of this function"
_PLAIN_FLOATS = {None, *HALF_DTYPES, torch.float32, torch.float64}


class Precision(Enum):
    LOW = auto()
    WIDE = auto()  # float32, or float64 where the sample had that
    UNCHANGED = auto()  # every operand in the very dtype it had


@dataclass(frozen=True)
class Pin:
    precision: Precision
    reason: str
    keeps_literals: bool = False  # its mask constants stay as they were written
    widens_arguments: bool = True  # an argument that only such nodes read is stored wide, which saves its cast


@dataclass(frozen=True)
class PlanConstraints:
    """What a conversion is asked for."""

    target: torch.dtype
    rules: ResolvedRules
    fixed_arguments: frozenset[Node] = frozenset()
    fixed_outputs: bool = False
    widened: frozenset[Node] = frozenset()  # by repair, with the standing of an override


Pins = Iterator[tuple[Node, Pin]]


def find_pins(
    typed: TypedGraph, constraints: PlanConstraints, masks: Mapping[Node, Replacements], guessing: bool
) -> dict[Node, Pin]:
    """The first source below that names a node decides it. Without `guessing`, what a rerun can decide is left out."""
    sources = (
        _interface(typed, constraints),
        _contracts(typed, constraints.target),
        _draws(typed, guessing),
        _overrides(typed, constraints),
        _out_of_range(typed, constraints.target, masks),
        _preserved(typed, constraints.rules),
        _listed(typed, constraints.rules, wide=True),
        _saved_in_half(typed, constraints.target),
        _kept_upcasts(typed, constraints.rules),
        _without_autocast(typed) if guessing else (),
        _guesses(typed, constraints.target) if guessing else (),
        _scalars(typed),
        _listed(typed, constraints.rules, wide=False),
        _by_family(typed, constraints.target),
    )
    pins: dict[Node, Pin] = {}
    for source in sources:
        for node, pin in source:
            pins.setdefault(node, pin)
    return pins


def _interface(typed: TypedGraph, constraints: PlanConstraints) -> Pins:
    kept = Pin(Precision.UNCHANGED, "inputs and outputs keep their dtypes")
    yield from ((argument, kept) for argument in constraints.fixed_arguments)
    if constraints.fixed_outputs:
        yield typed.graph.output_node(), kept


def _contracts(typed: TypedGraph, target: torch.dtype) -> Pins:
    for call in typed.float_operations:
        node = call.node
        if call.result is UNKNOWN:
            yield node, Pin(Precision.UNCHANGED, "its result could not be inferred")
        elif call.name in ("view", "view_copy") and call.names_a_dtype:
            yield node, Pin(Precision.UNCHANGED, "it reinterprets bits")
        elif node.op != "output" and not _PLAIN_FLOATS.issuperset((call.dtype, *call.floats.values())):
            yield node, Pin(Precision.UNCHANGED, "it works on a float type of 8 bits or fewer")
        elif _sets_its_own_dtype(call):
            yield node, Pin(Precision.UNCHANGED, "its result's dtype does not follow its operands'")
        if (terms := terms_of(call, typed.known)) and is_long(terms.most, target):
            yield node, Pin(Precision.WIDE, f"CUDA would round a sum of up to {terms.most:,} terms at every step")
        for contract in contracts_of(call):
            if contract.demand is Demand.NO_HALF:
                yield node, Pin(Precision.WIDE, f"contract '{contract.name}': {contract.demand.value}")
        types = (call.result, *(typed.calls[operand].result for operand in node.all_input_nodes))
        if node.op != "output" and any(type(value) is TensorType and value.dtype.is_complex for value in types):
            yield node, Pin(Precision.WIDE, "complex values have no half kernels to rely on")


def _draws(typed: TypedGraph, guessing: bool) -> Pins:
    """Some kernels that read an operand, such as dropout's, draw the same in any dtype. Only a rerun can tell."""
    for call in typed.float_operations:
        if call.is_random and (guessing or not call.floats):
            yield call.node, Pin(Precision.UNCHANGED, "another dtype may draw other random numbers")


def _sets_its_own_dtype(call: Call) -> bool:
    """As `float_power` does, which always answers in float64."""
    differs = call.dtype and call.floats and call.dtype not in call.floats.values()
    return bool(differs) and not call.is_cast and not call.names_a_dtype and call.node.op != "output"


def _overrides(typed: TypedGraph, constraints: PlanConstraints) -> Pins:
    yield from ((node, Pin(Precision.WIDE, "widened by repair", keeps_literals=True)) for node in constraints.widened)
    for rule in reversed(constraints.rules.overrides):
        pin = Pin(Precision.WIDE if rule.wide else Precision.LOW, f"override, by {rule.origin}", rule.wide)
        names, patterns = set(rule.nodes), [name for name in rule.nodes if not name.isidentifier()]
        for node in typed.calls:
            is_named = not names.isdisjoint(names_of(node)) or any(_matches(node, pattern) for pattern in patterns)
            if is_named or any(fnmatchcase(path, glob) for glob in rule.modules for path in enclosing_modules(node)):
                yield node, pin


def _matches(node: Node, pattern: str) -> bool:
    return any(fnmatchcase(name, pattern) for name in names_of(node))


def _out_of_range(typed: TypedGraph, target: torch.dtype, masks: Mapping[Node, Replacements]) -> Pins:
    for call in typed.float_calls:
        node = call.node
        if node.op == "placeholder" and node in typed.known:
            numbers = [replaced_data(number, target) for number in typed.known[node].flatten().tolist()]
        elif call.name in families.POSITION_ORIGINS and not call.floats:
            numbers = [value for value in map(call.value, ("start", "end")) if isinstance(value, int | float)]
        elif node.op == "placeholder":
            continue
        else:
            numbers = [number for number in call.numbers() if number not in masks.get(node, ())]
            scalars = [typed.known[item] for item in call.floats if item in typed.known and not typed.known[item].dim()]
            numbers += [replaced_data(float(scalar), target) for scalar in scalars]
        if large := [number for number in numbers if not fits(number, target)]:
            yield node, Pin(Precision.WIDE, f"{large[0]:g} does not fit {dtype_name(target)}")


def _preserved(typed: TypedGraph, rules: ResolvedRules) -> Pins:
    def keep(path: list[Node], calls: list[Call], origin: Location) -> Pins:
        yield from ((node, Pin(Precision.WIDE, f"preserved parameter, by {origin}")) for node in path)
        for call in calls:
            is_parameter = takes_wide_parameters(call) and any(call.arguments.get(name) in path for name in STATISTICS)
            if not is_parameter and not call.is_cast and call.node.op != "output":
                yield call.node, Pin(Precision.WIDE, f"reads a parameter preserved by {origin}")

    for call in typed.float_calls if rules.preserved_names else typed.float_operations:
        node = call.node
        for rule in rules.preserved_names if node.op == "placeholder" else ():
            if _matches(node, rule.pattern):
                yield from keep(_with_aliases(node, typed), list(guards.readers(node, typed)), rule.origin)
        for parameter, origin in rules.preserved_arguments.get(call.name, {}).items():
            for operand in leaves(call.arguments.get(parameter)):
                if isinstance(operand, Node) and operand in call.floats and (path := _back_to_argument(operand, typed)):
                    yield from keep(path, [call], origin)


def _back_to_argument(node: Node, typed: TypedGraph) -> list[Node]:
    """The views and casts between an argument of the graph and `node`, both included; empty if it is computed."""
    path = [node]
    while (call := typed.calls[path[-1]]).floats and (call.is_view or call.is_cast):
        path.append(call.view_of or next(iter(call.floats)))
    return path if path[-1].op == "placeholder" else []


def _with_aliases(node: Node, typed: TypedGraph) -> list[Node]:
    found = [node]
    for value in found:
        found += [user for user in value.users if typed.calls[user].is_view and typed.calls[user].view_of is value]
    return found


def _listed(typed: TypedGraph, rules: ResolvedRules, wide: bool) -> Pins:
    precision, label = (Precision.WIDE, "FP32-only") if wide else (Precision.LOW, "low-precision")
    for call in typed.float_operations:
        if (rule := rules.functions.get(call.name)) and rule.wide == wide:
            yield call.node, Pin(precision, f"{label} function, by {rule.origin}")


def _saved_in_half(typed: TypedGraph, target: torch.dtype) -> Pins:
    """Such a sample has made its own choices, and converting it to its own dtype should not move its outputs."""
    if not any(call.dtype in HALF_DTYPES for call in typed.float_calls):
        return
    wide = guards.deliberately_wide(typed)
    for call in typed.float_calls:
        if call.node in wide:
            yield call.node, Pin(Precision.WIDE, "the sample widens this from a half type")
        elif call.dtype == target and (call.is_cast or all(dtype == target for dtype in call.floats.values())):
            yield call.node, Pin(Precision.LOW, f"already {dtype_name(target)}")


def _without_autocast(typed: TypedGraph) -> Pins:
    for node, switch in guards.without_autocast(typed).items():
        if typed.calls[node].dtype not in HALF_DTYPES:
            yield node, Pin(Precision.WIDE, f"autocast is switched off at {line_of(switch)}")


def _kept_upcasts(typed: TypedGraph, rules: ResolvedRules) -> Pins:
    if rules.keep_upcasts:
        kept = Pin(Precision.WIDE, f"within the sample's upcast, kept by {rules.keep_upcasts}", widens_arguments=False)
        yield from ((node, kept) for node in guards.kept_upcasts(typed))
    for node in typed.graph.output_node().all_input_nodes:
        if guards.is_bare_upcast(typed.calls[node]):
            yield node, Pin(Precision.WIDE, "the sample's own upcast of an argument", widens_arguments=False)


def _guesses(typed: TypedGraph, target: torch.dtype) -> Pins:
    """Shapes of computation that usually need float32, though only a measurement can show that they do."""
    for node, end in position_paths(typed).items():
        yield node, Pin(Precision.WIDE, f"position arithmetic, into {typed.calls[end].name} at {line_of(end)}")
    for node, (guard, eps) in guards.eps_paths(typed, target).items():
        yield node, Pin(Precision.WIDE, f"guarded at {line_of(guard)} by {eps:g}, which {dtype_name(target)} loses")
    for call in typed.float_operations:
        if guards.is_own_upcast(call, typed):
            yield call.node, Pin(Precision.WIDE, "the sample's own upcast")
            if residual := guards.upcast_residual(call, typed):
                yield residual, Pin(Precision.WIDE, f"a sum that the sample upcasts at {line_of(call.node)}")


def _scalars(typed: TypedGraph) -> Pins:
    """A 0-dim tensor does not widen what it is combined with, so it can keep its dtype and need no cast."""
    scalars: set[Node] = set()
    for call in typed.float_calls:
        is_scalar = type(call.result) is TensorType and not call.result.shape and call.dtype not in (None, *HALF_DTYPES)
        if is_scalar and scalars.issuperset(call.floats):
            scalars.add(call.node)
    # In a graph that holds nothing else, they are the data to convert.
    if any(call.node not in scalars and call.name not in ("return", "full") for call in typed.float_calls):
        yield from ((node, Pin(Precision.UNCHANGED, "a 0-dim constant, which widens nothing")) for node in scalars)


def _by_family(typed: TypedGraph, target: torch.dtype) -> Pins:
    for call in typed.float_operations:
        if call.name in families.HEAVY:
            yield call.node, Pin(Precision.LOW, "matmul, convolution and attention go low")
        elif is_untested_in(call, target):
            yield call.node, Pin(Precision.WIDE, f"PyTorch does not test this kernel in {dtype_name(target)}")
        elif not all(map(is_described, call.kernels)) and not contracts_of(call):
            yield call.node, Pin(Precision.UNCHANGED, NOTHING_KNOWN)
