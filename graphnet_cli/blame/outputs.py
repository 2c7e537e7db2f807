"""Hand the judge what a caller gets from a graph: its outputs, and the arguments that it has written to."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from torch.fx import Node

from graphnet_cli.graph.flow import sources
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.graph.tail import states_of
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.run.readings import Later, Readings
from graphnet_cli.verify.compare import Comparison, compare
from graphnet_cli.verify.expected import Expected, is_continuous
from graphnet_cli.verify.metric import Deviation, Metric
from graphnet_cli.verify.parts import State
from graphnet_cli.verify.static.pairing import PairedGraph
from graphnet_cli.verify.static.structure import returned, written_arguments


class JudgedOutput(NamedTuple):
    as_it_is: Later[Comparison]
    # A hint for repair: the same result, had the tail run in float32 and only its end been rounded.
    cast_back: Later[Comparison] | None = None


def result_nodes(typed: TypedGraph) -> list[Node | None]:
    """Return the node of each result, in the order of `Interpreter.finish`. A literal has None."""
    return [*returned(typed.calls[typed.graph.output_node()]), *written_arguments(typed)]


def result_names(typed: TypedGraph, count: int) -> list[str]:
    """Name `count` results in the order of `Interpreter.finish`: `output 0`, ..., then `argument cache`."""
    written = [f"argument {node.target}" for node in written_arguments(typed)]
    return [*(f"output {at}" for at in range(count - len(written))), *written]


def judge_outputs(
    pair: PairedGraph,
    metric: Metric,
    arguments: Arguments,
    expected: list[Any],
    actual: list[Any] | None,
    floor: list[Any] | None,
    readings: Readings,
) -> Iterator[JudgedOutput]:
    """Judge each result. `actual` is None for a graph with no original, and `floor` for one with no tail."""
    typed = pair.original.typed
    names, nodes = result_names(typed, len(expected)), result_nodes(typed)
    if actual is None:
        yield from (JudgedOutput(partial(_alone, *named, metric)) for named in zip(names, expected, strict=True))
        return
    updated, from_draws, written = states_of(typed), _from_draws(typed), set(written_arguments(typed))
    nodes = nodes if len(nodes) == len(expected) else [None] * len(expected)
    for at, (name, node, want, got) in enumerate(zip(names, nodes, expected, actual, strict=True)):
        is_written, least = at >= len(expected) - len(written), floor[at] if floor else None
        states = [
            _state(str(state.target), is_written, pair, arguments)
            for state in (updated[node] if node and (typed.flops or is_written) else ())
        ]
        judge = partial(compare, name, want, yardstick=least, states=states, by_parts=bool(typed.flops))
        found, cast_back = judge(got, metric, readings), None
        may_be_cast = not is_written and is_continuous(got) and not got.is_complex()
        if may_be_cast and least is not None and (not readings.are_free or found().few or found().part.is_near_ruin):
            cast_back = judge(least.to(metric.dtype), metric, readings)
        # A constant that happens to be zero is not silent: comparing it once says all that there is to say.
        if isinstance(want, Expected) and (node is None or node in from_draws):
            found = partial(_or_silent, found, want)
        yield JudgedOutput(found, cast_back)


def _state(name: str, is_written: bool, pair: PairedGraph, arguments: Arguments) -> State:
    given = arguments.tensor(pair.converted, name).to(pair.converted.dtype_of(name))
    label = "the change made to it" if is_written else f"the difference from {name}"
    return State(label, arguments.tensor(pair.original, name), given)


def _or_silent(found: Later[Comparison], want: Expected) -> Comparison:
    return replace(found(), is_silent=want.extent().is_all_zeros)


def _alone(name: str, result: Any, metric: Metric) -> Comparison:
    has_exploded = isinstance(result, Expected) and result.extent().has_exploded
    return Comparison(name, None if has_exploded else Deviation(), metric.allowed())


def _from_draws(typed: TypedGraph) -> set[Node]:
    """Return the values computed from a drawn float tensor, and the memory that such values are written to."""
    found = set[Node]()
    for node, read in sources(typed).items():
        is_drawn = node.op == "placeholder" and typed.calls[node].dtype and node not in typed.known
        if is_drawn or not found.isdisjoint(read):
            found |= {node, typed.root[typed.calls[node].writes or node]}
    return {node for node in typed.calls if typed.root[node] in found}
