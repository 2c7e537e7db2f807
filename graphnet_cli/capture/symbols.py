"""Find the dimensions that must be equal, where tracing has given them symbols of their own.

Dynamo learns that two sizes are equal from a broadcast, but not from an index: a mask that is read at
`arange(batch)` keeps a batch size of its own. So the graph is run with one of them raised.
"""

from collections import defaultdict
from collections.abc import Collection

import torch

from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.inputs.cases import cases_of
from graphnet_cli.inputs.typed_sample import TypedSample, prepare_as_recorded, resize
from graphnet_cli.run.interpreter import Crash
from graphnet_cli.sample.sample import ParsedSample


def tied_symbols(sample: ParsedSample) -> dict[str, str]:
    """Map each symbol that can grow only together with an earlier one to that earlier one."""
    by_size = defaultdict(list)
    for symbol, size in sample.constraints.examples.items():
        by_size[size].append(symbol)
    ties: dict[str, str] = {}
    for size, symbols in by_size.items():
        for group in _groups(prepare_as_recorded(sample), symbols, size) if len(symbols) > 1 else ():
            ties |= dict.fromkeys(group[1:], group[0])
    return ties


def _groups(sample: TypedSample, symbols: list[str], size: int) -> list[list[str]]:
    # One more may break a division into patches, and twice as many may outgrow a table of positions.
    larger = next((other for other in (size + 1, 2 * size) if _runs(sample, symbols, other)), None)
    groups = [{symbol} for symbol in symbols]
    for symbol in symbols if larger else ():
        needed = set(symbols)
        for other in symbols:
            if larger and other != symbol and _runs(sample, needed - {other}, larger):
                needed.remove(other)
        joined = set().union(*(group for group in groups if group & needed))
        groups = [joined, *(group for group in groups if not group & needed)]
    return [sorted(group, key=symbols.index) for group in groups]


def _runs(sample: TypedSample, symbols: Collection[str], size: int) -> bool:
    resized, refusal = resize(sample, dict.fromkeys(symbols, size))
    if refusal:
        return False
    arguments = Arguments(resized.program, cases_of(resized, seed=0)[0], torch.device("cpu"))
    try:
        arguments.run_alone(resized.program)
    except Crash:
        return False
    return True
