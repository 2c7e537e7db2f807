"""Keep a graph's tensors on the one device that it runs on, wherever it was captured.

On a CPU nothing can be in the wrong place, so a sample may have factories with no `device`, or say `.cpu()` where a
kernel wants its operand on the host.
"""

from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import Call, TensorType, leaves
from graphnet_cli.ops.invoke import invoke

HOST = torch.device("cpu")
# CUDA's kernels refuse these parameters anywhere but on the host.
_HOST_PARAMETERS = families.names("tensor_indices_or_sections batch_sizes lengths")
_WITH_HOST_PARAMETERS = families.RECURRENT | families.names("tensor_split pack_padded_sequence pad_packed_sequence")
# They copy Python's numbers, and would wait for the device while they do.
_FROM_LITERALS = families.names("tensor as_tensor asarray")


def upload(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy to the device through pinned memory. A copy from ordinary memory would wait for all the device's work."""
    if not tensor.is_cpu or device.type == "cpu":
        return tensor.to(device)
    return tensor.contiguous().pin_memory().to(device, non_blocking=True)


def settings_of(typed: TypedGraph) -> set[str]:
    """Return the 0-dim arguments that are only read as numbers, such as an eps. Those stay on the host."""
    arguments = typed.graph.find_nodes(op="placeholder")
    scalars = {node for node in arguments if getattr(typed.calls[node].result, "shape", None) == ()}
    users = {user for node in scalars for user in node.users}
    return {str(node.target) for node in scalars.difference(*(_tensor_operands(typed.calls[user]) for user in users))}


def invoke_on_gpu(call: Call, args: tuple[Any, ...], kwargs: dict[str, Any], device: torch.device) -> Any:
    if call.name in _WITH_HOST_PARAMETERS:
        args = tuple(_placed_for(name, value) for name, value in zip(call.signature.positional, args, strict=False))
        kwargs = {name: _placed_for(name, value) for name, value in kwargs.items()}
    if type(call.result) is TensorType and not any(map(torch.is_tensor, leaves([*args, *kwargs.values()]))):
        if call.name in _FROM_LITERALS:
            return upload(invoke(call.node, args, kwargs, HOST), device)
        if "device" in call.signature.keyword_only:
            kwargs = {**kwargs, "device": device}
    result = invoke(call.node, args, kwargs, device)
    return upload(result, device) if isinstance(result, torch.Tensor) and result.is_cpu else result


def _tensor_operands(call: Call) -> list[Node]:
    if call.name in ("item", "tolist"):
        return []
    given = leaves([value for name, value in call.arguments.items() if name not in call.signature.numbers])
    return [leaf for leaf in given if isinstance(leaf, Node)]


def _placed_for(parameter: str, value: Any) -> Any:
    return value.cpu() if parameter in _HOST_PARAMETERS and isinstance(value, torch.Tensor) else value
