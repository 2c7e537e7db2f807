"""Run a graph one node at a time, so that two can run side by side.

Arguments are fetched at their first use and every value is freed after its last. The scopes that a graph opens
(vmap, autocast) are entered afresh around each node, so no global state outlives a step, even a failed one.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_aggregate, map_arg

from graphnet_cli.diagnostics import Code, Finding, SampleError, first_line
from graphnet_cli.graph.findings import finding_at, line_of
from graphnet_cli.graph.flow import upstream
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import HALF_DTYPES, Call, leaves
from graphnet_cli.ops.invoke import invoke
from graphnet_cli.run import indices
from graphnet_cli.run.arithmetic import Arithmetic, WideAccumulation, is_faster_natively
from graphnet_cli.run.devices import forked_rng
from graphnet_cli.run.faults import BLOCKING_SWITCH, fault_of, waits_at_each_node
from graphnet_cli.run.masked_rows import as_cuda_reads_masks
from graphnet_cli.run.placement import invoke_on_gpu
from graphnet_cli.run.readings import Later, Readings
from graphnet_cli.run.tf32 import emulated_tf32, exact_cuda_kernels, runs_in_tf32, without_tf32
from graphnet_cli.sample.model_printer import last_uses
from graphnet_cli.torch_private.switches import vmap_level


class Crash(Exception):
    """A node of the graph raised."""

    def __init__(self, call: Call, message: str) -> None:
        super().__init__(message)
        self.call = call


class Interpreter:
    """Runs one graph. For some nodes, `constants` maps a literal to the value to use in its place."""

    is_native = False  # true to use a CPU's own half kernels

    def __init__(
        self,
        typed: TypedGraph,
        fetch: Callable[[Node], Any],
        device: torch.device,
        seed: int,
        is_reference: bool = False,
        constants: Mapping[Node, Mapping[float, float]] | None = None,
        arithmetic: Arithmetic | None = None,
    ) -> None:
        self.typed, self.fetch, self.device, self.seed, self.is_reference = typed, fetch, device, seed, is_reference
        self.constants, self.arithmetic = constants or {}, arithmetic or Arithmetic()
        self.on_cuda = device.type == "cuda"
        self.is_blocking = self.on_cuda and waits_at_each_node()
        self.values: dict[Node, Any] = {}
        self.written: dict[str, Any] = {}  # the arguments that the graph writes to, which outlive their last use
        self.pending = [node for node in reversed(typed.calls) if node.op != "placeholder"]
        self.dead_after = last_uses(typed.graph)
        self.latest: Node | None = None
        self.draws = 0
        self.index_flags: list[tuple[Call, torch.Tensor]] = []
        self.vmaps: list[tuple[Any, ...]] = []
        self.autocasts: list[tuple[Any, ...]] = []

    def start_from(self, values: Mapping[Node, Any], done: Iterable[Node]) -> None:
        """Take these values from an earlier run. Nodes that are `done` are left out, unless another needs them."""
        self.values.update(values)
        calls = self.typed.calls
        operands = {node: node.all_input_nodes for node in calls}
        ends = calls.keys() - upstream(operands, done, set(calls))
        needed = upstream(operands, ends, calls.keys() - values.keys())
        self.pending = [node for node in self.pending if node in needed]

    def run_to(self, node: Node) -> Any:
        """Run up to and including `node`. Returns its value, or None if that has been freed."""
        if self.stop_before(node):
            self._step()
        return self.values.get(node)

    def stop_before(self, node: Node) -> bool:
        """Run what comes before `node`, so that its operands can be read. False if it has run already."""
        while self.pending and self.typed.index[self.pending[-1]] < self.typed.index[node]:
            self._step()
        return bool(self.pending) and self.pending[-1] is node

    def finish(self) -> list[Any]:
        """Run to the end. Return the flattened outputs, then the written arguments in the order of their names."""
        outputs = leaves(self.run_to(self.typed.graph.output_node()))
        return [*outputs, *(self.written[name] for name in sorted(self.written))]

    def stray_index(self, readings: Readings) -> Later[Crash | None]:
        """Return the crash that a CPU would have raised where a GPU has gone on with a clamped index."""
        calls = [call for call, _ in self.index_flags]

        def first(*flags: float) -> Crash | None:
            return next((Crash(call, indices.STRAY_INDEX) for call in compress(calls, flags)), None)

        return readings.later(first, *(flag for _, flag in self.index_flags))

    def _step(self) -> None:
        self.release()
        self.latest = self.pending.pop()
        self.values[self.latest] = self.apply(self.typed.calls[self.latest], self.value_of)
        self.draws += self.typed.calls[self.latest].is_random

    def release(self) -> None:
        """Free what the latest node was the last to use. The outputs stay."""
        for dead in self.dead_after[self.latest] if self.latest and self.pending else ():
            self.values.pop(dead, None)

    def value_of(self, node: Node) -> Any:
        if node not in self.values:
            self.values[node] = self.fetch(node)
            if self.typed.writers.get(node):
                self.written[str(node.target)] = self.values[node]
        return self.values[node]

    def apply(self, call: Call, value_of: Callable[[Node], Any]) -> Any:
        """Run one call, of this graph or of its partner, in this graph's present scopes."""
        args, kwargs = call.node.args, call.node.kwargs
        if self.arithmetic.empties_masked_rows:
            value_of = as_cuda_reads_masks(call, value_of)
        if other := self.constants.get(call.node):
            args, kwargs = map_aggregate((args, kwargs), partial(_replaced, other))
        args, kwargs = map_arg(args, value_of), dict(map_arg(kwargs, value_of))
        if call.node.op == "output":
            return args[0]
        if call.name in families.INERT:
            return None
        try:
            if call.name in families.SCOPES:
                return self._change_scope(call.name, (*args, *kwargs.values()))
            with ExitStack() as scopes:
                self.enter_scopes(call, scopes)
                if self.on_cuda:
                    result = invoke_on_gpu(call, args, kwargs, self.device)
                else:
                    result = invoke(call.node, args, kwargs, self.device)
            if self.is_blocking:
                torch.cuda.synchronize(self.device)
            return result.zero_() if call.name in families.UNINITIALISED else result
        except SampleError:
            raise
        except Exception as problem:
            raise self._blamed(call, problem) from problem

    def _blamed(self, call: Call, problem: Exception) -> Exception:
        """Return the exception to raise for a call. A GPU reports a fault late, so its line may be an earlier one."""
        fault = fault_of(problem) or self._pending_fault()
        if fault is None:
            return Crash(call, first_line(problem))
        if fault.code is Code.DEVICE_ERROR and self.on_cuda and not self.is_blocking:
            note = f"it showed at {line_of(call.node)}, and may stem from an earlier one; {BLOCKING_SWITCH}=1 tells"
            return SampleError(replace(fault, notes=(note,)))
        return SampleError(finding_at(call, fault.code, fault.message))

    def _pending_fault(self) -> Finding | None:
        """Ask the device for a fault before the sample is blamed: a broken one can make a call raise in any words."""
        try:
            if self.on_cuda:
                torch.cuda.synchronize(self.device)
        except RuntimeError as problem:
            return fault_of(problem) or Finding(Code.DEVICE_ERROR, first_line(problem))
        return None

    def _change_scope(self, name: str, args: tuple[Any, ...]) -> int:
        stack = self.vmaps if name.startswith("vmap") else self.autocasts
        if name in ("vmap_increment_nesting", "enter_autocast"):
            stack.append(args)
        else:
            stack.pop()
        return len(stack)

    def enter_scopes(self, call: Call, scopes: ExitStack) -> None:
        for arguments in self.vmaps:
            scopes.enter_context(vmap_level(*arguments))
        if self.autocasts:
            scopes.enter_context(torch.autocast(self.device.type, *self.autocasts[-1][1:]))
        if call.is_random:
            scopes.enter_context(forked_rng(self.device))
            generator = torch.cuda.default_generators[self.device.index] if self.on_cuda else torch.default_generator
            generator.manual_seed(self.seed + self.draws)
        if call.flops or call.name in families.HEAVY:
            scopes.enter_context(self._cuda_arithmetic(call) if self.on_cuda else self._emulation(call))
        if self.device.type in indices.GUARDED_DEVICES and indices.may_index(call):
            guard = scopes.enter_context(indices.IndexGuard())
            scopes.callback(lambda: self.index_flags.extend((call, flag) for flag in guard.flags))

    def _cuda_arithmetic(self, call: Call) -> AbstractContextManager[Any]:
        if self.is_reference:
            return exact_cuda_kernels()
        return without_tf32 if runs_in_tf32(call) and not self.arithmetic.uses_tf32 else nullcontext()

    def _emulation(self, call: Call) -> AbstractContextManager[Any]:
        if (call.dtype in HALF_DTYPES or self.autocasts) and not (self.is_native or is_faster_natively(call)):
            return WideAccumulation()  # type: ignore[no-untyped-call, unused-ignore]
        is_rounded = self.arithmetic.uses_tf32 and not self.is_reference and runs_in_tf32(call)
        return emulated_tf32(call) if is_rounded else nullcontext()


def _replaced(constants: Mapping[float, float], literal: Any) -> Any:
    return constants.get(literal, literal) if type(literal) in (int, float) else literal
