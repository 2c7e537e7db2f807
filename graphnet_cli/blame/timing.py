"""Time two graphs on the device's own kernels, call by call, so that weights are still made one at a time."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.explanation import Timing
from graphnet_cli.graph.cut import is_call
from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.ops.calls import Call
from graphnet_cli.run.devices import describe_device, has_arithmetic, now
from graphnet_cli.run.interpreter import Interpreter

_PASSES = 3  # each call counts at its fastest, since its first run also picks and loads a kernel
_SECONDS_OF_A_PASS = 10.0  # without half arithmetic, a whole pass can take an hour


class _Stopwatch(Interpreter):
    is_native = True

    def __init__(self, program: Program, arguments: Arguments, fastest: dict[Node, float]) -> None:
        super().__init__(program.typed, arguments.interpreter(program).fetch, arguments.device, arguments.case.seed)
        self.fastest = fastest

    def apply(self, call: Call, value_of: Callable[[Node], Any]) -> Any:
        operands = {node: value_of(node) for node in call.node.all_input_nodes}  # making a weight is not timed
        start = now(self.device)
        result = super().apply(call, operands.__getitem__)
        self.fastest[call.node] = min(now(self.device) - start, self.fastest[call.node])
        return result


def time_both(arguments: Arguments, converted: Program, partners: Mapping[Node, Node], dtype: torch.dtype) -> Timing:
    """Time both graphs a few times, or raise `Crash`. If the first round is too slow, all stop at its last node."""
    original, device = arguments.original, arguments.device
    ours, theirs = (defaultdict[Node, float](lambda: math.inf) for _ in range(2))
    partners = {**partners, original.typed.graph.output_node(): converted.typed.graph.output_node()}
    last, deadline = None, time.perf_counter() + _SECONDS_OF_A_PASS
    for _ in range(_PASSES):
        leader, follower = _Stopwatch(original, arguments, ours), _Stopwatch(converted, arguments, theirs)
        for call in arguments.steps():
            leader.run_to(call.node)
            if call.node in partners:
                follower.run_to(partners[call.node])
                if call.node is last or time.perf_counter() > deadline:
                    break
        last, deadline = call.node, math.inf
    calls = [node for node, call in original.typed.calls.items() if is_call(call)]
    return Timing(
        device=describe_device(device),
        original=sum(ours.values()),
        converted=sum(theirs.values()),
        calls=sum(node in ours for node in calls),
        all_calls=len(calls),
        has_half_arithmetic=has_arithmetic(device, dtype),
    )
