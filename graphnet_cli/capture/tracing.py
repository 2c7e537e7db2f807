"""Trace a user's model with Dynamo, and save it as a sample."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_map_only

from graphnet_cli.capture.layout import require_no_shared_writes, require_no_strides
from graphnet_cli.capture.recording import Trace, record_sample
from graphnet_cli.capture.symbols import tied_symbols
from graphnet_cli.diagnostics import SampleError, UsageError
from graphnet_cli.files.saving import replaceable_files, save_sample
from graphnet_cli.model.traced import concrete
from graphnet_cli.model.user_code import build_model, parse_reference, users_code
from graphnet_cli.run.placement import HOST
from graphnet_cli.run.session import inference_session
from graphnet_cli.sample.call import ModelCall, outline_of
from graphnet_cli.sample.folder import Files, Folder
from graphnet_cli.sample.sample import arguments_of, parse_sample
from graphnet_cli.torch_private.dynamo import literal_floats_and_free_sizes
from graphnet_cli.torch_private.kernels import version_of


def capture_to_folder(reference: str, out: Path, dynamic: bool, with_values: bool = False) -> None:
    file, function = parse_reference(reference)
    try:
        replaceable_files(out, {})  # now as well, since the model may take minutes to load
        module, inputs = build_model(file, function)
        save_sample(out, capture(module, inputs, function, dynamic, with_values), replace=True)
    except OSError as problem:
        raise UsageError(f"cannot write {out}: {problem.strerror or problem}") from problem


def capture(module: Callable[..., Any], inputs: Any, name: str, dynamic: bool, with_values: bool = False) -> Files:
    trace = _trace(module, inputs, name, dynamic, with_values)
    try:
        with inference_session():
            files = record_sample(trace, name, with_values, {})
            ties = tied_symbols(parse_sample(Folder(name, files)))
            return record_sample(trace, name, with_values, ties) if ties else files
    except SampleError as problem:
        what = f"no sample can hold `{problem.finding.source}`" if problem.finding.source else f"cannot capture {name}"
        raise UsageError(f"{what}: {problem.finding.message}") from problem


def _trace(module: Callable[..., Any], inputs: Any, name: str, dynamic: bool, with_values: bool) -> Trace:
    args = () if isinstance(inputs, Mapping) else inputs if isinstance(inputs, list | tuple) else (inputs,)
    given_for: dict[int, torch.Tensor] = {}

    def clone(tensor: torch.Tensor) -> torch.Tensor:
        """Copy an input, since one tensor that is given twice would be traced as one argument."""
        given_for[id(copy := tensor.clone())] = tensor
        return copy

    args, kwargs = tree_map_only(torch.Tensor, clone, (args, dict(inputs) if isinstance(inputs, Mapping) else {}))
    traces: list[tuple[GraphModule, dict[Node, Any]]] = []
    names: dict[int, Any] = {}
    tensors: dict[str, torch.Tensor] = {}  # as the user made them
    outputs: list[Any] = []

    def record(traced: GraphModule, values: Sequence[Any]) -> Callable[..., Any]:
        arguments = dict(zip(arguments_of(traced.graph), map(concrete, values), strict=True))
        for node, value in arguments.items():
            if torch.is_tensor(value):
                names[id(value)], tensors[str(node.target)] = node.target, given_for.get(id(value), value)
        traces.append((traced, {node: _snapshot(node, value) for node, value in arguments.items()}))

        def run(*values: Any) -> Any:
            outputs[:] = traced.forward(*values)
            return outputs

        return run

    if isinstance(module, torch.nn.Module):
        module.eval()
    torch.compiler.reset()
    with (
        users_code(f"{name}'s model cannot be captured as one graph"),
        torch.no_grad(),
        literal_floats_and_free_sizes(),
    ):
        result = torch.compile(module, backend=record, fullgraph=True, dynamic=dynamic)(*args, **kwargs)
    if len(traces) != 1:
        raise UsageError(f"{name}'s model gave {len(traces)} graphs of tensor operations, and a sample is one")
    ((traced, arguments),) = traces
    written = [str(node.target) for node in arguments if _is_written(node)]
    if with_values:
        with HOST:  # its scratch tensor belongs on no default device that the user's file has set
            require_no_shared_writes(tensors, written)
    as_made = {name: tensor for name, tensor in tensors.items() if name not in written}  # a clone may lose strides
    require_no_strides(
        traced.forward, {str(node.target): value for node, value in arguments.items()} | as_made, written
    )
    positional = _positional_parameters(module, len(args))
    given = dict(zip(positional, args, strict=False)) | kwargs
    places = {id(output): place for place, output in enumerate(outputs)}
    outlines = {parameter: outline_of(value, names) for parameter, value in given.items()}
    return Trace(traced.graph, arguments, ModelCall(positional, outlines, outline_of(result, places)))


def _is_written(argument: Node) -> bool:
    """True if the graph writes to this argument. Dynamo's fake tensor for it has counted the writes."""
    example = argument.meta.get("example_value")
    return torch.is_tensor(example) and version_of(example) > 0


def _snapshot(argument: Node, value: Any) -> Any:
    """Return the value as it is before the graph runs. Of the parameters, only those that it writes are copied."""
    if isinstance(value, torch.nn.Parameter):
        return torch.nn.Parameter(value.detach().clone(), requires_grad=False) if _is_written(argument) else value
    return value.detach().clone() if torch.is_tensor(value) else value


def _positional_parameters(module: Callable[..., Any], at_least: int) -> list[str]:
    parameters = inspect.signature(getattr(module, "forward", module)).parameters.values()
    names = [item.name for item in parameters if item.kind in (item.POSITIONAL_ONLY, item.POSITIONAL_OR_KEYWORD)]
    return names + [f"argument {at}" for at in range(len(names), at_least)]
