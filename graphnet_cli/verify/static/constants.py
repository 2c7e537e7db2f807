"""Find the constants that a conversion has changed, in its code or in a tensor's literal data.

One that stands for infinity may become any other huge number of its sign. Any other change is doubtful: the rerun
gives it to the original too, which must then compute the same outputs bit for bit.
"""

import math

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Code, Finding
from graphnet_cli.graph.program import Program
from graphnet_cli.sample.sample import arguments_of
from graphnet_cli.thresholds import HUGE, INFINITE

Changes = dict[Node, dict[float, float]]  # a node of the original -> a constant of it -> what stands in its place


def changed_data(original: Program, converted: Program) -> tuple[Changes, Finding | None]:
    """Return the huge numbers that were replaced in literal data, and the first other change that is no rounding."""
    changes: Changes = {}
    for node in arguments_of(original.typed.graph):
        before, after = (side.literals.get(str(node.target)) for side in (original, converted))
        if not before or not after or before.fields.get("data") == after.fields.get("data"):
            continue
        for old, new in zip(before.data or (), after.data or (), strict=False):
            if old == new or (after.dtype.is_floating_point and _is_rounding(old, new, after.dtype)):
                continue
            is_stand_in = after.dtype.is_floating_point and min(abs(old), abs(new)) >= HUGE and old * new > 0
            if not is_stand_in or changes.setdefault(node, {}).setdefault(old, new) != new:
                message = f"in the data of {before.name}, {old:g} has become {new:g}"
                return changes, Finding(Code.GRAPH_CHANGED, message, after.location, "argument", before.name)
    return changes, None


def doubtful(changes: Changes) -> Changes:
    finite = {node: {old: new for old, new in pairs.items() if abs(old) < INFINITE} for node, pairs in changes.items()}
    return {node: pairs for node, pairs in finite.items() if pairs}


def first_unjustified(changes: Changes, dtype: torch.dtype) -> tuple[Node, float, float] | None:
    """Find a constant that was changed though it fits the dtype. Only a rerun could show that this is harmless.

    One that fits may still be cut to half of the range, which leaves room for a sum.
    """
    largest = torch.finfo(dtype).max
    triples = ((node, old, new) for node, pairs in doubtful(changes).items() for old, new in pairs.items())
    return next(
        (
            (node, old, new)
            for node, old, new in triples
            if not (abs(old) > largest or abs(old) > abs(new) == largest / 2)
        ),
        None,
    )


def _is_rounding(old: float, new: float, dtype: torch.dtype) -> bool:
    rounded, other = torch.tensor([old, new], dtype=torch.float64).to(dtype).tolist()
    return (rounded == other and math.isfinite(rounded)) or (math.isnan(old) and math.isnan(new))
