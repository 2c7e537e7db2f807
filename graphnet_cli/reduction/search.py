"""Grow a part around the blamed call until it fails, then halve away what it does not need, as delta debugging does.

Units are named by their place in the graph.
"""

from collections.abc import Iterator, Sequence

from torch.fx import Node

from graphnet_cli.graph.flow import sources
from graphnet_cli.ops.calls import TensorType, leaves
from graphnet_cli.reduction.sides import Sides
from graphnet_cli.reduction.trials import PartTrials

# Trying every piece of a part takes as many trials as it has pieces. Once those would make this many elements, which
# takes a CPU about a minute, only its two ends are tried.
_MOST_ELEMENTS = 2**32
_NEARBY = 64  # units on either side, which is about a layer
_ELEMENTS_OF_A_CALL = 2**17  # reading, planning and checking a call take about as long as making this many


class PartSearch:
    def __init__(self, trials: PartTrials) -> None:
        self.trials, self.anchor = trials, trials.sides.anchor
        self.feeders, self.costs = _feeders(trials.sides), _costs(trials.sides)
        self.part = list(range(len(self.costs)))
        self.with_values = False
        self.tried: set[tuple[tuple[int, ...], bool]] = set()
        self.elements_left = _MOST_ELEMENTS
        self.is_thorough = True

    def run(self, first_off: Node | None) -> None:
        if self._grow(self.trials.sides.unit_of(first_off)):
            self._shrink()
            if self.with_values:
                self._fails(self.part, with_values=False)  # a last chance to do without them

    def _grow(self, first_off: int | None) -> bool:
        """Widen the window around the blamed call until it fails.

        If that call only magnifies drift, all calls before it are needed. Then a window around `first_off`, the first
        call that is beyond the tolerance, may fail much sooner.
        """
        forms = (False, True) if self.trials.may_need_values else (False,)
        blamed, everything = self.anchor, len(self.part)
        for anchor, farthest in ((blamed, _NEARBY), (first_off, everything), (blamed, everything)):
            self.anchor = anchor
            if any(self._fails(window, with_values) for window in self._windows(farthest) for with_values in forms):
                return True
        self.anchor = None  # the cause is not around the blamed call
        return any(self._fails(self.part, with_values) for with_values in forms)

    def _windows(self, farthest: int) -> Iterator[list[int]]:
        if self.trials.sides.difference and self.trials.sides.anchor is None:
            yield []
        elif self.anchor is not None:
            related = self._related(self.part)
            at, reach = related.index(self.anchor), 0
            while reach < 2 * min(len(related), farthest):
                # With the anchor last, its error is the output's, and no later call can damp it.
                for end in (at, at + reach):
                    yield self._related(related[max(at - reach, 0) : end + 1])
                reach = 2 * reach or 1

    def _shrink(self) -> None:
        size, has_shrunk = len(self.part), True
        while size > 1 or has_shrunk:  # without one call, another may no longer be needed
            size, has_shrunk = (size + 1) // 2 or 1, False
            pieces = [self.part[start : start + size] for start in range(0, len(self.part), size)]
            self.is_thorough = len(pieces) * self._cost(self.part) <= self.elements_left
            inner = pieces[1:-1] if self.is_thorough else []
            for piece in (*pieces[-1:], *pieces[:1], *inner):
                rest = self._related([unit for unit in self.part if unit not in piece or unit == self.anchor])
                if 0 < len(rest) < len(self.part) and self._fails(rest, self.with_values):
                    has_shrunk = self.is_thorough

    def _fails(self, units: list[int], with_values: bool) -> bool:
        if (key := (tuple(units), with_values)) in self.tried:
            return False
        # Most faults show in the blamed call alone, and then no other cut needs its values.
        nearby = sorted(self.part, key=lambda unit: abs(unit - (self.anchor or 0))) if self.tried else []
        self.tried.add(key)
        self.elements_left -= self._cost(units)
        if not self.trials.fails(units, with_values, nearby):
            return False
        self.part, self.with_values = units, with_values
        return True

    def _related(self, units: list[int]) -> list[int]:
        """Keep the units that the blamed call reaches, and the units that feed any of those."""
        if self.anchor is None:
            return units
        found = {self.anchor}
        for unit in units:
            found.update([unit] * (not found.isdisjoint(self.feeders[unit])))
        for unit in reversed(units):
            found.update(self.feeders[unit] if unit in found else ())
        return [unit for unit in units if unit in found]

    def _cost(self, units: Sequence[int]) -> int:
        return sum(self.costs[unit] for unit in units)


def _feeders(sides: Sides) -> list[set[int]]:
    """List for each unit the units whose values it reads, also by way of a cast that is no unit."""
    unit_of = {node: at for at, unit in enumerate(sides.units) for node in unit}
    feeders: list[set[int]] = [set() for _ in sides.units]
    stands_for: dict[Node, set[int]] = {}
    for node, read in sources(sides.leader.typed).items():
        stands_for[node] = set[int]().union(*(stands_for[source] for source in read))
        if node in unit_of:
            feeders[unit_of[node]] |= stands_for[node]
            stands_for[node] = {unit_of[node]}
    return feeders


def _costs(sides: Sides) -> list[int]:
    """Count each unit's cost in elements read and made, so that the search ends the same on every machine."""
    calls = sides.leader.typed.calls
    values = ([calls[item].result for node in unit for item in (node, *node.all_input_nodes)] for unit in sides.units)
    return [
        _ELEMENTS_OF_A_CALL + sum(leaf.numel for leaf in leaves(found) if type(leaf) is TensorType) for found in values
    ]
