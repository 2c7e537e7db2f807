"""The values at the places where a graph is cut, from runs of the whole graph."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import SampleError
from graphnet_cli.graph.cut import Read
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.inputs.case import Case
from graphnet_cli.inputs.typed_sample import TypedSample
from graphnet_cli.ops.calls import TensorType, leaves, map_leaves
from graphnet_cli.run.interpreter import Crash
from graphnet_cli.run.memory import check_fits

# One run keeps this much for later cuts. It holds every value of a hundred calls of a large model.
_SPARE_BYTES = 2**29


class Tracer:
    """Runs the whole graph, and keeps values in `known`. It keeps none if `may_run` is false."""

    def __init__(self, sample: TypedSample, draw: Case, device: torch.device, may_run: bool) -> None:
        self.sample, self.draw, self.device = sample, draw, device
        self.known: dict[Read, Any] = {}
        self.reach = len(sample.typed.calls) if may_run else 0  # the nodes before this one can be run

    def trace(self, wanted: Iterable[Read], likely: Sequence[Read]) -> None:
        """Get the `wanted` values, and as many as fit of the `likely` ones, which later cuts may want."""
        reads = set(filter(self._is_in_reach, wanted))
        if reads <= self.known.keys():
            return
        room = _SPARE_BYTES
        for read in filter(self._is_in_reach, likely):
            result = self.sample.typed.calls[read.node].result
            if (room := room - sum(leaf.nbytes for leaf in leaves(result) if type(leaf) is TensorType)) < 0:
                break
            reads.add(read)
        self.known = {read: value for read, value in self.known.items() if read in reads}
        self._run(reads - self.known.keys())

    def _is_in_reach(self, read: Read) -> bool:
        moment = read.write or read.node
        return moment.op != "placeholder" and self.sample.typed.index[moment] < self.reach

    def _run(self, reads: set[Read]) -> None:
        due: dict[Node, list[Read]] = defaultdict(list)
        for read in reads:
            due[read.write or read.node].append(read)
        arguments = Arguments(self.sample.program, self.draw, self.device)
        interpreter, reached = arguments.interpreter(self.sample.program), 0
        # A sample that raises, or does not fit, can still be reduced for a fault that needs no values.
        with suppress(Crash, SampleError):
            check_fits([self.sample.typed], self.device)
            for call in arguments.steps():
                reached = self.sample.typed.index[call.node]
                interpreter.run_to(call.node)
                for read in due.pop(call.node, ()):
                    self.known[read] = map_leaves(interpreter.value_of(read.node), _kept)
                if not due:
                    return
        self.reach = reached


def _kept(value: Any) -> Any:
    """Copy a value to the host, since the graph may go on to write to the tensor."""
    if not isinstance(value, torch.Tensor):
        return value
    return value.to("cpu", memory_format=torch.contiguous_format, copy=True).resolve_conj()
