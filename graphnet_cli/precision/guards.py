"""Find the places where a sample guards its own precision: a tiny eps, or an upcast before a square or a sum."""

from collections.abc import Iterator
from functools import cache
from itertools import islice

import torch
from torch.fx import Node

from graphnet_cli.graph.flow import reachable
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import HALF_DTYPES, Call

_GUARDING = families.names("add sub rsub clamp clamp_min maximum max where masked_fill")
_LOGARITHMS = families.names("log log2 log10")
_EPS_ERROR = 0.05  # float16 holds 1e-6 to within 2%, and 1e-7 only to within 19%


def eps_paths(typed: TypedGraph, target: torch.dtype) -> dict[Node, tuple[Node, float]]:
    """Map each node on a path that is guarded by an eps too small for the target, to that guard and its eps.

    Raising the eps would change the result. The path runs back over the functions of one operand that make the
    small value, and on to the logarithm or the division that it protects.
    """
    paths: dict[Node, tuple[Node, float]] = {}
    walked_back: set[Node] = set()  # guards may share a path, and each stretch is walked once
    walked_on: set[Node] = set()
    for call in typed.float_operations:
        lost = [number for number in _guards(call, typed) if _is_lost(number, target)]
        if lost:
            path = [call.node]
            if call.name not in families.EPS_IN_OPERAND_DTYPE:
                path += [*_before(call, typed, walked_back), *_after(call, typed, walked_on)]
            for member in path:
                paths.setdefault(member, (call.node, lost[0]))
    return paths


def is_own_upcast(call: Call, typed: TypedGraph) -> bool:
    """Return True for the `.float()` that opens an RMSNorm, and for `sum(dtype=torch.float32)`."""
    if not call.floats or call.dtype is None or call.dtype in HALF_DTYPES:
        return False
    if call.name in families.REDUCTIONS:
        return isinstance(call.value("dtype"), torch.dtype)
    if not call.is_cast or call.name == "type_as":
        return False
    return call.dtype == torch.float64 or any(
        user.name in families.SQUARES
        or user.name in families.REDUCTIONS
        or (user.name == "mul" and user.arguments.get("input") is user.arguments.get("other"))
        for user in readers(call.node, typed)
    )


def deliberately_wide(typed: TypedGraph) -> set[Node]:
    """Find what a sample that was saved in a half type upcasts, and computes from that until it casts down again."""
    found: set[Node] = set()
    for node, call in typed.calls.items():
        if call.dtype is None or call.dtype in HALF_DTYPES:
            continue
        others = [
            operand for operand, dtype in call.floats.items() if dtype not in HALF_DTYPES and operand not in found
        ]
        is_layer = call.name in families.HEAVY or any(typed.root[operand].op == "placeholder" for operand in others)
        if len(others) < len(call.floats) and not (others and is_layer):
            found.add(node)
    return found


def kept_upcasts(typed: TypedGraph) -> set[Node]:
    """Find what stays float32 after `model.half()`: each upcast, and what is computed from it until it is cast back.

    Traced in float32, the way back reads `.to(torch.float32)` too. It is told by its operand, which is wide already.
    """
    found: set[Node] = set()
    for call in typed.float_operations:
        if call.dtype is None or call.dtype in HALF_DTYPES:
            continue
        wide = [operand in found for operand in call.floats]
        if call.name in ("float", "double"):
            is_wide = True
        elif call.is_cast:
            is_wide = call.names_a_dtype and bool(wide) and not any(wide)
        elif call.name in families.HEAVY:
            is_wide = bool(wide) and all(wide)
        else:
            is_wide = any(wide) or (bool(wide) and call.names_a_dtype)
        if is_wide:
            found.add(call.node)
    return found


def is_bare_upcast(call: Call) -> bool:
    """Return True for a cast of an argument that is only returned. Made low, such a piece would do no work at all."""
    is_upcast = call.is_cast and call.name != "type_as" and call.dtype not in (None, *HALF_DTYPES)
    of_argument = any(operand.op == "placeholder" for operand in call.floats)
    return is_upcast and of_argument and all(user.op == "output" for user in call.node.users)


def without_autocast(typed: TypedGraph) -> dict[Node, Node]:
    """Map each call that runs with autocast switched off to the node that switched it off.

    Calls that take such a result to an output count too, since autocast would not round it until a matmul reads it.
    """
    scopes: list[Node | None] = []
    found: dict[Node, Node] = {}
    for node, call in typed.calls.items():
        if call.name == "enter_autocast":
            scopes.append(None if call.value("enabled") in (True, None) else node)
        elif call.name == "exit_autocast":
            del scopes[-1:]
        elif scopes and scopes[-1] and (call.dtype or call.floats) and node.op != "output":
            found[node] = scopes[-1]
    for call in _after_the_last_matmul(typed) if found else ():
        switch = next((found[operand] for operand in call.floats if operand in found), None)
        if switch and not call.is_cast:
            found.setdefault(call.node, switch)
    return found


def _after_the_last_matmul(typed: TypedGraph) -> list[Call]:
    before: set[Node] = set()
    for call in reversed(typed.float_operations):
        if call.name in families.HEAVY or call.node in before:
            before.update((call.node, *call.floats))
    return [call for call in typed.float_operations if call.node not in before and call.node.op != "output"]


def upcast_residuals(upcasts: list[Call], typed: TypedGraph) -> dict[Node, Call]:
    """Map each float32 sum that can stay wide with no added cast to the upcast that reads it.

    In a transformer, `x + layer(x)` is float32 whenever `x` is, so a wide `x` saves the upcast of every layer's norm.
    """
    sums = {
        source: upcast
        for upcast in upcasts
        for source, dtype in upcast.floats.items()
        if upcast.is_cast and dtype == upcast.dtype and typed.calls[source].name == "add"
    }
    return {
        source: upcast
        for source, upcast in sums.items()
        if all(user is upcast or user.name in families.PROMOTING for user in readers(source, typed))
        and not typed.is_written_after(source)
    }


def with_views(node: Node, typed: TypedGraph) -> set[Node]:
    calls = typed.calls
    return reachable([node], lambda base: (x for x in base.users if calls[x].is_view and calls[x].view_of is base))


def readers(node: Node, typed: TypedGraph) -> list[Call]:
    """List the calls that read a value, directly or through views."""
    views = with_views(node, typed)
    return [call for view in views for user in view.users.keys() - views if view in (call := typed.calls[user]).floats]


def _guards(call: Call, typed: TypedGraph) -> Iterator[float]:
    if not call.dtype:
        return
    if call.name in families.EPS_IN_OPERAND_DTYPE and isinstance(call.value("eps"), float):
        yield call.value("eps")
    elif call.name in _GUARDING:
        yield from call.numbers()
        yield from (float(typed.known[item]) for item in call.floats if _is_known_scalar(item, typed))


def _is_known_scalar(node: Node, typed: TypedGraph) -> bool:
    return node in typed.known and typed.known[node].numel() == 1


@cache
def _is_lost(number: float, target: torch.dtype) -> bool:
    if not 0 < abs(number) < torch.finfo(target).tiny:
        return False
    return abs(torch.tensor(number, dtype=target).item() - number) > _EPS_ERROR * abs(number)


def _variables(call: Call, typed: TypedGraph) -> Iterator[Node]:
    return (operand for operand in call.floats if not _is_known_scalar(operand, typed))


def _before(guard: Call, typed: TypedGraph, walked: set[Node]) -> Iterator[Node]:
    pending = list(_variables(guard, typed))
    while pending:
        call = typed.calls[pending.pop()]
        if call.node not in walked:
            walked.add(call.node)
            if _has_one_variable(call, typed) and call.name not in families.HEAVY:
                yield call.node
                pending += _variables(call, typed)


def _after(guard: Call, typed: TypedGraph, walked: set[Node]) -> Iterator[Node]:
    pending = [guard.node]
    while pending:
        node = pending.pop()
        for user in (typed.calls[user] for user in node.users) if node not in walked else ():
            if user.dtype and user.name not in families.HEAVY:
                yield user.node
                if _has_one_variable(user, typed) and user.name not in _LOGARITHMS:
                    pending.append(user.node)
        walked.add(node)


def _has_one_variable(call: Call, typed: TypedGraph) -> bool:
    return len(list(islice(_variables(call, typed), 2))) == 1
