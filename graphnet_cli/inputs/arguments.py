"""The tensors of one run, handed to the original and to each graph that runs beside it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.inputs.typed_sample import TypedSample
from graphnet_cli.inputs.values import Values, is_mask
from graphnet_cli.ops.calls import Call
from graphnet_cli.run.interpreter import Interpreter
from graphnet_cli.run.placement import HOST, settings_of, upload

Edit = Callable[[str, torch.Tensor], torch.Tensor]  # an argument's name and its tensor, to the tensor to use instead


class Arguments:
    """Draws each of the original's tensors once for all graphs, and holds it only until the step ends."""

    def __init__(self, original: TypedSample, values: Values, device: torch.device) -> None:
        self.original, self.values, self.device = original, replace(values, device=device), device
        self.settings = settings_of(original.typed) if device != HOST else set()
        self.drawn: dict[str, torch.Tensor] = {}

    def interpreter(
        self,
        sample: TypedSample,
        edit: Edit = lambda name, tensor: tensor,
        constants: Mapping[Node, Mapping[float, float]] | None = None,
    ) -> Interpreter:
        def fetch(node: Node) -> Any:
            name = str(node.target)
            if name in sample.inputs.sizes:
                return sample.inputs.sizes[name]
            record = sample.inputs.records[name]
            has_its_own = self.values.is_real or record.fields.get("data") is not None
            tensor = self._draw(sample, name) if has_its_own else self._drawn(name)
            if is_mask(record) and torch.finfo(record.dtype).max < torch.finfo(tensor.dtype).max:
                limit = torch.finfo(record.dtype).max / 2
                tensor = tensor.clamp(-limit, limit)  # as a caller in that dtype would make it
            return edit(name, tensor).to(record.dtype, copy=sample.typed.is_written_after(node))

        return Interpreter(sample.typed, fetch, self.device, self.values.seed, sample is self.original, constants)

    def steps(self) -> Iterator[Call]:
        """The original's calls in order. Run every graph up to each, so that they share what was drawn for it."""
        for node, call in self.original.typed.calls.items():
            if node.op != "placeholder":
                yield call
                self.drawn.clear()

    def run_alone(self, interpreter: Interpreter) -> list[Any]:
        """The results of an interpreter of the original."""
        for call in self.steps():
            interpreter.run_to(call.node)
        return interpreter.finish()

    def _drawn(self, name: str) -> torch.Tensor:
        if name not in self.drawn:
            self.drawn[name] = self._draw(self.original, name)
        return self.drawn[name]

    def _draw(self, sample: TypedSample, name: str) -> torch.Tensor:
        values = replace(self.values, device=HOST) if name in self.settings else self.values
        return upload(sample.inputs.draw(name, values), values.device)
