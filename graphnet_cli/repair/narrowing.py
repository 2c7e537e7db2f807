"""Narrow a cure to a few nodes that a person can read, as delta debugging does."""

from collections.abc import Mapping
from dataclasses import replace

from torch.fx import Node

from graphnet_cli.repair.trials import Trial, Trials


def narrowed(best: Trial, at: int, shares: Mapping[Node, float], trials: Trials) -> Trial:
    """Drop each half of the cure at `at` in turn, the less blamed first; then each quarter, and so on."""
    # A step that changes no file needs no rerun, so there is room for more steps than reruns.
    steps_left = min(2 * trials.reruns_left, trials.spare_reruns)
    size = len(best.candidate.cures[at].nodes)
    while size > 1:
        size = (size + 1) // 2
        nodes = sorted(best.candidate.cures[at].nodes, key=trials.typed.index.__getitem__)
        parts = [nodes[start : start + size] for start in range(0, len(nodes), size)]
        for part in sorted(parts, key=lambda part: sum(shares.get(node, 0.0) for node in part))[:steps_left]:
            steps_left, cures = steps_left - 1, best.candidate.cures
            rest = replace(cures[at], nodes=cures[at].nodes.difference(part))
            found = trials.attempt((*cures[:at], rest, *cures[at + 1 :])) if rest.nodes else None
            if found and trials.holds(found) and not _is_a_loss(found, best):
                best = found
    return best


def _is_a_loss(found: Trial, best: Trial) -> bool:
    """True if a narrower cure needs more casts, as a gap in a wide stretch does, or brings back the tail's trouble."""
    adds_casts = found.candidate.low_flops <= best.candidate.low_flops and found.candidate.casts > best.candidate.casts
    return adds_casts or found.has_a_troubled_tail > best.has_a_troubled_tail
