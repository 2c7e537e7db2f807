"""Carry out a plan while the model runs eagerly.

To the model's own code a stored weight is float32: its `dtype` says so, and any call but a matmul is given it widened.
A matmul rounds its operands, and widens its result again. So every other value has the dtype that it always had.
"""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch

from graphnet_cli.model.half.scopes import (
    MATMULS,
    QUERIES,
    Scope,
    ScopedMode,
    function_called,
    is_within_a_compiled_graph,
)
from graphnet_cli.ops import families
from graphnet_cli.ops.contracts import MASKS
from graphnet_cli.run.tf32 import ON_CUDNN, without_tf32

_WITH_TF32 = ("cuda",)
# These run on the weight as it is stored: to widen a vocabulary or all experts first would copy them for a few rows.
_PICKING = families.names(
    "embedding __getitem__ index_select select narrow chunk split unbind t T mT transpose permute view reshape "
    "flatten unflatten squeeze unsqueeze expand contiguous"
)


class Emitter(ScopedMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, scope, name = kwargs or {}, self.scope, function_called(func)
        if scope is None or name in QUERIES:
            return func(*args, **kwargs)
        dtype = scope.dtype
        is_planned = name in MATMULS or _holds_stored(args, dtype) or (kwargs and _holds_stored(kwargs.values(), dtype))
        if not is_planned or is_within_a_compiled_graph():
            return func(*args, **kwargs)
        if name in MATMULS:
            return self._matmul(func, MATMULS[name], scope, args, kwargs)
        if name == "dtype":
            return torch.float32
        if name in _PICKING:
            return _mapped(func(*args, **kwargs), lambda x: x if _is_stored(x, dtype) else x.float())
        writes = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
        first, rest = (args[:1], args[1:]) if writes else ((), args)
        rest, kwargs = _widened((rest, kwargs), dtype)
        return func(*first, *rest, **kwargs)

    def _matmul(self, func: Any, name: str, scope: Scope, args: Any, kwargs: dict[str, Any]) -> Any:
        rules = scope.is_wide  # most modules have none, and need not count
        is_wide = rules and rules.get(f"{name}/{self.count(name)}", rules.get(name, False))
        dtype, floats = scope.dtype, _floats_in((*args, *kwargs.values()) if kwargs else args)
        if is_wide and name in ON_CUDNN and floats and floats[0].device.type in _WITH_TF32:
            func = partial(_in_full_float32, func)
        dtypes = [x.dtype for x in floats]
        if not floats or torch.float64 in dtypes or kwargs.get("out") is not None:
            args, kwargs = _widened((args, kwargs), dtype)
            return func(*args, **kwargs)
        if torch._C._is_any_autocast_enabled() and torch.is_autocast_enabled(device := floats[0].device.type):
            result = torch.float32 if is_wide else torch.get_autocast_dtype(device)
            with torch.autocast(device, enabled=False):
                return _run_in(torch.float32 if is_wide else dtype, result, func, args, kwargs)
        if torch.float32 not in dtypes and not _holds_stored(floats, dtype):  # the model has chosen a half type itself
            return func(*args, **kwargs)
        is_wide = is_wide or _adds_a_float_mask(name, args, kwargs)
        return _run_in(torch.float32 if is_wide else dtype, torch.float32, func, args, kwargs)


def _in_full_float32(func: Any, *args: Any, **kwargs: Any) -> Any:
    """No graph can hold cuDNN's switch, so `torch.compile` leaves this call out of its graphs."""
    if torch.compiler.is_dynamo_compiling():
        return _outside_the_graph(func, *args, **kwargs)
    with nullcontext() if torch.compiler.is_compiling() else without_tf32:
        return func(*args, **kwargs)


@torch.compiler.disable  # type: ignore[untyped-decorator, unused-ignore]
def _outside_the_graph(func: Any, *args: Any, **kwargs: Any) -> Any:
    with without_tf32:
        return func(*args, **kwargs)


def _run_in(dtype: torch.dtype, result: torch.dtype, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if kwargs:
        kwargs = {
            key: _mapped(value, lambda x: _as_mask(x, dtype)) if key in MASKS else _cast(value, dtype)
            for key, value in kwargs.items()
        }
    return _cast(func(*[_cast(value, dtype) for value in args], **kwargs), result)


def _adds_a_float_mask(name: str, args: Any, kwargs: dict[str, Any]) -> bool:
    """Such a call stays in float32. It is decided in each call, since the examples may have had no mask."""
    if name == "baddbmm":
        return bool(kwargs.get("beta", 1))
    return name == "scaled_dot_product_attention" and bool(_floats_in((*args[3:4], kwargs.get("attn_mask"))))


def _as_mask(mask: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """For fused layers. `finfo.min` must stay finite, or a row that is masked throughout gives NaN."""
    if dtype.itemsize >= mask.dtype.itemsize:
        return mask.to(dtype)
    return mask.clamp(min=torch.finfo(dtype).min / 2).where(mask.isfinite(), mask).to(dtype)


def _is_stored(tensor: torch.Tensor, dtype: torch.dtype) -> bool:
    """A weight, or a view of one. A compiler is given views widened, since it fuses the two casts away."""
    if tensor.dtype != dtype:
        return False
    if isinstance(tensor, torch.nn.Parameter):
        return True
    return not torch.compiler.is_compiling() and isinstance(tensor._base, torch.nn.Parameter)


# What follows runs for every call that the model makes, where torch's pytree would take ten times as long.


def _holds_stored(values: Iterable[Any], dtype: torch.dtype) -> bool:
    for value in values:
        if isinstance(value, torch.Tensor):
            if value.dtype == dtype and _is_stored(value, dtype):
                return True
        elif type(value) in (list, tuple) and _holds_stored(value, dtype):
            return True
    return False


def _floats_in(values: Iterable[Any]) -> list[torch.Tensor]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found += [value] if value.is_floating_point() else []
        elif type(value) in (list, tuple):
            found += _floats_in(value)
    return found


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if isinstance(value, torch.Tensor):
        # By keyword, `to` need not try its other signatures first.
        return value.to(dtype=dtype) if value.dtype != dtype and value.is_floating_point() else value
    return type(value)([_cast(item, dtype) for item in value]) if type(value) in (list, tuple) else value


def _widened(value: Any, dtype: torch.dtype) -> Any:
    return _mapped(value, lambda x: x.float() if _is_stored(x, dtype) else x)


def _mapped(value: Any, function: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """With `function` applied to each float tensor."""
    if isinstance(value, torch.Tensor):
        return function(value) if value.is_floating_point() else value
    if type(value) in (list, tuple):
        return type(value)([_mapped(item, function) for item in value])
    return {key: _mapped(item, function) for key, item in value.items()} if type(value) is dict else value
