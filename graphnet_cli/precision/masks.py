"""Mask constants: huge numbers that mean "minus infinity", and may be replaced by any other huge number.

They stay finite, since `0 * -inf` is NaN, and take half the dtype's range, so that a score can be added.
"""

import math
from functools import cache

import torch
from torch.fx import Node

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import Call, leaves

_SCALING = ("add", "sub", "rsub", "mul")
_UNMASKING = ("softmax", "sigmoid", "exp", "tanh", "logsumexp")
_FLOAT32_MAX = torch.finfo(torch.float32).max

Replacements = dict[float, float]


@cache
def mask_limit(target: torch.dtype) -> float:
    return torch.finfo(target).max / 2


def is_surely_mask(number: float) -> bool:
    """No measurement is this large, whatever is done with it."""
    return math.isfinite(number) and (number <= -1e9 or number >= 1e30)


def replaced_data(number: float, target: torch.dtype) -> float:
    """A value of a tensor's literal `data`, as the target should hold it."""
    limit = mask_limit(target)
    return math.copysign(limit, number) if abs(number) > limit and is_surely_mask(number) else number


def may_be_replaced(call: Call, number: float) -> bool:
    """Whether any converter, ours or not, has reason to change this literal."""
    takes_masks = call.name in families.FILLING | families.BOUNDING | families.COMPARISONS or call.name in _SCALING
    return takes_masks and abs(number) > mask_limit(torch.float16)


def find_replacements(typed: TypedGraph, target: torch.dtype) -> dict[Node, Replacements]:
    """For each call with a literal that the target cannot hold and need not, what can stand in for it."""
    found = {}
    measured = set(typed.graph.find_nodes(op="placeholder"))  # and what depends on them, unlike masks and positions
    limit = mask_limit(target)
    for call in typed.float_operations:
        node = call.node
        if not measured.isdisjoint(call.floats):
            measured.add(node)
        written = [
            value
            for name, value in call.arguments.items()
            if name in families.VALUE_PARAMETERS and type(value) is not Node
        ]
        if not written:
            continue
        large = [value for value in leaves(written) if type(value) in (int, float) and limit < abs(value) < math.inf]
        pairs = {number: _replacement(call, number, target, node in measured) for number in large}
        if replacements := {old: new for old, new in pairs.items() if new != old}:
            found[node] = replacements
    return found


def _replacement(call: Call, number: float, target: torch.dtype, measured: bool) -> float:
    largest, limit = torch.finfo(target).max, mask_limit(target)
    if call.name in families.BOUNDING:
        return math.copysign(min(abs(number), largest), number)
    if call.name in ("lt", "le", "gt", "ge"):
        # A threshold that tells masks from values must stay between them; one at the mask must move with it.
        threshold = limit if abs(number) >= _FLOAT32_MAX else limit / 2
        return math.copysign(threshold, number) if is_surely_mask(number) else number
    if call.name in families.FILLING or call.name in families.COMPARISONS:
        is_mask = number < 0 or is_surely_mask(number)
    else:
        is_mask = call.name in _SCALING and (is_surely_mask(number) or (not measured and not 0 < number < 1e9))
    return math.copysign(limit, number) if is_mask else number


def fill_thresholds(typed: TypedGraph) -> dict[Node, float]:
    """For each value that may hold mask fill, the magnitude from which an element is fill."""
    replacements = find_replacements(typed, torch.float16)
    thresholds: dict[Node, float] = {}
    for node, call in typed.calls.items():
        if not (call.dtype or call.floats) or call.name in families.HEAVY or call.name in _UNMASKING:
            continue
        is_literal = node.op == "placeholder" and call.dtype and node in typed.known
        own = typed.known[node].flatten().tolist() if is_literal else call.numbers()
        masks = [*replacements.get(node, ()), *(x for x in own if is_surely_mask(x) or x == -math.inf)]
        inherited = [thresholds.get(item) or thresholds.get(typed.root[item]) for item in call.floats]
        if found := [abs(mask) / 2 for mask in masks] + list(filter(None, inherited)):
            thresholds[node] = min(found)
            if call.writes:
                thresholds.setdefault(typed.root[node], min(found))
    return thresholds
