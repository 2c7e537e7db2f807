"""Tell before a rerun whether it can fit, from the values that are alive at once."""

from collections import Counter
from collections.abc import Sequence

import torch

from graphnet_cli.diagnostics import Code, SampleError
from graphnet_cli.graph.findings import finding_at
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.machine import process_memory_limit
from graphnet_cli.ops.calls import Call, TensorType, leaves
from graphnet_cli.sample.model_printer import last_uses


def check_fits(graphs: Sequence[TypedGraph], device: torch.device) -> None:
    """`graphs` run side by side, the original first."""
    peaks = [widest_point(typed) for typed in graphs]
    # Comparing and emulating take about as much again as the original does.
    needed, room = peaks[0][0] + sum(size for size, _ in peaks), capacity(device)
    if needed > room:
        message = f"the rerun needs about {needed / 1e9:,.1f} GB at this line, and {device} has {room / 1e9:,.1f} GB"
        raise SampleError(finding_at(peaks[0][1], Code.OUT_OF_MEMORY, message))


def widest_point(typed: TypedGraph) -> tuple[int, Call]:
    """The most bytes alive at once, and where. An argument is made at its first use."""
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
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return process_memory_limit()
