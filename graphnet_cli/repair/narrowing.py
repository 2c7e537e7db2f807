"""Narrow a cure to a few nodes that a person can read, as delta debugging does."""

from collections import Counter
from dataclasses import replace

from torch.fx import Node

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.inputs.draws import elements_of
from graphnet_cli.repair.trials import JudgedCandidate, Trials

# Narrowing only makes a cure neater, so it stops once its reruns have made this many elements.
_MOST_ELEMENTS = 2**28


def affordable_steps(typed: TypedGraph) -> int:
    return _MOST_ELEMENTS // max(elements_of(typed), 1)


def narrowed(best: JudgedCandidate, at: int, blamed: Counter[Node], trials: Trials) -> JudgedCandidate:
    """Drop each half of the cure at `at` in turn, the less blamed first; then each quarter, and so on."""
    # A step that changes no file needs no rerun, so there is room for more steps than reruns.
    steps_left = min(2 * trials.reruns_left, affordable_steps(trials.typed))
    size, scale = len(best.cures[at].nodes), best.assessment.scale
    while size > 1:
        size = (size + 1) // 2
        nodes = sorted(best.cures[at].nodes, key=trials.typed.index.__getitem__)
        parts = [nodes[start : start + size] for start in range(0, len(nodes), size)]
        for part in sorted(parts, key=lambda part: sum(blamed[node] for node in part))[:steps_left]:
            steps_left -= 1
            rest = replace(best.cures[at], nodes=best.cures[at].nodes.difference(part))
            found = trials.attempt((*best.cures[:at], rest, *best.cures[at + 1 :]), scale) if rest.nodes else None
            if found and trials.holds(found) and not _only_adds_casts(found, best):
                best = found
    return best


def _only_adds_casts(found: JudgedCandidate, best: JudgedCandidate) -> bool:
    """A gap in a wide stretch takes a cast down and one up again."""
    return found.candidate.low_flops <= best.candidate.low_flops and found.candidate.casts > best.candidate.casts
