"""Pin the nodes whose precision has a reason of its own. All other nodes later follow their operands."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cache

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Location
from graphnet_cli.graph.findings import line_of
from graphnet_cli.graph.flow import leading_to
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
from graphnet_cli.sample.sample import arguments_of, names_of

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
    target: torch.dtype
    rules: ResolvedRules
    fixed_arguments: frozenset[Node] = frozenset()
    fixed_outputs: bool = False
    widened: frozenset[Node] = frozenset()  # by repair, with the standing of an override
    casts_back: bool = False  # by repair too: the outputs leave low, as they do under a `low` override of the return


Pins = Iterator[tuple[Node, Pin]]


def find_pins(
    typed: TypedGraph, constraints: PlanConstraints, masks: Mapping[Node, Replacements], guessing: bool
) -> dict[Node, Pin]:
    """Pin each node by the first source below that names it. Without `guessing`, leave out what a rerun can decide."""
    in_order = (
        _interface(typed, constraints),
        _contracts(typed, constraints.target),
        _updates(typed),
        _draws(typed, guessing),
        _overrides(typed, constraints),
        _out_of_range(typed, constraints.target, masks),
        _preserved_by_name(typed, constraints.rules),
        _preserved_by_function(typed, constraints.rules),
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
    for source in in_order:
        for node, pin in source:
            pins.setdefault(node, pin)
    return pins


def _interface(typed: TypedGraph, constraints: PlanConstraints) -> Pins:
    kept = Pin(Precision.UNCHANGED, "inputs and outputs keep their dtypes")
    yield from ((argument, kept) for argument in constraints.fixed_arguments)
    if constraints.fixed_outputs:
        yield typed.graph.output_node(), kept


def _contracts(typed: TypedGraph, target: torch.dtype) -> Pins:
    results = ((node, call.result) for node, call in typed.calls.items() if not call.dtype)
    complexes = {node for node, result in results if type(result) is TensorType and result.dtype.is_complex}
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
        if complexes and node.op != "output" and not complexes.isdisjoint((node, *node.all_input_nodes)):
            yield node, Pin(Precision.WIDE, "complex values have no half kernels to rely on")


def _updates(typed: TypedGraph) -> Pins:
    kept = Pin(Precision.UNCHANGED, "what is updated in place cannot be cast")
    for call in typed.float_operations if typed.writers else ():
        for operand in (item for item in call.written if item is not call.writes and item in call.floats):
            yield typed.root[operand], kept
            if not takes_wide_parameters(call) or call.floats[operand] != torch.float32:
                yield call.node, kept


def _draws(typed: TypedGraph, guessing: bool) -> Pins:
    """Pin random calls. One that reads an operand, such as dropout, may draw alike in any dtype, so it is a guess."""
    for call in typed.float_operations:
        if call.is_random and (guessing or not call.floats):
            yield call.node, Pin(Precision.UNCHANGED, "another dtype may draw other random numbers")


def _sets_its_own_dtype(call: Call) -> bool:
    """Return True for a call such as `float_power`, which answers in float64 whatever its operands are."""
    differs = call.dtype and call.floats and call.dtype not in call.floats.values()
    return bool(differs) and not call.is_cast and not call.names_a_dtype and call.node.op != "output"


def _overrides(typed: TypedGraph, constraints: PlanConstraints) -> Pins:
    yield from ((node, Pin(Precision.WIDE, "widened by repair", keeps_literals=True)) for node in constraints.widened)
    if constraints.casts_back:
        yield typed.graph.output_node(), Pin(Precision.LOW, "cast back by repair")
    overrides = constraints.rules.overrides
    by_name = _nodes_by(names_of, typed) if overrides else {}
    by_module = _nodes_by(enclosing_modules, typed) if overrides else {}
    for rule in reversed(overrides):
        pin = Pin(Precision.WIDE if rule.wide else Precision.LOW, f"override, by {rule.origin}", rule.wide)
        for patterns, nodes in ((rule.nodes, by_name), (rule.modules, by_module)):
            yield from ((node, pin) for glob in patterns for name in _matching(glob, nodes) for node in nodes[name])
        if ends := [node for glob in rule.up_to for name in _matching(glob, by_name) for node in by_name[name]]:
            yield from ((node, pin) for node in leading_to(typed, ends))


def _nodes_by(labels_of: Callable[[Node], Iterable[str]], typed: TypedGraph) -> dict[str, list[Node]]:
    nodes: dict[str, list[Node]] = defaultdict(list)
    for node in typed.calls:
        for label in labels_of(node):
            nodes[label].append(node)
    return nodes


def _matching(glob: str, names: Collection[str]) -> list[str]:
    """List the names that match. A repairs file may hold thousands of plain names, which are only looked up."""
    found = [name for name in names if fnmatchcase(name, glob)] if any(mark in glob for mark in "*?[") else []
    return [glob, *found] if glob in names else found


def _out_of_range(typed: TypedGraph, target: torch.dtype, masks: Mapping[Node, Replacements]) -> Pins:
    known = ((node, value) for node, value in typed.known.items() if value.is_floating_point() and not value.dim())
    scalars = {node: replaced_data(float(value), target) for node, value in known}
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
            numbers += [scalars[operand] for operand in call.floats if operand in scalars]
        if large := [number for number in numbers if not fits(number, target)]:
            yield node, Pin(Precision.WIDE, f"{large[0]:g} does not fit {dtype_name(target)}")


def _preserved_by_name(typed: TypedGraph, rules: ResolvedRules) -> Pins:
    for argument in arguments_of(typed.graph) if rules.preserved_names else ():
        for rule in rules.preserved_names if typed.calls[argument].dtype else ():
            if any(fnmatchcase(name, rule.pattern) for name in names_of(argument)):
                aliases = dict.fromkeys(guards.with_views(argument, typed), _preserved_by(rule.origin))
                yield from aliases.items()
                for call in guards.readers(argument, typed):
                    yield from _reader_of_preserved(call, aliases, rule.origin)


def _preserved_by_function(typed: TypedGraph, rules: ResolvedRules) -> Pins:
    """Pin each argument of the graph that reaches a preserved parameter, and the views and casts on its way."""
    way_back: dict[Node, Node | None] = dict.fromkeys(arguments_of(typed.graph))
    kept: set[Node] = set()
    for call in typed.float_operations:
        if call.floats and (call.is_view or call.is_cast):
            source = call.view_of or next(iter(call.floats))
            if source in way_back:
                way_back[call.node] = source
        for parameter, origin in rules.preserved_arguments.get(call.name, {}).items():
            for operand in leaves(call.arguments.get(parameter)):
                if isinstance(operand, Node) and operand in call.floats and operand in way_back:
                    node: Node | None = operand
                    while node and node not in kept:
                        kept.add(node)
                        yield node, _preserved_by(origin)
                        node = way_back[node]
                    yield from _reader_of_preserved(call, (operand,), origin)


@cache
def _preserved_by(origin: Location) -> Pin:
    return Pin(Precision.WIDE, f"preserved parameter, by {origin}")


def _reader_of_preserved(call: Call, preserved: Container[Node], origin: Location) -> Pins:
    """Keep a call that reads a preserved parameter wide, unless its kernel takes those beside half input."""
    statistics = map(call.arguments.get, STATISTICS) if takes_wide_parameters(call) else ()
    is_parameter = any(isinstance(value, Node) and value in preserved for value in statistics)
    if not is_parameter and not call.is_cast and call.node.op != "output":
        yield call.node, Pin(Precision.WIDE, f"reads a parameter preserved by {origin}")


def _listed(typed: TypedGraph, rules: ResolvedRules, wide: bool) -> Pins:
    precision, label = (Precision.WIDE, "FP32-only") if wide else (Precision.LOW, "low-precision")
    for call in typed.float_operations:
        if (rule := rules.functions.get(call.name)) and rule.wide == wide:
            yield call.node, Pin(precision, f"{label} function, by {rule.origin}")


def _saved_in_half(typed: TypedGraph, target: torch.dtype) -> Pins:
    """Keep the choices of a sample that was saved in a half type, so that converting it to that type moves nothing."""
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
    """Pin the patterns that usually need float32, though only a measurement can show that they do."""
    for node, end in position_paths(typed).items():
        yield node, Pin(Precision.WIDE, f"position arithmetic, into {typed.calls[end].name} at {line_of(end)}")
    for node, (guard, eps) in guards.eps_paths(typed, target).items():
        yield node, Pin(Precision.WIDE, f"guarded at {line_of(guard)} by {eps:g}, which {dtype_name(target)} loses")
    upcasts = [call for call in typed.float_operations if guards.is_own_upcast(call, typed)]
    yield from ((call.node, Pin(Precision.WIDE, "the sample's own upcast")) for call in upcasts)
    for node, upcast in guards.upcast_residuals(upcasts, typed).items():
        yield node, Pin(Precision.WIDE, f"a sum that the sample upcasts at {line_of(upcast.node)}")


def _scalars(typed: TypedGraph) -> Pins:
    """Leave 0-dim constants as they are. They do not widen what they are combined with, so they need no cast."""
    scalars: set[Node] = set()
    for call in typed.float_calls:
        is_scalar = type(call.result) is TensorType and not call.result.shape and call.dtype not in (None, *HALF_DTYPES)
        if is_scalar and scalars.issuperset(call.floats):
            scalars.add(call.node)
    # In a graph that holds nothing else, they are the data to convert.
    if any(call.node not in scalars and call.name not in ("return", "full") for call in typed.float_calls):
        yield from ((node, Pin(Precision.UNCHANGED, "a 0-dim constant, which widens nothing")) for node in scalars)


def _by_family(typed: TypedGraph, target: torch.dtype) -> Pins:
    heavy = Pin(Precision.LOW, "matmul, convolution and attention go low")
    for call in typed.float_operations:
        if call.name in families.HEAVY:
            yield call.node, heavy
        elif is_untested_in(call, target):
            yield call.node, Pin(Precision.WIDE, f"PyTorch does not test this kernel in {dtype_name(target)}")
        elif not all(map(is_described, call.kernels)) and not contracts_of(call):
            yield call.node, Pin(Precision.UNCHANGED, NOTHING_KNOWN)
