"""What a tensor subclass needs of torch, to stand for another tensor and answer for it in `__torch_dispatch__`."""

from functools import partial
from typing import Any, TypeVar

import torch
import torch._higher_order_ops
from torch._guards import CompileContext
from torch.utils._python_dispatch import return_and_correct_aliasing

from graphnet_cli.torch_private.kernels import OpOverload

Wrapper = TypeVar("Wrapper", bound=torch.Tensor)

# As a class's `__torch_function__`, this hides the class from `has_torch_function`, which turns torch's fast paths off.
NO_TORCH_FUNCTION: Any = torch._C._disabled_torch_function_impl
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def wrapper_like(kind: type[Wrapper], tensor: torch.Tensor, dtype: torch.dtype) -> Wrapper:
    """Return an instance of `kind` with the shape and strides of `tensor`, and no memory of its own."""
    return torch.Tensor._make_wrapper_subclass(
        kind, tensor.shape, tensor.stride(), tensor.storage_offset(), dtype=dtype, device=tensor.device
    )


def as_views(kernel: OpOverload, args: Any, kwargs: Any, results: Any) -> Any:
    """Tell torch that these wrappers share memory with the operand of the kernel that made them."""
    return return_and_correct_aliasing(kernel, args, kwargs, results)


def is_composite(kernel: OpOverload) -> bool:
    """Return True if torch defines the kernel by other kernels. Only under `inference_mode` does a subclass see one."""
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(kernel.name(), _COMPOSITE))


def run_composite(kernel: OpOverload, args: Any, kwargs: Any) -> Any:
    """Run the C++ definition that eager mode uses. `kernel.decompose` would prefer a compiler's, in Python."""
    return kernel._op_dk(_COMPOSITE, *args, **kwargs)


def move_through_data(module: torch.nn.Module, kind: type[torch.Tensor]) -> None:
    """Make `module.to(device)` move its parameters of this kind by setting their `data`, as it moves plain ones.

    torch would swap them, which raises once the module has been compiled or exported, or while a result holds a graph.
    """
    if not isinstance(module, torch.nn.RNNBase):  # it looks at its parameters while it moves
        vars(module)["_apply"] = partial(_apply, module, kind)


def _apply(module: Any, kind: type[torch.Tensor], function: Any, recurse: bool = True) -> Any:
    moved = {}
    with torch.no_grad():
        for name, weight in module._parameters.items():
            result = function(weight) if isinstance(weight, kind) and weight.grad is None else None
            if isinstance(result, kind) and result.is_meta == weight.is_meta:
                weight.data, moved[name] = result, weight
    module._parameters.update(dict.fromkeys(moved))  # hidden from torch's own loop
    try:
        return type(module)._apply(module, function, recurse)
    finally:
        module._parameters.update(moved)


def answer_control_flow(kind: type, answer: Any) -> None:
    """Have `torch.cond` and its kin call `answer(operator, args, kwargs)` on this kind, which they would refuse."""
    for operator in torch._ops._higher_order_ops.values():
        operator.py_impl(kind)(lambda *args, _operator=operator, **kwargs: answer(_operator, args, kwargs))


def is_in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def is_traced_for_export() -> bool:
    """Return True while a graph is traced for a file, and not for `torch.compile`."""
    return torch.compiler.is_compiling() and CompileContext.try_get() is None


def base_of(tensor: torch.Tensor) -> torch.Tensor:
    """Return the tensor that this one is a view of, or else the tensor itself."""
    return tensor if tensor._base is None else tensor._base


def is_plain(value: Any) -> bool:
    """Return True for a dense tensor of torch's own class, unless it stands for a batch within `vmap`."""
    if type(value) not in (torch.Tensor, torch.nn.Parameter) or value.layout is not torch.strided:
        return False
    return not (value.is_nested or value.is_quantized or torch._C._functorch.is_functorch_wrapped_tensor(value))
