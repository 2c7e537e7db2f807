"""Rerun the original alone with one thing changed, and tell how far its results move."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.blame.record import Reference
from graphnet_cli.graph.flow import sources, upstream
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.arguments import Arguments, Edit
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import Call, leaves
from graphnet_cli.run.arithmetic import Arithmetic
from graphnet_cli.run.interpreter import Crash
from graphnet_cli.run.readings import Figure, Readings
from graphnet_cli.sample.sample import arguments_of, is_weight
from graphnet_cli.thresholds import OVER_JITTER
from graphnet_cli.verify.expected import UNRELATED, Expected, deviation, deviations, real_values
from graphnet_cli.verify.metric import Deviation
from graphnet_cli.verify.static.constants import Changes

Deviations = list[Deviation | None]  # for each result

# Where one sharp softmax or one cancelling sum decides an output, a single rounding can leave it alone by luck.
# Rounding the weights at these multiples of themselves gives other errors of the same size.
_ROUNDED_AT = (1.0, 0.6, 0.7, 0.8, 0.9)
_REPEATS = 3


class Probes:
    def __init__(self, original: Program, reference: Reference, device: torch.device) -> None:
        self.original, self.reference, self.device = original, reference, device
        self.by_weights: dict[tuple[torch.dtype, float], Deviations] = {}
        self.noticed: dict[str, bool] = {}

    def arguments(self, uses_tf32: bool = False) -> Arguments:
        """Return the arguments of the reference's run, to run it again."""
        arithmetic = Arithmetic(uses_tf32, self.reference.empties_masked_rows)
        return Arguments(self.original, self.reference.case, self.device, arithmetic)

    def with_rounded_weights(self, dtype: torch.dtype) -> Iterator[Deviations]:
        """Round only the matmuls' weights to `dtype`, in several ways. After each, yield the worst errors so far."""
        weights, worst = _weights_of_matmuls(self.original.typed), Deviations()
        for factor in _ROUNDED_AT:
            if (dtype, factor) not in self.by_weights:
                self.by_weights[dtype, factor] = self._moved(partial(_rounded, weights, dtype, factor), None)
            moved = self.by_weights[dtype, factor]
            worst = [
                old.worst_with(new) if old and new else old or new
                for old, new in zip(worst or moved, moved, strict=True)
            ]
            yield worst

    def with_blank_inputs(self) -> Deviations:
        """Run on inputs of zeros. A result that stays as it was does not depend on the input: the signal has died."""
        kept = {str(node.target) for node in arguments_of(self.original.typed.graph) if is_weight(node)}
        return self._moved(lambda name, x: x if name in kept or not x.dim() else torch.zeros_like(x), UNRELATED)

    def notices(self, changes: Changes) -> bool:
        """True if these constants change any result: by a single bit, where the kernels are repeatable."""
        data = {str(node.target): pairs for node, pairs in changes.items() if node.op == "placeholder"}

        def edit(name: str, tensor: torch.Tensor) -> torch.Tensor:
            for old, new in data.get(name, {}).items():
                tensor = tensor.where(tensor != old, new)
            return tensor

        if (key := repr(changes)) not in self.noticed:
            unchanged = partial(self._distance, lambda _, tensor: tensor)
            self.noticed[key] = moves_beyond_jitter(partial(self._distance, edit, changes), unchanged)
        return self.noticed[key]

    def _distance(self, edit: Edit, constants: Changes | None = None) -> float:
        """Return the largest relative difference in any element of any result. It is zero only for the same bits."""
        actual, readings = self._results(edit, constants), Readings(self.device)
        if actual is None:
            return math.inf
        pairs = zip(self.reference.results, actual, strict=True)
        found = [(readings.later(bool, _is_same(*pair)), deviation(*pair, readings)) for pair in pairs]
        return max((off().worst_element or math.inf for is_same, off in found if not is_same()), default=0.0)

    def _moved(self, edit: Edit, if_it_raises: Deviation | None) -> Deviations:
        expected, actual = self.reference.results, self._results(edit)
        return [if_it_raises] * len(expected) if actual is None else deviations(expected, actual, Readings(self.device))

    def _results(self, edit: Edit, constants: Changes | None = None) -> list[Any] | None:
        try:
            return self.arguments().run_alone(self.original, edit, constants)
        except Crash:
            return None


def moves_beyond_jitter(when_changed: Callable[[], float], by_itself: Callable[[], float]) -> bool:
    """True if a change moves the results far more than they move by themselves, as under CUDA's `index_add`."""
    if not (least := when_changed()):
        return False
    jitter = max(by_itself() for _ in range(_REPEATS))
    return min(least, *(when_changed() for _ in range(_REPEATS - 1))) > OVER_JITTER * jitter


def _weights_of_matmuls(typed: TypedGraph) -> set[str]:
    """Return the arguments that a matmul multiplies. If the sample marks any as weights, return only those."""
    factors = [node for call in typed.float_operations if call.name in families.HEAVY for node in _factors(call)]
    aliases = {node for node, call in typed.calls.items() if call.is_view or call.is_cast or node.op == "placeholder"}
    read = upstream(sources(typed), aliases.intersection(factors), aliases)
    arguments = [node for node in read if node.op == "placeholder" and typed.calls[node].dtype]
    return {str(node.target) for node in [node for node in arguments if is_weight(node)] or arguments}


def _factors(call: Call) -> list[Node]:
    given = leaves([value for name, value in call.arguments.items() if "bias" not in name and "mask" not in name])
    return [node for node in given if isinstance(node, Node) and node in call.floats]


def _rounded(names: set[str], dtype: torch.dtype, factor: float, name: str, tensor: torch.Tensor) -> torch.Tensor:
    if name not in names:
        return tensor
    # An original that is saved in a coarser type is no more exact than that type.
    coarser = max(tensor.dtype, dtype, key=lambda kind: torch.finfo(kind).eps)
    if factor == 1 or not tensor.numel():
        return tensor.to(coarser)
    is_constant = tensor.amin() == tensor.amax()  # and so may well be exact
    return tensor.where(is_constant, (tensor.float() * factor).to(coarser).float().div_(factor))


def _is_same(want: Any, got: Any) -> Figure:
    if isinstance(want, Expected):
        other = real_values(got if isinstance(got, torch.Tensor) else torch.tensor(got, dtype=torch.float64))
        return other.shape == want.values.shape and other.isclose(want.values, 0, 0, equal_nan=True).all()
    if isinstance(want, torch.Tensor):
        return want.shape == got.shape and want.eq(got).all()
    return bool(want == got)
