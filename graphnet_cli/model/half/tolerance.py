"""What the half copy is held to: a number, or what `torch.autocast` reaches on the same examples."""

import math
import sys
from dataclasses import dataclass
from typing import Literal

import torch

from graphnet_cli.diagnostics import UsageError
from graphnet_cli.model.half.baselines import under_autocast
from graphnet_cli.model.half.reference import Reference
from graphnet_cli.options import DEFAULT_TOLERANCE, dtype_name
from graphnet_cli.verify.metric import Metric

Tolerance = float | Literal["autocast"] | None

_OVER_AUTOCAST = 1.1
# The worst of a million elements is luck: in Whisper's encoder, two roundings with the same error differ twofold in it.
_OVER_AUTOCASTS_WORST_ELEMENT = 3


@dataclass(frozen=True)
class _AsAutocast(Metric):
    """Some models have elements that no half matmul gets right. Autocast's are then no ruin in ours either."""

    its_worst_element: float = 0.0

    @property
    def worst_element(self) -> float:
        return max(super().worst_element, _OVER_AUTOCASTS_WORST_ELEMENT * self.its_worst_element)


def metric_for(tolerance: Tolerance, dtype: torch.dtype, reference: Reference | None) -> Metric:
    default = Metric(dtype, DEFAULT_TOLERANCE[dtype_name(dtype)])
    if isinstance(tolerance, int | float) and tolerance > 0:
        return Metric(dtype, tolerance)
    if tolerance not in (None, "autocast"):
        raise UsageError(f"tolerance is {tolerance!r}, not 'autocast' or a number above 0")
    if tolerance is None or reference is None:
        return default
    row, comparisons = under_autocast(reference, dtype)
    if row.error is None or not math.isfinite(row.error):
        return default
    elements = (item.deviation.worst_element for item in comparisons if item.deviation)
    bound = max(_OVER_AUTOCAST * row.error, sys.float_info.epsilon)  # a metric may well give 0
    return _AsAutocast(dtype, bound, its_worst_element=max(filter(math.isfinite, elements), default=0.0))
