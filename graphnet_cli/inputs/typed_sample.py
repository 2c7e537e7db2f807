"""A sample made ready to run: sizes bound, arguments described, types inferred."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from graphnet_cli.diagnostics import Code, Finding, SampleError
from graphnet_cli.graph.findings import failure_of
from graphnet_cli.graph.infer import TypedGraph, infer
from graphnet_cli.graph.sizes import Binding, size_groups, suspects
from graphnet_cli.inputs.inputs import Inputs, inputs_of
from graphnet_cli.sample.sample import Sample


@dataclass(frozen=True)
class TypedSample:
    sample: Sample
    binding: Binding
    dims: Mapping[str, int]
    inputs: Inputs
    typed: TypedGraph
    notes: tuple[str, ...] = ()

    def describe_sizes(self) -> tuple[str, ...]:
        return tuple(
            f"{name} = {value}, dimension {self.binding[name][1]} of {self.binding[name][0]}"
            if name in self.binding
            else f"{name} = {value}, as recorded: it stands for no dimension"
            for name, value in self.inputs.sizes.items()
        )


def prepare(sample: Sample, binding: Binding, dims: Mapping[str, int]) -> TypedSample:
    inputs = inputs_of(sample, binding, dims)
    return TypedSample(sample, binding, dims, inputs, infer(sample.graph, inputs.for_inference()))


def prepare_as_recorded(sample: Sample) -> TypedSample:
    """With the likeliest binding of sizes under which the graph's shapes work out."""
    groups = [] if sample.is_live else size_groups(sample)
    sized = prepare(sample, {name: axis for group in groups for name, axis in group.choices[0].items()}, {})
    for group in suspects(groups, sized.typed.failure[0]) if sized.typed.failure else ():
        if sized.typed.failure:
            others = {name: axis for name, axis in sized.binding.items() if name not in group.choices[0]}
            attempts = (prepare(sample, others | choice, {}) for choice in (*group.choices[1:], {}))
            sized = next((attempt for attempt in attempts if not attempt.typed.failure), sized)
    doubtful = {str(size.target) for group in groups if group.is_ambiguous for size in group.sizes}
    notes = [
        f"more than one dimension could be meant; took {text}"
        for name, text in zip(sized.inputs.sizes, sized.describe_sizes(), strict=True)
        if name in doubtful
    ]
    return replace(sized, notes=tuple(notes))


def resize(sized: TypedSample, dims: Mapping[str, int]) -> tuple[TypedSample, Finding | None]:
    """The sample at `dims`; or as it is, with what fixes its size."""
    examples = sized.sample.constraints.examples
    dims = {symbol: size for symbol, size in dims.items() if examples.get(symbol, size) != size}
    if not dims or sized.typed.failure:
        return sized, None
    try:
        resized = prepare(sized.sample, sized.binding, dims)
    except SampleError as problem:
        if problem.finding.code is not Code.SIZE_FIXED:
            raise
        return sized, problem.finding
    if resized.typed.failure:
        return sized, failure_of(resized.typed, Code.SIZE_FIXED, f"the original cannot run at {spell_dims(dims)}: ")
    repeated = [
        f"{name} repeats its stored values to reach the size asked for"
        for name in sized.sample.values
        if resized.inputs.records[name].shape != sized.inputs.records[name].shape
    ]
    return replace(resized, notes=(*sized.notes, *repeated)), None


def spell_dims(dims: Mapping[str, int]) -> str:
    return ", ".join(f"{symbol}={size}" for symbol, size in dims.items())
