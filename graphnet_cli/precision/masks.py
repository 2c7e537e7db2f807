"""Find mask constants: huge numbers that mean "minus infinity", and may be replaced by any other huge number.

- A magnitude of 1e30 or more is one whatever is done with it.
- A smaller one, such as -1e9, is one only if it ends in a softmax or its like, which gives 0 for either number.

They stay finite, since `0 * -inf` is NaN, and take half the dtype's range, so that a score can be added.
"""

import math
from functools import cache

import torch
from torch.fx import Node

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import Call, numbers_in
from graphnet_cli.ops.contracts import MASKS
from graphnet_cli.thresholds import INFINITE

_SCALING = families.names("add sub rsub mul")
_UNMASKING = families.names("softmax softmin sigmoid exp exp2 tanh logsumexp")
# A huge number that goes into one of these comes out huge, or not at all.
_CARRYING = (
    families.REARRANGING
    | families.FILLING
    | families.BOUNDING
    | _SCALING
    | families.names("div neg triu tril max min amax amin maximum minimum baddbmm dropout")
)
_FLOAT32_MAX = torch.finfo(torch.float32).max

Replacements = dict[float, float]


@cache
def mask_limit(target: torch.dtype) -> float:
    return torch.finfo(target).max / 2


def _stands_for_infinity(number: float) -> bool:
    return INFINITE <= abs(number) < math.inf


def replaced_data(number: float, target: torch.dtype) -> float:
    """Return an element of a tensor's literal `data` as the target should hold it: -1e38 is -32752 in float16."""
    limit = mask_limit(target)
    return math.copysign(limit, number) if abs(number) > limit and _stands_for_infinity(number) else number


def find_replacements(typed: TypedGraph, target: torch.dtype) -> dict[Node, Replacements]:
    """Map each call that has mask constants too large for the target to the numbers that can stand in for them."""
    limit = mask_limit(target)
    large = {call.node: numbers for call in typed.float_operations if (numbers := _literals_above(limit, call))}
    is_doubtful = any(abs(number) < INFINITE for numbers in large.values() for number in numbers)
    masking = _mask_builders(typed, limit) if is_doubtful else set()
    found = {}
    for node, numbers in large.items():
        pairs = {number: _replacement(typed.calls[node], number, target, node in masking) for number in numbers}
        if replacements := {old: new for old, new in pairs.items() if new != old}:
            found[node] = replacements
    return found


def _literals_above(limit: float, call: Call) -> list[float]:
    return [number for number in numbers_in(call.arguments) if limit < abs(number) < math.inf]


def _replacement(call: Call, number: float, target: torch.dtype, builds_mask: bool) -> float:
    largest, limit = torch.finfo(target).max, mask_limit(target)
    if call.name in families.BOUNDING:
        return math.copysign(min(abs(number), largest), number)
    if call.name in ("lt", "le", "gt", "ge") and INFINITE <= abs(number) < _FLOAT32_MAX:
        return math.copysign(limit / 2, number)  # it tells masks from values, and must stay between them
    takes_masks = call.name in families.FILLING or call.name in families.COMPARISONS or call.name in _SCALING
    return math.copysign(limit, number) if builds_mask or (takes_masks and _stands_for_infinity(number)) else number


def _mask_builders(typed: TypedGraph, limit: float) -> set[Node]:
    """Find the calls that can put a huge constant into a value, where its exact size then shows in no output."""
    from_matmul: set[Node] = set()
    for call in typed.float_operations:
        if call.name in families.HEAVY or not from_matmul.isdisjoint(call.floats):
            from_matmul.add(call.node)
    builders: set[Node] = set()
    size_matters: set[Node] = set()  # by root, the memory of which a later call needs the true values
    for call in reversed(typed.float_operations):
        is_hidden = typed.root[call.node] not in size_matters
        # Scores times a constant are scaled, not masked: they differ from one another by more, too.
        builds = call.name in families.FILLING or (call.name in _SCALING and call.node not in from_matmul)
        if builds and is_hidden:
            builders.add(call.node)
        size_matters.update(typed.root[operand] for operand in _needed_in_full(call, is_hidden, limit))
    return builders


def _needed_in_full(call: Call, is_hidden: bool, limit: float) -> list[Node]:
    """List the operands for which one huge number does not do as well as another."""
    if call.name in families.ATTENTION:
        return [operand for operand in call.floats if operand not in map(call.arguments.get, MASKS)]
    carries = call.is_view or call.is_cast or call.name in _CARRYING
    tests_for_a_mask = call.name in families.COMPARISONS and not _literals_above(limit, call)  # as `mask < 0` does
    return [] if call.name in _UNMASKING or tests_for_a_mask or (carries and is_hidden) else list(call.floats)
