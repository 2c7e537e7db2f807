"""Functions that are infinitely steep at a pole, as `log` is at 0.

Near it, each element of the operand needs its own digits: `1 - p` may be right to 0.001 and yet be zero.
"""

from collections.abc import Callable

import torch
from torch.fx import Node

from graphnet_cli.ops.calls import Call
from graphnet_cli.ops.families import names
from graphnet_cli.run.readings import Later, Readings

_DISTANCE: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    **dict.fromkeys(names("sqrt rsqrt reciprocal log log2 log10 div"), lambda x: x),
    **dict.fromkeys(names("atanh erfinv"), lambda x: 1 - x.abs()),
    **dict.fromkeys(names("logit binary_cross_entropy"), lambda x: torch.minimum(x, 1 - x)),
    "log1p": lambda x: 1 + x,
}


def steep_operand(call: Call) -> Node | None:
    operand = call.arguments.get("other" if call.name == "div" else "input") if call.name in _DISTANCE else None
    return operand if isinstance(operand, Node) and operand in call.floats else None


def error_toward_the_pole(call: Call, expected: torch.Tensor, actual: torch.Tensor, readings: Readings) -> Later[float]:
    """Of the worst element of the steep operand, as a share of its distance from the pole."""
    if expected.shape != actual.shape or not expected.numel():
        return lambda: 0.0
    distance = _DISTANCE[call.name](expected.float())
    nearest = distance.min()
    if readings.are_free and nearest < 0:
        return lambda: 0.0
    worst = ((actual.float() - expected).abs_() / distance).nan_to_num_(0.0, 0.0).max()
    # An operand that lies on both sides comes near the pole by chance, and no precision would help there.
    return readings.later(lambda least, error: 0.0 if least < 0 else error, nearest, worst)
