"""Questions to the original alone. Each reruns it with one thing changed, and tells how far its results move."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.graph.flow import sources, upstream
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import HALF_DTYPES, Call, leaves
from graphnet_cli.run.arguments import Arguments, Edit
from graphnet_cli.run.interpreter import Crash
from graphnet_cli.run.typed_sample import TypedSample
from graphnet_cli.sample.sample import arguments_of, is_weight
from graphnet_cli.verify.constants import Changes
from graphnet_cli.verify.expected import UNRELATED, Expected
from graphnet_cli.verify.measure import Reference, worst_deviations
from graphnet_cli.verify.verdict import Deviation


class Probes:
    def __init__(self, original: TypedSample, reference: Reference, device: torch.device) -> None:
        self.original, self.reference, self.device = original, reference, device

    def with_rounded_weights(self, dtype: torch.dtype) -> list[Deviation | None]:
        """The error that no conversion avoids, if it runs its matmuls and convolutions in `dtype`."""
        weights = _weights_of_matmuls(self.original)
        return self._moved(lambda name, tensor: _rounded(tensor, dtype) if name in weights else tensor, None)

    def with_blank_inputs(self) -> list[Deviation | None]:
        """A result that this leaves alone no longer depends on the input: the signal has died on its way."""
        weights = {str(node.target) for node in arguments_of(self.original.sample.graph) if is_weight(node)}
        return self._moved(
            lambda name, tensor: tensor if name in weights or not tensor.dim() else tensor * 0, UNRELATED
        )

    def notices(self, changes: Changes) -> bool:
        """True if these constants change any bit of any result."""
        data = {str(node.target): pairs for node, pairs in changes.items() if node.op == "placeholder"}

        def edit(name: str, tensor: torch.Tensor) -> torch.Tensor:
            for old, new in data.get(name, {}).items():
                tensor = tensor.where(tensor != old, new)
            return tensor

        with suppress(Crash):
            return not all(
                _is_same(want, got)
                for expected, actual in self._runs(edit, changes)
                for want, got in zip(expected, actual, strict=True)
            )
        return True

    def _moved(self, edit: Edit, if_it_raises: Deviation | None) -> list[Deviation | None]:
        moved: list[Deviation | None] = []
        try:
            for expected, actual in self._runs(edit):
                moved = worst_deviations(moved, expected, actual)
        except Crash:
            return [if_it_raises for _ in self.reference.results[0]]
        return moved

    def _runs(self, edit: Edit, constants: Changes | None = None) -> Iterator[tuple[list[Any], list[Any]]]:
        for values, expected in zip(self.reference.draws, self.reference.results, strict=True):
            arguments = Arguments(self.original, values, self.device)
            yield expected, arguments.run_alone(arguments.interpreter(self.original, edit, constants))


def _weights_of_matmuls(original: TypedSample) -> set[str]:
    """The arguments that a matmul or a convolution multiplies: those marked as weights, if the sample marks any."""
    typed = original.typed
    factors = [node for call in typed.float_operations if call.name in families.HEAVY for node in _factors(call)]
    aliases = {node for node, call in typed.calls.items() if call.is_view or call.is_cast or node.op == "placeholder"}
    read = upstream(sources(typed), aliases.intersection(factors), aliases)
    arguments = [node for node in read if node.op == "placeholder" and typed.calls[node].dtype]
    return {str(node.target) for node in [node for node in arguments if is_weight(node)] or arguments}


def _factors(call: Call) -> list[Node]:
    given = leaves([value for name, value in call.arguments.items() if "bias" not in name and "mask" not in name])
    return [node for node in given if isinstance(node, Node) and node in call.floats]


def _rounded(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    if tensor.dtype not in HALF_DTYPES:
        return tensor.to(dtype)
    # An original saved in a half type is no more exact than that type. Rounding it again as it is would change
    # nothing, so it is rounded at another magnitude.
    coarser = max(tensor.dtype, dtype, key=lambda half: torch.finfo(half).eps)
    return (tensor.float() * 0.7).to(coarser).float().div_(0.7)


def _is_same(want: Any, got: Any) -> bool:
    if not isinstance(want, Expected):
        return torch.equal(want, got) if isinstance(want, torch.Tensor) else bool(want == got)
    other = Expected.of(got if isinstance(got, torch.Tensor) else torch.tensor(got, dtype=torch.float64)).values
    return other.shape == want.values.shape and bool(other.isclose(want.values, 0, 0, equal_nan=True).all())
