"""A sample with stored values as a `torch.nn.Module`. Its graph is interpreted, since a sample is never executed."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
import torch
from torch.fx import Node
from torch.fx.node import map_arg

from graphnet_cli.diagnostics import Code, UsageError, sample_error
from graphnet_cli.inputs.typed_sample import TypedSample
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import leaves
from graphnet_cli.ops.invoke import invoke
from graphnet_cli.sample import call
from graphnet_cli.sample.folder import INFO, VALUES
from graphnet_cli.sample.model_printer import last_uses
from graphnet_cli.sample.sample import arguments_of, is_size, is_weight
from graphnet_cli.sample.stored import stored_as


class SampleModule(torch.nn.Module):
    """Runs a sample, for inference. The stored tensors that are no input of the model are its buffers."""

    def __init__(self, sample: TypedSample) -> None:
        super().__init__()
        if not sample.sample.values:
            raise UsageError(f"{sample.sample.folder.path} has no {VALUES}; capture the model with --values")
        self._sample, self._call = sample, _call_of(sample)
        self._dead_after = last_uses(sample.typed.graph)
        self.state = torch.nn.Module()
        inputs = call.labels_in({"dict": self._call.inputs})
        for name in sample.inputs.records:
            if name not in inputs:
                self.state.register_buffer(name, sample.sample.values[name])
        self.eval()

    @torch.no_grad()
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        given, records = self._call.bind(args, kwargs), self._sample.inputs.records
        self._check_shapes(given)
        tensors = dict(self.state.named_buffers(remove_duplicate=False))
        tensors |= {name: stored_as(tensor, records[name].dtype) for name, tensor in given.items()}
        sizes = {size: tensors[name].shape[axis] for size, (name, axis) in self._sample.binding.items()}
        device = next((tensor.device for tensor in tensors.values() if tensor.dim()), torch.device("cpu"))
        outputs = self._run(self._sample.inputs.sizes | sizes | tensors, device)
        for node in self._sample.typed.writers:
            if node.op == "placeholder" and node.target in given:
                given[str(node.target)].copy_(tensors[str(node.target)])
        return call.rebuilt(self._call.result, outputs) if self._call.result else outputs

    def _run(self, arguments: Mapping[str, Any], device: torch.device) -> Any:
        values: dict[Node, Any] = {}
        for node, typed_call in self._sample.typed.calls.items():
            args, kwargs = map_arg(node.args, values.__getitem__), map_arg(node.kwargs, values.__getitem__)
            if node.op == "output":
                break
            if node.op == "placeholder":
                values[node] = arguments[str(node.target)]
            else:
                values[node] = None if typed_call.name in families.INERT else invoke(node, args, dict(kwargs), device)
            for dead in self._dead_after[node]:
                del values[dead]
        return args[0]

    def _check_shapes(self, given: Mapping[str, torch.Tensor]) -> None:
        """Refuse other shapes than the graph was traced for, at which it could give a wrong answer and not raise."""
        constraints, records = self._sample.sample.constraints, self._sample.inputs.records
        symbols = constraints.examples | {
            axis.id: size
            for name, tensor in given.items()
            for axis, size in zip(constraints.shapes.get(name, ()), tensor.shape, strict=False)
            if isinstance(axis, ast.Name)
        }
        for name, tensor in given.items():
            shape = constraints.shape_at(name, symbols) if name in constraints.shapes else list(records[name].shape)
            if list(tensor.shape) != shape:
                hint = "" if constraints.examples else "; capture the model with --dynamic for other sizes"
                raise ValueError(f"{name} has the shape {list(tensor.shape)}, and the graph needs {shape}{hint}")


def _call_of(sample: TypedSample) -> call.ModelCall:
    """Return how the model is called, from graph_net.json. With no such key, it takes all tensors but weights."""
    if call.INFO_KEY not in sample.sample.info:
        inputs = [
            str(node.target) for node in arguments_of(sample.typed.graph) if not (is_size(node) or is_weight(node))
        ]
        return call.ModelCall(inputs, {name: {"tensor": name} for name in inputs}, {})
    places = range(len(list(leaves(sample.typed.graph.output_node().args))))
    with suppress(msgspec.ValidationError):
        found = msgspec.convert(sample.sample.info[call.INFO_KEY], call.ModelCall)
        if call.is_outline({"dict": found.inputs}, sample.inputs.records) and call.is_outline(found.result, places):
            return found
    message = f"the key {call.INFO_KEY} does not describe this graph's arguments and outputs"
    raise sample_error(Code.MALFORMED, message, sample.sample.folder.path_of(INFO))
