"""`torch.compile`, watched. Where Dynamo gives up it runs eagerly, and eager would pass in the compiler's name."""

import gc
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule

from graphnet_cli.compilers.backends import Backend
from graphnet_cli.compilers.timing import now
from graphnet_cli.diagnostics import Code, SampleError, first_line
from graphnet_cli.run.faults import fault_of


class CompilerCrash(Exception):
    """Its message is `what happened and where: the details`. `reduce` tells crashes apart by the first half."""


class Compiled:
    """A module that is compiled at its first call, and again at other sizes. A call raises `CompilerCrash`."""

    def __init__(self, module: GraphModule, backend: Backend, device: torch.device) -> None:
        self.backend, self.device, self.graphs = backend, device, 0
        self.first_seconds: float | None = None  # of the first call, since a backend may put off its work until then
        self.raised: BaseException | None = None
        torch.compiler.reset()
        torch._dynamo.utils.counters.clear()
        self.unwatched = torch.compile(module, backend=self._compile, dynamic=False)

    def __call__(self, *values: Any) -> Any:
        start = now(self.device)
        with self.blamed():
            result = self.unwatched(*values)
            seconds = now(self.device) - start  # a GPU reports a kernel's fault only once it is waited for
        if not self.graphs:
            raise CompilerCrash(f"Dynamo never called the compiler: {self.graph_break or 'it ran the graph eagerly'}")
        self.first_seconds = self.first_seconds or seconds
        return result

    @property
    def graph_break(self) -> str | None:
        """Why Dynamo first left a call to eager, if it did."""
        reasons = torch._dynamo.utils.counters["graph_break"]
        return next((reason.strip().partition("\n")[0] for reason in reasons), None)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """What goes wrong in here is the compiler's fault, but for a lack of memory."""
        try:
            yield
        except (Exception, SystemExit) as problem:
            # Dynamo wraps the backend's exception, and words its own so that the first line says nothing.
            cause = self.raised or problem
            if (fault := fault_of(cause)) and fault.code is Code.OUT_OF_MEMORY:
                raise SampleError(fault) from problem
            is_dynamos = isinstance(problem, torch._dynamo.exc.TorchDynamoException)
            who = "the compiler" if self.raised else "Dynamo" if is_dynamos else "the compiled graph"
            raise CompilerCrash(_described(who, cause)) from problem
        if self.raised:
            raise CompilerCrash(_described("Dynamo hides that the compiler", self.raised))

    def _compile(self, graph: GraphModule, example_inputs: list[Any]) -> Any:
        try:
            compiled = self.backend(graph, example_inputs)
            if not callable(compiled):
                raise TypeError(f"a backend returns a callable, not {type(compiled).__name__}")
        except torch._dynamo.exc.RestartAnalysis:  # no failure: it asks Dynamo to trace again
            raise
        except (Exception, SystemExit) as problem:
            self.raised = self.raised or problem
            raise
        self.graphs += 1
        return compiled


@contextmanager
def without_caches() -> Iterator[None]:
    """A cached kernel may be an earlier version's, and would make compiling look free."""
    from torch._inductor.utils import fresh_cache  # here, since it takes seconds that only `--compiler` should pay

    folder, was_collecting = fresh_cache(), gc.isenabled()
    folder.__enter__()
    gc.enable()  # compilers leave much cyclic garbage
    try:
        with torch.compiler.config.patch(force_disable_caches=True):  # type: ignore[attr-defined, unused-ignore]
            yield
    finally:
        folder.__exit__(None, None, None)  # told of an exception, it would leave its folder behind
        if not was_collecting:
            gc.disable()


def _described(who: str, problem: BaseException) -> str:
    problem = getattr(problem, "inner_exception", problem)  # as Inductor wraps one
    frames = traceback.extract_tb(problem.__traceback__)
    place = f" in {frames[-1].name}" if frames else ""
    where = f" ({Path(frames[-1].filename).name}:{frames[-1].lineno})" if frames else ""
    return f"{who} raises {type(problem).__name__}{place}: {first_line(problem)}{where}"
