"""What a user would get without us, on the same examples: `torch.autocast`, and a plain `model.half()`."""

import linecache
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch._ops import HigherOrderOperator
from torch.utils._pytree import tree_map_only

from graphnet_cli.diagnostics import Code, Finding, Location, first_line
from graphnet_cli.model.half.comparison import Comparison, describe, worst_error, worst_of
from graphnet_cli.model.half.copies import bytes_of
from graphnet_cli.model.half.examples import Example
from graphnet_cli.model.half.recorder import is_plain, users_line
from graphnet_cli.model.half.reference import Around, Reference
from graphnet_cli.model.half.scopes import ScopedMode, function_called
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import leaves
from graphnet_cli.ops.kernels import KernelTrace
from graphnet_cli.options import dtype_name
from graphnet_cli.results import Result, Verdict
from graphnet_cli.sample.infinity import INFINITE
from graphnet_cli.verify.metric import Deviation, Metric

_SAMPLED = 256  # elements of each value; enough to tell where an error sets in


class Baseline(NamedTuple):
    row: Result
    comparisons: list[Comparison]


def under_autocast(reference: Reference, dtype: torch.dtype) -> Baseline:
    autocast = partial(torch.autocast, reference.device.type, dtype, cache_enabled=False)
    return _measured(reference, reference.scratch(), Metric(dtype, math.inf), autocast, lambda examples: examples)


def after_a_plain_cast(reference: Reference, metric: Metric) -> Result:
    """Of `model.to(dtype)` on inputs cast alike. If it fails, with the first line at which it goes wrong."""

    def cast(examples: list[Example]) -> Any:
        return tree_map_only(torch.Tensor, lambda x: x.to(metric.dtype) if x.dtype == torch.float32 else x, examples)

    rounded = _Watcher()
    row = _measured(reference, reference.scratch().to(metric.dtype), metric, lambda: rounded, cast).row
    if row.verdict is Verdict.PASSED:
        return row
    step, what = rounded.raising, "raises"
    if row.code != Code.CRASH:
        exact = _Watcher()
        reference.run(reference.scratch(), lambda: exact)
        step, what = _first_astray(exact.steps, rounded.steps, metric)
    if step is None:
        return row
    file, line = step.location or (None, None)
    notes = (f"{step.function} {what}", *([f"in the module {step.module}"] if step.module else []))
    source = linecache.getline(file, line).strip() if file and line else None
    return replace(row, op=step.function, file=file, line=line, source=source, notes=notes)


def _measured(
    reference: Reference, module: torch.nn.Module, metric: Metric, around: Around, edit: Callable[[Any], Any]
) -> Baseline:
    flops = _LowFlops(metric.dtype)
    row = partial(Result.of, type(module).__name__, dtype_name(metric.dtype), bytes=bytes_of(module))

    @contextmanager
    def counted() -> Iterator[None]:
        with flops, around():
            yield

    try:
        actual = reference.run(module, counted, edit)
    except Exception as problem:
        return Baseline(row(Verdict.FAILED, Finding(Code.CRASH, first_line(problem))), [])
    # These two give half results by design, so a dtype is no fault. A metric gets what it was written for.
    actual = [item._replace(result=tree_map_only(torch.Tensor, _widened, item.result)) for item in actual]
    found = [replace(item, mismatch="") for item in reference.compare(actual)]
    worst, error, finding = worst_of(found, metric), worst_error(found), None
    if math.isinf(error):
        finding = Finding(Code.NON_FINITE, f"{worst.name} holds inf or NaN, where the model's own is finite")
    elif metric.share(worst.deviation or Deviation()) > 1:
        finding = Finding(Code.INACCURATE, describe(worst, metric))
    share = flops.low / flops.flops if flops.flops else None
    return Baseline(row(Verdict.FAILED if finding else Verdict.PASSED, finding, error=error, low_flops=share), found)


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor


class _LowFlops(KernelTrace):
    supports_higher_order_operators = True

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype, self.low = dtype, 0

    def __torch_dispatch__(self, kernel: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(kernel, HigherOrderOperator):
            return kernel(*args, **kwargs or {})
        before, result = self.flops, super().__torch_dispatch__(kernel, types, args, kwargs)
        self.low += self.flops - before if self.flops > before and args[0].dtype == self.dtype else 0
        return result


@dataclass(frozen=True)
class _Step:
    module: str
    function: str
    location: Location | None


@dataclass(frozen=True)
class _Value:
    peak: float
    sample: torch.Tensor


_Steps = dict[tuple[_Step, int], _Value]  # in order, each with how often that step had run before


class _Watcher(ScopedMode):
    """Code that asks for a dtype takes other branches in half, so two runs are matched by line and not by order."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: _Steps = {}
        self.runs = Counter[_Step]()
        self.raising: _Step | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = function_called(func)
        step = self.raising = _Step(self.scope.path if self.scope else "", name, users_line())
        result, self.raising = func(*args, **kwargs or {}), None
        first: Any = next(iter(leaves(result)), None)
        if is_plain(first) and first.is_floating_point() and first.numel() and name not in families.UNINITIALISED:
            flat = first.flatten()
            sample = flat[:: max(len(flat) // _SAMPLED, 1) | 1].to(torch.float32, copy=True)
            self.steps[step, self.runs[step]] = _Value(max(abs(float(end)) for end in flat.aminmax()), sample)
            self.runs[step] += 1
        return result


def _first_astray(exact: _Steps, rounded: _Steps, metric: Metric) -> tuple[_Step | None, str]:
    """The first overflow; failing that, the first value that errs beyond the tolerance. Masks differ by design."""
    pairs = [(key[0], exact[key], got) for key, got in rounded.items() if key in exact and exact[key].peak < INFINITE]
    end = f"{dtype_name(metric.dtype)} ends at {torch.finfo(metric.dtype).max:g}"
    for step, want, got in pairs:
        if not math.isfinite(got.peak):
            is_range = want.peak > torch.finfo(metric.dtype).max
            return step, f"reaches {want.peak:.3g}, and {end}" if is_range else "gives the first inf or NaN"
    for step, want, got in pairs:
        if want.sample.shape == got.sample.shape and (size := float(want.sample.norm())):
            error = float((got.sample - want.sample).norm()) / size
            if error > metric.tolerance:
                return step, f"is the first to err by more than the tolerance, by about {error:.2g}"
    return None, ""
