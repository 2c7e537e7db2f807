"""Tell a `TorchFunctionMode` which module is running, so that it knows the site of each matmul.

Each module's `forward` is wrapped. Hooks could do the same, but torch calls no hook after a `KeyboardInterrupt`, which
would leave the mode entered; nor any where a user calls `forward` itself.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from graphnet_cli.ops import families

# By `__name__`. A dictionary, since Dynamo traces this look-up. Those that work in place are not among them.
MATMULS = {name: name for name in families.HEAVY} | dict.fromkeys(("__matmul__", "linalg_matmul"), "matmul")
# They read no element, and their answer is the same in any float dtype.
QUERIES = (families.TYPE_QUERIES - {"dtype"}) | families.names(
    "__len__ __hash__ stride storage_offset is_floating_point is_complex is_inference get_device layout requires_grad "
    "grad grad_fn is_leaf is_cpu is_cuda is_meta is_nested is_sparse is_quantized is_mkldnn _version _base"
)


@dataclass(frozen=True)
class Scope:
    """One module, and how its own matmuls run."""

    path: str
    dtype: torch.dtype = torch.float32
    is_wide: Mapping[str, bool] = field(default_factory=dict)  # by `linear/0`, or by `linear` for every occurrence


class ScopedMode(TorchFunctionMode):
    """torch keeps a stack of modes for each thread, so calls from several threads share nothing."""

    def __init__(self) -> None:
        self.scope: Scope | None = None
        self.counts: dict[str, int] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **kwargs or {})

    def count(self, function: str) -> int:
        """How often the running module has called this function before."""
        occurrence = self.counts.get(function, 0)
        self.counts[function] = occurrence + 1
        return occurrence


class ScopedForward:
    """Stands for a module's `forward`. The outermost call enters a mode of the class `mode`, if none is entered."""

    def __init__(self, module: torch.nn.Module, scope: Scope, mode: type[ScopedMode]) -> None:
        self.module, self.scope, self.mode = module, scope, mode
        self.replaced = vars(module).get("forward")  # as another library may have put there

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for at in range(torch._C._len_torch_function_stack()):
            if isinstance(mode := torch._C._get_function_stack_at(at), ScopedMode):
                return self._within(mode, args, kwargs)
        mode = self.mode()
        with mode:
            return self._within(mode, args, kwargs)

    def _within(self, mode: ScopedMode, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        outer = mode.scope, mode.counts
        mode.scope, mode.counts = self.scope, {}
        try:
            if self.replaced is not None:
                return self.replaced(*args, **kwargs)
            return type(self.module).forward(self.module, *args, **kwargs)
        finally:
            mode.scope, mode.counts = outer

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        """For `inspect.signature`, by which `generate` and `torch.export` learn the parameters."""
        forward: Callable[..., Any] = self.replaced or type(self.module).forward.__get__(self.module)
        return forward

    @property
    def __code__(self) -> Any:
        return inspect.unwrap(self.__wrapped__).__code__


def add_scopes(
    model: torch.nn.Module, scope_of: Callable[[str, torch.nn.Module], Scope | None], mode: type[ScopedMode]
) -> None:
    for path, module in model.named_modules():
        if (scope := scope_of(path, module)) and not isinstance(module, torch.jit.ScriptModule):
            vars(module)["forward"] = ScopedForward(module, scope, mode)


def is_within_a_compiled_graph() -> bool:
    """Dynamo traces a mode into its graph, and then runs that graph with the mode still entered.

    That happens after a graph break, or where only a block is compiled. The plan must not be applied a second time,
    and all that tells such a call from the module's own is the wrapper that Dynamo puts around its graphs.
    """
    frame = None if torch.compiler.is_compiling() else inspect.currentframe()
    while frame is not None and frame.f_code is not ScopedForward._within.__code__:
        is_wrapper = frame.f_code.co_name == "_fn" and frame.f_globals["__name__"] == "torch._dynamo.eval_frame"
        if is_wrapper and "Dynamo-compiled graph" in str(getattr(frame.f_locals.get("self"), "msg", "")):
            return True
        frame = frame.f_back
    return False


def function_called(function: Any) -> str:
    """Its `__name__`. A mode is told of `x.shape` as a call of `Tensor.shape.__get__`."""
    name: str = getattr(function, "__name__", "")
    return getattr(function.__self__, "__name__", name) if name == "__get__" else name
