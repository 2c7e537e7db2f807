"""Compare what a caller gets from a graph: its outputs, and the arguments that it has written to."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.graph.flow import sources
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.graph.tail import states_of
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.run.readings import Later, Readings
from graphnet_cli.verify.decide import OutputEvidence, Part
from graphnet_cli.verify.expected import Expected, deviation, is_continuous
from graphnet_cli.verify.metric import Deviation, Metric
from graphnet_cli.verify.parts import changed_part, worst_of, worst_part
from graphnet_cli.verify.static.pairing import PairedGraph
from graphnet_cli.verify.static.structure import returned, written_arguments


def result_nodes(typed: TypedGraph) -> list[Node | None]:
    """In the order of `Interpreter.finish`; None for a literal."""
    return [*returned(typed.calls[typed.graph.output_node()]), *written_arguments(typed)]


def measure_outputs(
    pair: PairedGraph,
    metric: Metric,
    arguments: Arguments,
    expected: list[Any],
    actual: list[Any] | None,
    floor: list[Any] | None,
    readings: Readings,
) -> list[Later[OutputEvidence]]:
    """`actual` is None for a graph with no original, and `floor` for one with no tail."""
    if actual is None:
        return [partial(_alone, want) for want in expected]
    typed, found = pair.original.typed, list[Later[OutputEvidence]]()
    nodes, states, from_draws = result_nodes(typed), states_of(typed), _from_draws(typed)
    first_written, tolerance = len(expected) - len(written_arguments(typed)), metric.ruin_tolerance

    def parts_of(at: int, exact: torch.Tensor, got: torch.Tensor) -> Later[Part]:
        least, node, is_written = floor[at] if floor else exact, nodes[at], at >= first_written
        parts = [worst_part(exact, got, least, tolerance, readings)] if typed.flops else []
        for state in states[node] if node and (typed.flops or is_written) else ():
            name = "the change made to it" if is_written else f"the difference from {state.target}"
            changes = _changes(str(state.target), pair, arguments, exact, got, least)
            parts += [changed_part(name, *change, tolerance, readings) for change in changes]
        return partial(worst_of, parts)

    nodes = nodes if len(nodes) == len(expected) else [None] * len(expected)
    for at, (want, got) in enumerate(zip(expected, actual, strict=True)):
        part: Later[Part] = Part
        cast_back = part
        if isinstance(want, Expected) and is_continuous(got):
            part = parts_of(at, want.values, got)
            is_asked = at < first_written and (not readings.are_free or part().is_near_ruin)
            if floor and is_asked and not got.is_complex():
                cast_back = parts_of(at, want.values, floor[at].to(metric.dtype))
        could_vary = nodes[at] is None or nodes[at] in from_draws
        found.append(partial(_evidence, want, deviation(want, got, readings), part, cast_back, could_vary))
    return found


def _changes(
    name: str, pair: PairedGraph, arguments: Arguments, exact: torch.Tensor, actual: torch.Tensor, floor: torch.Tensor
) -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor]]:
    """How far a result is from the argument `name`: in the original, in the conversion and in the floor.

    The next call may take the result in that argument's place, so it is first rounded to the argument's dtype.
    """
    dtype, before = pair.converted.dtype_of(name), arguments.tensor(pair.original, name).to(exact).flatten()
    if exact.numel() == actual.numel() == floor.numel() == before.numel() > 0 and not actual.is_complex():
        rounded = arguments.tensor(pair.converted, name).to(exact.device, dtype).flatten()
        yield (
            exact.flatten() - before,
            actual.flatten().to(dtype).to(exact) - rounded.to(exact),
            floor.flatten() - before,
        )


def _evidence(
    want: Any, off: Later[Deviation], part: Later[Part], cast_back: Later[Part], could_vary: bool
) -> OutputEvidence:
    """A constant that happens to be zero is not silent: comparing it once says all that there is to say."""
    extent = want.extent() if isinstance(want, Expected) else None
    if extent and extent.has_nan:
        return OutputEvidence(None)
    return OutputEvidence(off(), part(), cast_back(), could_vary and extent is not None and extent.is_all_zeros)


def _alone(result: Any) -> OutputEvidence:
    return OutputEvidence(None if isinstance(result, Expected) and result.extent().has_exploded else Deviation())


def _from_draws(typed: TypedGraph) -> set[Node]:
    """The values computed from a drawn float tensor, and the memory that such values are written to."""
    found = set[Node]()
    for node, read in sources(typed).items():
        is_drawn = node.op == "placeholder" and typed.calls[node].dtype and node not in typed.known
        if is_drawn or not found.isdisjoint(read):
            found |= {node, typed.root[typed.calls[node].writes or node]}
    return {node for node in typed.calls if typed.root[node] in found}
