"""A weight that is float32 to all code, and holds its elements in half. The plan of a halved model lives here.

- A matmul or convolution that reads it runs low, and returns float32.
- A view of it is one of its kind, and a look-up widens only the rows that it picks.
- A write to it goes through, and any other kernel is given it widened.

So every other value of the model has the dtype that it always had, whichever method, thread or tracer reads the weight.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils._pytree import tree_leaves, tree_map_only

from graphnet_cli.run.tf32 import without_tf32
from graphnet_cli.torch_private import subclasses
from graphnet_cli.torch_private.kernels import OpOverload, fused_attention, schema_of

# A check sets this on a processor with no half arithmetic, whose own half kernels take up to 50 times as long.
emulates_half_kernels = ContextVar("emulates_half_kernels", default=False)

_MATMULS = "mm addmm bmm baddbmm mv addmv linear _addmm_activation _trilinear _grouped_mm convolution _convolution"
_LOOK_UPS = "embedding index index_select gather"
_WITH_TF32 = ("cuda",)

# No graph can hold cuDNN's switch, but a compiler leaves an operator of ours as it is.
_LIBRARY = torch.library.Library("graphnet", "FRAGMENT")
_LIBRARY.define(str(schema_of(torch.ops.aten.convolution.default)).replace("aten::", "exact_"))
_LIBRARY.impl("exact_convolution", without_tf32(lambda *args: torch.convolution(*args)), "CompositeExplicitAutograd")


class HalfWeight(Tensor):
    """With `is_wide`, matmuls that read it run in float32, without TF32. `stored` may then be float32 too."""

    stored: Tensor
    is_wide: bool

    __torch_function__ = subclasses.NO_TORCH_FUNCTION

    def __new__(cls, stored: Tensor, is_wide: bool) -> "HalfWeight":
        weight = subclasses.wrapper_like(cls, stored, torch.float32)
        weight.stored, weight.is_wide = stored, is_wide
        return weight

    @classmethod
    def __torch_dispatch__(cls, kernel: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return _answer_to(kernel)(kernel, args, kwargs or {})

    def __tensor_flatten__(self) -> tuple[list[str], bool]:
        return ["stored"], self.is_wide

    @staticmethod
    def __tensor_unflatten__(inner: dict[str, Tensor], is_wide: bool, *_: Any) -> "HalfWeight":
        return HalfWeight(inner["stored"], is_wide)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        copy = HalfWeight(self.stored.clone(), self.is_wide).requires_grad_(self.requires_grad)
        vars(copy).update(vars(self) | vars(copy))
        return copy

    def __repr__(self) -> str:  # type: ignore[override]
        return f"HalfWeight({self.stored!r}, is_wide={self.is_wide})"

    @property
    def data(self) -> Tensor:
        return super().data

    @data.setter
    def data(self, values: Tensor) -> None:
        if values.dtype != torch.float32:  # as after `model.double()`, which leaves an ordinary model
            torch.utils.swap_tensors(self, nn.Parameter(values, self.requires_grad))
            return
        weight = self.holding(values)
        Tensor.data.__set__(self, weight)  # type: ignore[attr-defined]
        self.stored = weight.stored

    def holding(self, values: Tensor) -> "HalfWeight":
        """Return a weight with these values, which is stored and multiplied as this one is."""
        return HalfWeight(_stored(values).detach().to(self.stored.dtype), self.is_wide)

    # These reach for the memory without a kernel.

    def numpy(self, *, force: bool = False) -> Any:
        return self.stored.float().numpy(force=force)

    def tolist(self) -> Any:
        return self.stored.tolist()

    def share_memory_(self) -> "HalfWeight":
        self.stored.share_memory_()
        return self


def written_by(kernel: OpOverload, args: Any, kwargs: Any) -> list[Any]:
    """Return the operands that the kernel's schema says it writes to."""
    parameters = schema_of(kernel).arguments
    given = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | kwargs
    return tree_leaves([given.get(parameter.name) for parameter in parameters if parameter.is_write])


@cache
def _answer_to(kernel: OpOverload) -> Callable[[OpOverload, Any, Any], Any]:
    name = kernel.overloadpacket.__name__ if kernel.namespace == "aten" else ""
    if name in _MATMULS.split() and not schema_of(kernel).is_mutable:
        return _multiply
    if subclasses.is_composite(kernel):
        return subclasses.run_composite
    if torch.Tag.inplace_view in kernel.tags:
        return _reshape_in_place
    if schema_of(kernel).is_mutable:
        return _write
    if kernel.is_view and kernel is not torch.ops.aten.view.dtype and name != "view_as_complex":
        return _view
    if name in _LOOK_UPS.split():
        return lambda kernel, args, kwargs: kernel(_stored(args[0]), *args[1:], **kwargs).float()
    return {"_to_copy": _copy, "_transformer_encoder_layer_fwd": _encoder_layer}.get(name, _widen)


def _multiply(kernel: OpOverload, args: Any, kwargs: Any) -> Any:
    """Run a matmul in half and return float32. `backward` runs wide, since gradients often underflow float16."""
    weights = [value for value in args if isinstance(value, HalfWeight)]
    is_mixed = any(_is_float(value) and value.dtype != torch.float32 for value in args)
    if is_mixed or any(weight.is_wide for weight in weights) or subclasses.is_in_backward():
        return _widen(kernel, args, kwargs)
    dtype = weights[0].stored.dtype
    low = [_stored(value).to(dtype=dtype) if _is_float(value) else value for value in args]
    if emulates_half_kernels.get():
        return kernel(*(value.float() if _is_float(value) else value for value in low), **kwargs).to(dtype).float()
    return kernel(*low, **kwargs).float()


def _widen(kernel: OpOverload, args: Any, kwargs: Any) -> Any:
    args, kwargs = tree_map_only(HalfWeight, lambda weight: weight.stored.float(), (args, kwargs))
    if kernel is torch.ops.aten.convolution.default:
        if args[0].device.type in _WITH_TF32 and not subclasses.is_traced_for_export():
            return torch.ops.graphnet.exact_convolution(*args)
    elif kernel.name() == "aten::_cudnn_rnn":
        return without_tf32(kernel)(*args, **kwargs)
    return kernel(*args, **kwargs)


def _view(kernel: OpOverload, args: Any, kwargs: Any) -> Any:
    weight, views = args[0], kernel(args[0].stored, *args[1:], **kwargs)

    def wrap(view: Tensor) -> HalfWeight:
        if torch.is_inference_mode_enabled() == weight.is_inference():
            return HalfWeight(view, weight.is_wide)
        with torch.inference_mode(weight.is_inference()):  # a view must be of the same sort as its base
            return HalfWeight(view, weight.is_wide)

    return subclasses.as_views(kernel, args, kwargs, wrap(views) if torch.is_tensor(views) else list(map(wrap, views)))


def _reshape_in_place(kernel: OpOverload, args: Any, kwargs: Any) -> Any:
    kernel(*map(_stored, args), **kwargs)
    return subclasses.as_views(kernel, args, kwargs, args[0])


def _write(kernel: OpOverload, args: Any, kwargs: Any) -> Any:
    written = [value for value in written_by(kernel, args, kwargs) if isinstance(value, HalfWeight)]
    copies = {id(weight): weight.stored.float() for weight in written}
    result = _widen(kernel, *tree_map_only(HalfWeight, lambda x: copies.get(id(x), x), (args, kwargs)))
    weights = {id(copies[id(weight)]): weight for weight in written}
    for weight in written:
        weight.stored.copy_(copies[id(weight)])
    return tree_map_only(Tensor, lambda value: weights.get(id(value), value), result)


def _copy(kernel: OpOverload, args: Any, kwargs: Any) -> Any:
    """Answer `weight.to(...)`. Another device or layout gives a halved weight, and any other copy a plain tensor."""
    (weight,), dtype = args, kwargs.get("dtype") or torch.float32
    is_laid_out = kwargs.get("memory_format") not in (None, torch.preserve_format)
    if dtype == torch.float32 and (is_laid_out or (kwargs.get("device") or weight.device) != weight.device):
        return HalfWeight(kernel(weight.stored, **kwargs | {"dtype": weight.stored.dtype}), weight.is_wide)
    return kernel(weight.stored, **kwargs | {"dtype": dtype})


def _encoder_layer(kernel: OpOverload, args: Any, kwargs: Any) -> Any:
    """Take torch's fused `TransformerEncoderLayer` apart, so that its feed-forward matmuls can go low alone."""
    x, *attention = args[:7]
    uses_gelu, norms_first, eps, *norms = args[7:14]
    mask, mask_type = (*args[18:], None, None)[:2]
    activation = functional.gelu if uses_gelu else functional.relu
    blocks: tuple[Callable[[Tensor], Tensor], ...] = (
        lambda x: fused_attention(x, x, x, *attention, mask, False, True, mask_type)[0],
        lambda x: functional.linear(activation(functional.linear(x, *args[14:16])), *args[16:18]),
    )
    for block, norm in zip(blocks, (norms[:2], norms[2:]), strict=True):
        settings = (norm[0].shape, *norm, eps)
        x = x + block(torch.layer_norm(x, *settings)) if norms_first else torch.layer_norm(x + block(x), *settings)
    return x


def _stored(value: Any) -> Any:
    return value.stored if isinstance(value, HalfWeight) else value


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


subclasses.answer_control_flow(HalfWeight, _widen)
