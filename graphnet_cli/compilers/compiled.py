"""`torch.compile`, watched. Where Dynamo gives up it runs eagerly, and eager would pass in the compiler's name."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch.fx import GraphModule

from graphnet_cli.compilers.backends import Backend
from graphnet_cli.compilers.causes import CompilerCrash, crash_of
from graphnet_cli.run.devices import now
from graphnet_cli.torch_private import compiling


class Compiled:
    """A module that is compiled at its first call, and again wherever Dynamo's guards ask for it."""

    def __init__(self, module: GraphModule, backend: Backend, device: torch.device, is_dynamic: bool) -> None:
        self.module, self.backend, self.device = module, backend, device
        self.graphs = self.graphs_run = 0
        self.is_eager = False
        self.raised: BaseException | None = None
        compiling.reset_dynamo()
        self.forward = torch.compile(module, backend=self._compile, dynamic=is_dynamic)

    def __call__(self, *values: Any, is_eager: bool = False) -> tuple[Any, float]:
        """Return the result and the seconds. With `is_eager`, Dynamo runs the graphs as they were before compiling.

        Both sides thus pay for Dynamo's guards, which take a quarter of a small model's time. Raises `CompilerCrash`.
        """
        self.is_eager, self.graphs_run = is_eager, 0
        try:
            start = now(self.device)
            result = self.forward(*values)
            seconds = now(self.device) - start  # a GPU reports a kernel's fault only once it is waited for
        except (Exception, SystemExit) as problem:
            who = "the compiler" if self.raised else "Dynamo" if compiling.is_dynamos(problem) else "the compiled graph"
            raise crash_of(who, self.raised or problem) from problem
        if self.raised:
            raise replace(crash_of("Dynamo hides that the compiler", self.raised), is_hidden=True)
        if not self.graphs_run:
            said = f"Dynamo never called the compiler: {compiling.first_graph_break() or 'it ran the graph eagerly'}"
            raise CompilerCrash(said, said, is_hidden=True, was_never_called=True)
        return result, seconds

    def _compile(self, graph: GraphModule, example_inputs: list[Any]) -> Callable[..., Any]:
        eager = GraphModule(graph, deepcopy(graph.graph)).forward
        try:
            compiled = self.backend(graph, example_inputs)
            if not callable(compiled):
                raise TypeError(f"a backend returns a callable, not {type(compiled).__name__}")
        except (Exception, SystemExit) as problem:
            self.raised = self.raised or (None if compiling.asks_to_trace_again(problem) else problem)
            raise
        self.graphs += 1

        def run(*values: Any) -> Any:
            self.graphs_run += 1
            return (eager if self.is_eager else compiled)(*values)

        return run
