"""The calls that a server would make of a compiled model: the weights stay as they are, and the inputs never do."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

import torch

from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.case import Case
from graphnet_cli.inputs.cases import cases_of
from graphnet_cli.inputs.typed_sample import TypedSample, resize
from graphnet_cli.ops import families
from graphnet_cli.run.placement import HOST
from graphnet_cli.sample.sample import arguments_of, is_size, is_weight
from graphnet_cli.sample.stored import Tensors
from graphnet_cli.thresholds import HUGE, LOUDNESS
from graphnet_cli.verify.static.structure import written_arguments

PLAIN_CALLS = 3  # a backend may run its first call eagerly and record the second, as CUDA graphs do
SIZES = 3  # at which a dynamic build is called
# Multiples of the recorded size, and what is added. A size just past the traced one finds a forgotten last tile.
_OTHER_SIZES = ((2, 0), (1, 1), (3, 0), (0.5, 0), (1, -1), (1.5, 0))
# These take it on trust that an operand is sorted, so any result is right once it has been rolled.
_TRUST_AN_ORDER = families.names("searchsorted bucketize embedding_bag histogram segment_reduce")


class Trait(StrEnum):
    """What sets a call apart from the first one. A finding says it in these words."""

    PLAIN = "in a plain call"
    RESIZED = "at another size"
    STRIDED = "with strided inputs"
    TIMED = "in the timed calls"
    LOUD = f"with matrices {LOUDNESS:g} times as loud"


@dataclass(frozen=True, eq=False)
class ServedCall(Case):
    """The weights of the `first` case, with the inputs of call number `number`."""

    first: Case
    weights: frozenset[str]
    trait: Trait = Trait.PLAIN
    number: int = 0
    moves: bool = True  # False leaves literal and stored inputs as they are, for a graph that takes no others
    swaps_axes: bool = True  # of strided inputs. A graph that calls `view` on an input allows only gaps
    loud: frozenset[str] = frozenset()

    __eq__, __hash__ = object.__eq__, object.__hash__

    def tensor(self, name: str, device: torch.device) -> torch.Tensor:
        return self._changed(name, self._draw_for(name).tensor(name, device))

    def own_tensor(self, converted: Program, name: str, device: torch.device) -> torch.Tensor | None:
        own = self._draw_for(name).own_tensor(converted, name, device)
        return None if own is None else self._changed(name, own)

    def extent(self, name: str) -> tuple[float, float]:
        return self.first.extent(name)

    def is_fixed(self, name: str) -> bool:
        """Tell whether another draw gives this input the same values, as it does a literal or stored one."""
        other = self.first.varied(self.first.scale, 1)
        return other is None or other.tensor(name, HOST).equal(self.first.tensor(name, HOST))

    @property
    def layout(self) -> Callable[[torch.Tensor], torch.Tensor]:
        return (transposed if self.swaps_axes else spaced) if self.trait is Trait.STRIDED else torch.clone

    def _draw_for(self, name: str) -> Case:
        return (name not in self.weights and self.first.varied(self.first.scale, self.number)) or self.first

    def _changed(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        if name in self.loud:
            return tensor.where(tensor.abs() >= HUGE, tensor * LOUDNESS)  # a mask's fill would overflow
        is_moved = self.number and self.moves and name not in self.weights and self.is_fixed(name)
        return moved(tensor, self.number) if is_moved else tensor


def series_of(
    program: Program, first: Case, asked: Sequence[Case], others: Sequence[Case], symbolic: Iterable[str]
) -> list[list[ServedCall]]:
    """List the calls to make, by trait and size. `asked` is at the sizes of `--dim`, and `others` are `--dynamic`'s."""
    typed = program.typed
    tensors = {str(node.target): node for node in arguments_of(typed.graph) if not is_size(node)}
    # What the graph writes to, or takes at several sizes, cannot be frozen.
    varying = {*(str(node.target) for node in written_arguments(typed)), *(symbolic if asked or others else ())}
    weights = frozenset(name for name, node in tensors.items() if is_weight(node)) - varying
    moves = all(call.name not in _TRUST_AN_ORDER for call in typed.calls.values())

    def calls(case: Case, trait: Trait, numbers: Sequence[int], loud: frozenset[str] = frozenset()) -> list[ServedCall]:
        return [
            ServedCall(case, weights, trait, at, moves, loud=loud, sizes=case.sizes, dims=case.dims, seed=case.seed)
            for at in numbers
        ]

    series = [calls(first, Trait.PLAIN, range(PLAIN_CALLS))]
    series += [calls(case, Trait.RESIZED, range(PLAIN_CALLS)) for case in asked]
    series += [calls(case, Trait.RESIZED, [0]) for case in others]
    shapes = {name: program.arguments[name].shape for name in tensors}
    if any(math.prod(shapes[name]) > 1 for name in tensors.keys() - weights):
        series.append(calls(first, Trait.STRIDED, [PLAIN_CALLS]))
    if matrices := frozenset(
        name for name in tensors if len(shapes[name]) > 1 and program.dtype_of(name).is_floating_point
    ):
        series.append(calls(first, Trait.LOUD, [0], matrices & weights or matrices))
    return series


def other_sizes(sample: TypedSample, first: Case, values: Tensors) -> list[Case]:
    """Return a case for each of a few other sizes that the graph allows, with all symbols changed or else with one."""
    examples, found = sample.sample.constraints.examples, dict[object, Case]()
    for symbols in (examples, *([symbol] for symbol in examples if len(examples) > 1)):
        for factor, step in _OTHER_SIZES:
            # Dynamo fixes a size of 1, so a batch of 1 must become both 2 and 3 for one build to meet two sizes of it.
            dims = {symbol: max(int(examples[symbol] * factor) + step, 2, 2 + step) for symbol in symbols}
            if len(found) < SIZES - 1 and (resized := resize(sample, dims)[0]).inputs.shapes != sample.inputs.shapes:
                case = cases_of(resized, first.seed, values)[0]
                found[case.dims] = case.varied(first.scale) or case
    return list(found.values())


# A reproducer quotes the functions below, so they use nothing but torch.


def moved(x: torch.Tensor, call: int) -> torch.Tensor:
    """Give an input other values in each call. Its first column stays, so that no row of a mask becomes empty."""
    axes = [axis for axis, size in enumerate(x.shape) if size > 2]
    if not axes or not call:
        return x.flip(-1) if call % 2 and x.dim() else x
    y = x.movedim(axes[-1], -1).clone()
    if (x == 1).all() or (x.dtype == torch.bool and not x.any()):  # a mask that hides nothing gets some padding
        y[..., -1 - call % (y.shape[-1] // 2) :] = not x.any()
    else:
        y[..., 1:] = y[..., 1:].roll(call, -1)
    return y.movedim(-1, axes[-1]).contiguous()


def spaced(x: torch.Tensor) -> torch.Tensor:
    """Copy a tensor into every second element of a buffer."""
    return torch.stack([torch.zeros_like(x), x], -1).contiguous()[..., 1] if x.numel() > 1 else x.clone()


def transposed(x: torch.Tensor) -> torch.Tensor:
    """Copy a tensor into every second element of a buffer, column by column."""
    y = x.mT if x.dim() > 1 else x
    y = torch.stack([torch.zeros_like(y), y], -1).contiguous()[..., 1] if x.numel() > 1 else y.clone()
    return y.mT if x.dim() > 1 else y
