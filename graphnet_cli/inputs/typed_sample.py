"""Make a sample ready to run: bind its sizes, describe its arguments and infer its types."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from graphnet_cli.diagnostics import Code, Finding, SampleError
from graphnet_cli.graph.findings import failure_of
from graphnet_cli.graph.infer import SMALL, TypedGraph, infer
from graphnet_cli.graph.program import Program
from graphnet_cli.graph.sizes import Binding, size_groups, suspects
from graphnet_cli.inputs.drawn import Drawn
from graphnet_cli.inputs.real import Real
from graphnet_cli.inputs.sized import Inputs, inputs_of
from graphnet_cli.ops.calls import TensorType
from graphnet_cli.run.placement import HOST
from graphnet_cli.sample.sample import ParsedSample


@dataclass(frozen=True)
class TypedSample:
    sample: ParsedSample
    binding: Binding
    dims: Mapping[str, int]
    inputs: Inputs
    program: Program
    notes: tuple[str, ...] = ()

    @property
    def typed(self) -> TypedGraph:
        return self.program.typed

    def describe_sizes(self) -> tuple[str, ...]:
        return tuple(
            f"{name} = {value}, dimension {self.binding[name][1]} of {self.binding[name][0]}"
            if name in self.binding
            else f"{name} = {value}, as recorded: it stands for no dimension"
            for name, value in self.inputs.sizes.items()
        )


def prepare(sample: ParsedSample, binding: Binding, dims: Mapping[str, int]) -> TypedSample:
    inputs = inputs_of(sample, binding, dims)
    case = Real(sample.values, inputs.shapes) if sample.values else Drawn(inputs)
    literals = {name: record for name, record in inputs.records.items() if record.fields.get("data") is not None}
    arguments: dict[str, Any] = dict(inputs.sizes)
    for name, record in inputs.records.items():
        shape = inputs.shapes[name]
        may_steer = (not shape or not record.dtype.is_floating_point or name in literals) and math.prod(shape) <= SMALL
        arguments[name] = case.tensor(name, HOST).to(record.dtype) if may_steer else TensorType(shape, record.dtype)
    typed = infer(sample.graph, arguments, is_limited=not dims)  # a size that is too large is told what it would need
    return TypedSample(sample, binding, dims, inputs, Program(typed, arguments, literals))


def prepare_as_recorded(sample: ParsedSample) -> TypedSample:
    """Type a sample at its recorded shapes, with the likeliest binding of sizes under which those work out."""
    groups = size_groups(sample)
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
    """Return the sample at `dims`. If it cannot take them, return it unchanged, with a finding that says why."""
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
        prefix = f"the original cannot run at {spell_dims(dims.items())}: "
        return sized, failure_of(resized.typed, Code.SIZE_FIXED, prefix)
    repeated = [
        f"{name} repeats its stored values to reach the size asked for"
        for name in sized.sample.values
        if resized.inputs.shapes[name] != sized.inputs.shapes[name]
    ]
    return replace(resized, notes=(*sized.notes, *repeated)), None


def spell_dims(dims: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{symbol}={size}" for symbol, size in dims)
