"""How many draws a sample is run on, and which of its tensors may be drawn at another scale."""

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.inputs.typed_sample import TypedSample
from graphnet_cli.inputs.values import Values, find_variances
from graphnet_cli.ops.calls import TensorType, leaves
from graphnet_cli.sample.sample import arguments_of, is_weight

# Random weights make some networks explode, and others chaotic. GraphNet's own replay uses the last of these.
_SMALLER_SCALES = (0.5, 0.2)
# An error over many elements is much the same at every draw; over a few, it is luck.
_MOST_DRAWS = 5
_ELEMENTS_OF_ALL_DRAWS = 2**22


def draws_of(sample: TypedSample, seed: int, scale: float = 1.0) -> list[Values]:
    if sample.inputs.stored:
        return [Values(seed, is_real=True)]
    count = min(max(_ELEMENTS_OF_ALL_DRAWS // max(elements_of(sample.typed), 1), 1), _MOST_DRAWS)
    weights, variances = _drawn_weights(sample), find_variances(sample.typed)
    return [Values(seed, number, scale, weights, variances) for number in range(count)]


def smaller_scales(sample: TypedSample) -> tuple[float, ...]:
    """None if the sample has no weight to scale: inputs are always drawn as recorded, and real values stay real."""
    return _SMALLER_SCALES if not sample.inputs.stored and _drawn_weights(sample) else ()


def _drawn_weights(sample: TypedSample) -> frozenset[str]:
    names = (str(node.target) for node in arguments_of(sample.sample.graph) if is_weight(node))
    records = sample.inputs.records
    return frozenset(name for name in names if name in records and records[name].fields.get("data") is None)


def elements_of(typed: TypedGraph) -> int:
    """Of all the tensors that one run makes. It stands for the run's cost, and is the same on every machine."""
    results = (leaf for call in typed.calls.values() if not call.is_view for leaf in leaves(call.result))
    return sum(leaf.numel for leaf in results if type(leaf) is TensorType)
