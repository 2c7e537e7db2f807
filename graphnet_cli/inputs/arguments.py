"""Hand the tensors of one case to the original, and to each graph that runs beside it."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.case import Case
from graphnet_cli.ops.calls import Call
from graphnet_cli.run.arithmetic import Arithmetic
from graphnet_cli.run.interpreter import Interpreter
from graphnet_cli.run.placement import HOST, settings_of
from graphnet_cli.run.readings import Readings

Edit = Callable[[str, torch.Tensor], torch.Tensor]  # an argument's name and its tensor, to the tensor to use instead


class Arguments:
    """Makes each of the original's tensors once for all graphs, and holds it only until the step ends."""

    def __init__(
        self, original: Program, case: Case, device: torch.device, arithmetic: Arithmetic | None = None
    ) -> None:
        self.original, self.case, self.device, self.arithmetic = original, case, device, arithmetic or Arithmetic()
        self.settings = settings_of(original.typed) if device != HOST else set()
        self.made: dict[str, torch.Tensor] = {}

    def interpreter(
        self,
        program: Program,
        edit: Edit = lambda name, tensor: tensor,
        constants: Mapping[Node, Mapping[float, float]] | None = None,
    ) -> Interpreter:
        copied: dict[int, Any] = {}  # `deepcopy` keeps what tensors share, if it remembers them

        def fetch(node: Node) -> Any:
            name = str(node.target)
            if name in self.case.sizes:
                return self.case.sizes[name]
            if program.typed.writers and name in self.case.aliased:
                return deepcopy(self.case.aliased[name], copied).to(program.dtype_of(name))
            tensor = edit(name, self.tensor(program, name))
            return tensor.to(program.dtype_of(name), copy=program.typed.is_written_after(node))

        is_reference = program is self.original
        return Interpreter(program.typed, fetch, self.device, self.case.seed, is_reference, constants, self.arithmetic)

    def tensor(self, program: Program, name: str) -> torch.Tensor:
        """Return a program's argument. It is not yet cast to the program's dtype, and must not be written to."""
        device = HOST if name in self.settings else self.device
        if program is not self.original and (own := self.case.own_tensor(program, name, device)) is not None:
            return own
        if name not in self.made:
            self.made[name] = self.case.tensor(name, device)
        return self.made[name]

    def steps(self, program: Program | None = None) -> Iterator[Call]:
        """Yield the original's calls in order. Graphs that are run up to each call share the tensors made for it."""
        for node, call in (program or self.original).typed.calls.items():
            if node.op != "placeholder":
                yield call
                self.made.clear()

    def run_alone(self, program: Program, *changes: Any) -> list[Any]:
        """Run one graph to its end and return its results. `changes` are passed on to `interpreter`."""
        interpreter = self.interpreter(program, *changes)
        for call in self.steps(program):
            interpreter.run_to(call.node)
        if crash := interpreter.stray_index(Readings(self.device))():
            raise crash
        return interpreter.finish()
