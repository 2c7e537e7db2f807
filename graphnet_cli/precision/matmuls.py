"""The plan for a user's model, which is checked on a few calls and then used on others: only matmuls go low.

A sum, a position, a mask or a state that is harmless in half at 12 tokens is ruined at 2,000, and no rerun at 12 can
show that. So every value keeps its dtype, with three exceptions.

- Matmuls, convolutions and attention go low, unless a pin, the model's own upcast or a float mask keeps one wide. The
  last ones stay wide too if they cost next to nothing, so that scores keep their resolution.
- What merely passes a value from one low matmul to the next stays low. That changes no bit, and saves two casts.
- An argument that may be retyped is stored low if only low matmuls and look-ups read it. A small table beside a
  vocabulary is not: it holds positions or kinds, so its rounding is in every token, and it takes no room.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate
from typing import TypeVar

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Location
from graphnet_cli.graph.flow import leading_to
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import HALF_DTYPES, Call, TensorType, float_dtype
from graphnet_cli.precision.pins import Pin, PlanConstraints, Precision, find_pins
from graphnet_cli.precision.plan import Decision, Plan
from graphnet_cli.sample.sample import names_of
from graphnet_cli.thresholds import LAST_MATMULS

Key = TypeVar("Key")

# Beside views: each element of the result is an element of the operand, or zero.
_PASSING = families.names("getitem index_select relu clone contiguous max_pool1d max_pool2d max_pool3d")
_SIZE_QUERIES = families.TYPE_QUERIES - {"dtype", "assert_tensor_metadata"}
_SMALL_TABLES = 0.03
_NOT_STORED = "these are small tables, or are read by more than matmuls and look-ups"
_LAST = "the last matmuls cost little, and decide how fine the scores are"
_ALWAYS = Location("the plan for a user's model")


def plan_matmuls(typed: TypedGraph, constraints: PlanConstraints) -> Plan:
    target, autocasts = constraints.target, _under_autocast(typed)
    rules = replace(constraints.rules, keep_upcasts=constraints.rules.keep_upcasts or _ALWAYS)
    pins = find_pins(typed, replace(constraints, rules=rules), {}, guessing=True)
    matmuls = [call for call in typed.float_operations if call.name in families.HEAVY and call.floats]
    wide = {
        names_of(call.node)[-1]: reason  # all matmuls of one weight have one name, and so one precision
        for call in matmuls
        if call.node not in autocasts and (reason := _why_wide(call, pins[call.node]))
    }
    wide = dict.fromkeys(last_matmuls(typed, LAST_MATMULS), _LAST) | wide
    low = {call.node for call in matmuls if names_of(call.node)[-1] not in wide}
    wanted_low = _wanted_low(typed, low, pins)
    plan: Plan = {}
    for call in typed.float_calls:
        node = call.node
        given_low = {item for item in call.floats if item in plan and plan[item].value_dtype == target}
        if node in low:
            casts = {item: target for item in call.floats if item not in given_low}
            plan[node] = Decision(target, "matmul, convolution and attention go low", casts=casts)
        elif node.op == "placeholder" and node in wanted_low:
            plan[node] = Decision(target, "only low matmuls and look-ups read it")
        elif any(call.floats[item] != target for item in given_low):
            plan[node] = Decision(target, "it only passes on a low value")
        else:
            dtype = call.dtype or max(call.floats.values(), key=lambda dtype: dtype.itemsize)
            usual = _NOT_STORED if node.op == "placeholder" else "it stays as it was"
            plan[node] = Decision(
                dtype, wide.get(names_of(node)[-1], pins[node].reason if _is_ruled(node, pins) else usual)
            )
            continue
        if node not in wanted_low and isinstance(call.result, TensorType):
            own = autocasts.get(node, call.dtype)
            plan[node].held_as = None if own == target else own
    return plan


def is_look_up(call: Call) -> bool:
    return call.name in ("embedding", "embedding_bag", "getitem", "index_select") and not call.is_view


def last_matmuls(typed: TypedGraph, share: float) -> list[str]:
    """Return the names of the cheapest matmuls that no other follows, within this share of the FLOPs and weights."""
    matmuls, flops = [call for call in typed.float_operations if call.name in families.HEAVY], Counter[str]()
    for call in matmuls:
        flops[names_of(call.node)[-1]] += call.flops
    arguments = (call for call in typed.float_calls if call.node.op == "placeholder")
    weights = {name: call.result.numel for call in arguments for name in names_of(call.node)[1:]}
    earlier, size = leading_to(typed, [item for call in matmuls for item in call.floats]), sum(weights.values())
    last = (names_of(call.node)[-1] for call in matmuls if call.node not in earlier)
    costs = {name: max(flops[name] / (typed.flops or 1), weights.get(name, 0) / (size or 1)) for name in last}
    return _smallest(costs, share)


def _smallest(sizes: Mapping[Key, float], room: float) -> list[Key]:
    keys = sorted(sizes, key=sizes.__getitem__)
    return [key for key, total in zip(keys, accumulate(map(sizes.__getitem__, keys)), strict=True) if total < room]


def _why_wide(call: Call, pin: Pin) -> str | None:
    if pin.precision is not Precision.LOW:
        return pin.reason
    if call.written or {call.dtype, *call.floats.values()} != {torch.float32}:
        return "it works in place, or in a dtype that the model chose"
    if _adds_a_float_mask(call):
        return "its float mask would have to go low with it"
    return None


def _adds_a_float_mask(call: Call) -> bool:
    """True if the call adds a float mask or bias. Half would round a positional bias, and `finfo.min` to -inf."""
    if call.name == "baddbmm":
        return bool(call.value("beta"))
    return call.name == "scaled_dot_product_attention" and float_dtype(call.value("attn_mask")) is not None


def _wanted_low(typed: TypedGraph, matmuls: set[Node], pins: dict[Node, Pin]) -> set[Node]:
    """Return the values whose every user would round them anyway."""
    found, small = set[Node](), _small_tables(typed)

    def takes_it_low(user: Call, value: Node) -> bool:
        if value not in user.floats:
            return user.name in _SIZE_QUERIES
        if is_look_up(user) and value.op == "placeholder":
            return _is_free(user.node, pins) and value not in small
        return user.node in matmuls or (user.node in found and _passes_on(user))

    for call in reversed(typed.float_calls):
        node, users = call.node, [typed.calls[user] for user in call.node.users]
        is_read = any(node in user.floats for user in users)
        if is_read and (_is_free(node, pins) or _changes_nothing(call)) and not typed.is_written_after(node):
            found |= {node} if all(takes_it_low(user, node) for user in users) else set()
    return found


def _small_tables(typed: TypedGraph) -> set[Node]:
    """Return the smallest tables, as many as make up a small share of all arguments, but never the vocabulary."""
    tables = {item: None for call in typed.float_operations if is_look_up(call) for item in call.floats}
    sizes = {node: typed.calls[node].result.nbytes for node in tables if node.op == "placeholder"}
    largest = max(sizes, key=sizes.__getitem__, default=None)
    if largest and any(typed.calls[user].name == "embedding" for user in largest.users):
        del sizes[largest]
    return set(_smallest(sizes, _SMALL_TABLES * typed.argument_bytes))


def _passes_on(call: Call) -> bool:
    return (
        len(call.floats) == 1 and not call.written and (call.is_view or call.name in _PASSING or _changes_nothing(call))
    )


def _changes_nothing(call: Call) -> bool:
    """Return True for a cast such as `weight.to(x.dtype)`, which in a float32 model hands back its operand."""
    return call.is_cast and {call.dtype, *call.floats.values()} == {torch.float32}


def _is_ruled(node: Node, pins: dict[Node, Pin]) -> bool:
    return node in pins and pins[node].precision is Precision.WIDE


def _is_free(node: Node, pins: dict[Node, Pin]) -> bool:
    return node not in pins or pins[node].precision is Precision.LOW


def _under_autocast(typed: TypedGraph) -> dict[Node, torch.dtype]:
    """Return the calls in the model's own `torch.autocast`, with its dtype. Inference sees float32 there."""
    scopes: list[torch.dtype | None] = []
    found: dict[Node, torch.dtype] = {}
    for node, call in typed.calls.items():
        if call.name == "enter_autocast":
            default = torch.get_autocast_dtype(call.value("device_type"))
            scopes.append(None if call.value("enabled") is False else call.value("dtype") or default)
        elif call.name == "exit_autocast":
            del scopes[-1:]
        elif call.is_cast and len(call.floats) == 1:
            pass  # it names its own dtype, as `.float()` does
        elif scopes and scopes[-1] and scopes[-1] in HALF_DTYPES:
            found[node] = scopes[-1]
    return found
