"""Give every spelling of a function one name: `torch.exp`, `x.exp()` and `x.exp_()` are all `exp`."""

import operator
from functools import cache
from typing import Any

_IN_PLACE_OPERATORS = {
    f"i{name}": name for name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()
}
_SYNONYMS = {
    "absolute": "abs", "arccos": "acos", "arcsin": "asin", "arctan": "atan", "arctan2": "atan2",
    "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "invert": "bitwise_not",
    "clip": "clamp", "concat": "cat", "concatenate": "cat", "constant_pad_nd": "pad",
    "divide": "div", "true_divide": "div", "truediv": "div", "floordiv": "floor_divide", "mod": "remainder",
    "multiply": "mul", "subtract": "sub", "negative": "neg", "linalg_matmul": "matmul", "ger": "outer",
    "greater": "gt", "greater_equal": "ge", "less": "lt", "less_equal": "le", "not_equal": "ne",
    "grid_sampler": "grid_sample", "grid_sampler_2d": "grid_sample", "grid_sampler_3d": "grid_sample",
    "logsigmoid": "log_sigmoid", "special_expit": "sigmoid", "local_scalar_dense": "item",
    "native_group_norm": "group_norm", "native_layer_norm": "layer_norm", "fused_rms_norm": "rms_norm",
    "safe_softmax": "softmax", "index_put_impl": "index_put", "unsafe_index_put": "index_put",
    **{f"native_batch_norm{form}": "batch_norm" for form in ("", "_legit", "_legit_functional", "_legit_no_training")},
    **{f"special_{name}": name for name in "erf erfc erfinv exp2 expm1 log1p logit logsumexp round".split()},
    **{f"special_{name}": name for name in ("softmax", "log_softmax")},
}  # fmt: skip


@cache
def function_name(target: Any) -> str:
    name = bare_name(target).strip("_")
    name = _IN_PLACE_OPERATORS.get(name, name)
    return _SYNONYMS.get(name, name)


def is_operator(target: Any) -> bool:
    """Return True for the functions behind Python's own syntax, such as `operator.add`."""
    return not isinstance(target, str) and getattr(operator, bare_name(target), None) is target


def bare_name(target: Any) -> str:
    """Return a function's name as torch spells it, without a module or an overload: `add_` for `aten.add_.Tensor`."""
    name = target if isinstance(target, str) else getattr(target, "__name__", type(target).__name__)
    return name.partition(".")[0]  # without an overload's suffix
