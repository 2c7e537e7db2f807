"""Tell before a rerun whether it can fit, from the values that are alive at once and what measuring them takes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Code, SampleError
from graphnet_cli.graph.findings import finding_at
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.machine import process_memory_limit
from graphnet_cli.ops.calls import Call, TensorType, leaves
from graphnet_cli.sample.model_printer import last_uses

# The bytes that measuring takes beside the values themselves. tests/test_memory.py holds them to torch's count.
_PER_ELEMENT = 16  # of a node's value on a GPU: its mask, its difference, and that in float64 for the norm
_PER_JUDGED_ELEMENT = 24  # of a result, which is also compared element by element, and with the floor
_PER_PART = 160  # each row and column of a result has eight sums in float64, and figures made from those
_PER_TERM, _MOST_TERMS = 64, 2**24  # a GPU makes the eight terms of millions of elements at once
_PER_STAGED_TERM, _MOST_STAGED_TERMS = 160, 2**20  # torch's own buffer for a sum down the columns
_ON_ANY_GPU = 74 * 2**20  # the pool of normal numbers, and cuBLAS's workspaces, which are largest on an H100


class TooLarge(SampleError):
    """The rerun would not fit even if it had the device to itself."""


def check_fits(graphs: Sequence[TypedGraph], device: torch.device) -> None:
    """Raise `SampleError` if these graphs, the original first, cannot run side by side in the device's memory."""
    (needed, call), room = needed_for(graphs, device), capacity(device)
    if needed > room:
        whole = room / _share_of(device)
        has = f"{device} has {whole / 1e9:,.1f} GB"
        if needed <= whole:
            has = f"this process may use {room / 1e9:,.1f} GB of {device}"
        message = f"the rerun needs about {needed / 1e9:,.1f} GB at this line, and {has}"
        raise (SampleError if needed <= whole else TooLarge)(finding_at(call, Code.OUT_OF_MEMORY, message))


def needed_for(graphs: Sequence[TypedGraph], device: torch.device) -> tuple[int, Call]:
    """Return the bytes at the peak of a rerun, and the call at which the original needs most."""
    original, peaks = graphs[0], [widest_point(typed) for typed in graphs]
    on_gpu = device.type == "cuda"
    judging = max((_to_judge(tensor, bool(original.flops), on_gpu) for tensor in _judged(original)), default=0)
    if on_gpu:
        values = _floats(original, (call.node for call in original.float_operations if not call.is_view))
        measuring = _ON_ANY_GPU + max(judging, _PER_ELEMENT * max((value.numel for value in values), default=0))
    else:  # a half matmul is emulated on float32 copies of its operands, which take as much as the original's do
        measuring = max(judging, peaks[0][0])
    return sum(size for size, _ in peaks) + measuring, peaks[0][1]


def widest_point(typed: TypedGraph) -> tuple[int, Call]:
    """Return the most bytes that are alive at once, and the call there. An argument is made at its first use."""
    dead_after = last_uses(typed.graph)
    names_left = Counter(typed.root.values())
    alive, size, peak = {}, 0, (0, typed.calls[typed.graph.output_node()])
    for node, call in typed.calls.items():
        if node.op == "placeholder":
            continue
        for root in (typed.root[value] for value in (*node.all_input_nodes, node)):
            if root not in alive:
                alive[root] = sum(leaf.nbytes for leaf in leaves(typed.calls[root].result) if type(leaf) is TensorType)
                size += alive[root]
        if size > peak[0]:
            peak = size, call
        for root in (typed.root[value] for value in dead_after[node]):
            names_left[root] -= 1
            if not names_left[root]:
                size -= alive[root]
    return peak


def capacity(device: torch.device) -> int:
    """Return the bytes that this process may use on the device."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory * _share_of(device))
    return process_memory_limit()


def _share_of(device: torch.device) -> float:
    """Return this process's share of the device's memory, which is below 1 beside another worker on a card."""
    with suppress(RuntimeError):  # an allocator that the user has plugged in keeps no such limit
        return min(torch.cuda.get_per_process_memory_fraction(device.index), 1.0) if device.type == "cuda" else 1.0
    return 1.0


def _judged(typed: TypedGraph) -> Iterator[TensorType]:
    """Yield the outputs, the arguments that are written to, and the values that an index or a bool is made from."""
    yield from _floats(typed, typed.graph.output_node().all_input_nodes)
    yield from _floats(typed, (node for node in typed.writers if node.op == "placeholder"))
    for call in typed.float_operations:
        if any(type(leaf) is TensorType and not leaf.dtype.is_floating_point for leaf in leaves(call.result)):
            yield from _floats(typed, call.floats)


def _to_judge(tensor: TensorType, by_parts: bool, on_gpu: bool) -> int:
    size = _PER_JUDGED_ELEMENT * tensor.numel
    if by_parts and len(axes := [length for length in tensor.shape if length > 1]) > 1:
        size += _PER_PART * (axes[-1] + tensor.numel // axes[-1])
    if by_parts and on_gpu:
        size += _PER_TERM * min(tensor.numel, _MOST_TERMS) + _PER_STAGED_TERM * min(tensor.numel, _MOST_STAGED_TERMS)
    return size


def _floats(typed: TypedGraph, nodes: Iterable[Node]) -> Iterator[TensorType]:
    results = (leaf for node in nodes for leaf in leaves(typed.calls[node].result))
    return (leaf for leaf in results if type(leaf) is TensorType and leaf.dtype.is_floating_point)
