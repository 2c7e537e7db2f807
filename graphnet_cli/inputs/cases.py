"""Choose the cases that a sample is checked on, and search for a scale of its weights at which a rerun can tell."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.inputs.case import Case
from graphnet_cli.inputs.drawn import Drawn, find_variances
from graphnet_cli.inputs.real import Real
from graphnet_cli.inputs.typed_sample import TypedSample
from graphnet_cli.ops.calls import TensorType, leaves
from graphnet_cli.sample.sample import arguments_of, is_weight
from graphnet_cli.sample.stored import Tensors
from graphnet_cli.thresholds import ELEMENTS_OF_ALL_DRAWS, FEW_ELEMENTS, MOST_DRAWS

T = TypeVar("T")


def cases_of(sample: TypedSample, seed: int, converted_values: Tensors | None = None) -> list[Case]:
    """Return one case with the sample's stored values if it has any, and otherwise one to five random draws."""
    inputs, typed, dims = sample.inputs, sample.typed, tuple(sample.dims.items())
    if stored := sample.sample.values:
        return [Real(stored, inputs.shapes, converted_values or {}, sizes=inputs.sizes, dims=dims, seed=seed)]
    names = (str(node.target) for node in arguments_of(typed.graph) if is_weight(node))
    weights = frozenset(name for name in names if name in inputs.records and name not in sample.program.literals)
    count = MOST_DRAWS if _has_a_small_output(typed) else ELEMENTS_OF_ALL_DRAWS // max(elements_of(typed), 1)
    variances = find_variances(typed)
    return [
        Drawn(inputs, number, weights, variances, sizes=inputs.sizes, dims=dims, seed=seed)
        for number in range(min(max(count, 1), MOST_DRAWS))
    ]


def with_a_fresh_draw(cases: Sequence[Case]) -> list[Case]:
    """Add a new draw at each size. A cure may be luck until it holds on values that its search has not seen."""
    latest = {case.dims: case for case in cases if isinstance(case, Drawn)}
    return [*cases, *filter(None, (case.varied(case.scale, case.number + 1) for case in latest.values()))]


def at_another_scale(
    cases: Sequence[Case], scales: Sequence[float], attempt: Callable[[list[Case]], T | None]
) -> T | None:
    """Give `attempt` the cases at each of `scales` in turn, and return its first true answer."""
    for scale in scales:
        scaled = [varied for case in cases if (varied := case.varied(scale))]
        if scaled and (found := attempt(scaled)):
            return found
    return None


def elements_of(typed: TypedGraph) -> int:
    """Count the elements of all tensors that one run makes. This measures a run's cost alike on every machine."""
    results = (leaf for call in typed.calls.values() if not call.is_view for leaf in leaves(call.result))
    return sum(leaf.numel for leaf in results if type(leaf) is TensorType)


def _has_a_small_output(typed: TypedGraph) -> bool:
    outputs = (node for node in typed.graph.output_node().all_input_nodes if node not in typed.known)
    tensors = (leaf for node in outputs for leaf in leaves(typed.calls[node].result) if type(leaf) is TensorType)
    return any(leaf.dtype.is_floating_point and 0 < leaf.numel < FEW_ELEMENTS for leaf in tensors)
