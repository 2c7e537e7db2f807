"""What a user would get without us, on the same examples: `torch.autocast`, and a plain `model.half()`."""

import linecache
import math
import re
import weakref
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from graphnet_cli.diagnostics import Code, Finding, Location, first_line
from graphnet_cli.model.conversion import metric_of
from graphnet_cli.model.half.copies import bytes_of
from graphnet_cli.model.half.original import Original, Results
from graphnet_cli.model.half.recorder import Places, function_called
from graphnet_cli.model.half.weight import HalfWeight
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import HALF_DTYPES, leaves
from graphnet_cli.ops.kernels import KernelTrace
from graphnet_cli.options import dtype_name
from graphnet_cli.results import Result, Verdict
from graphnet_cli.run.arithmetic import WideAccumulation
from graphnet_cli.thresholds import INFINITE
from graphnet_cli.torch_private.kernels import HigherOrderOperator, memory_id
from graphnet_cli.torch_private.subclasses import is_plain
from graphnet_cli.verify.decide import Evidence, decide
from graphnet_cli.verify.metric import Metric

_SAMPLED = 256  # elements of each value; enough to tell where an error sets in
_FUSED = re.compile(r"::(linear|mkldnn_rnn_layer|_cudnn_rnn|_native_multi_head_attention|_transformer_encoder\w+)$")


class Baseline(NamedTuple):
    row: Result
    results: Results


class Meter(KernelTrace):
    """Counts the FLOPs of the kernels that run, and the most bytes that a model and its values hold at once."""

    supports_higher_order_operators = True

    def __init__(self, module: nn.Module, device: torch.device) -> None:
        super().__init__()
        self.low, self.peak, self.held = 0, bytes_of(module), bytes_of(module)
        self.contexts = (WideAccumulation(), self) if device.type == "cpu" else (self,)  # type: ignore[no-untyped-call, unused-ignore]

    @property
    def figures(self) -> dict[str, Any]:
        share = self.low / self.flops if self.flops else None
        return {"flops": self.flops, "low_flops": share, "peak_memory": self.peak}

    def __torch_dispatch__(self, kernel: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(kernel, HigherOrderOperator):
            return kernel(*args, **kwargs or {})
        if HalfWeight in types:
            return NotImplemented  # the weight then answers, and its own kernels come here
        given, before = [x for x in leaves((args, tuple((kwargs or {}).values()))) if torch.is_tensor(x)], self.flops
        is_nested = any(value.is_nested for value in given)
        result = kernel(*args, **kwargs or {}) if is_nested else super().__torch_dispatch__(kernel, types, args, kwargs)
        if self.flops == before and _FUSED.search(kernel.name()) and given[0].numel():
            # These have no formula. Each row of their input meets each of their matrices.
            matrices = (value for value in given[1:] if value.dim() == 2 and value.is_floating_point())
            self.flops += 2 * given[0].numel() // given[0].size(-1) * sum(matrix.numel() for matrix in matrices)
        self.low += self.flops - before if given and given[0].dtype in HALF_DTYPES else 0
        known = {memory_id(value) for value in given if is_plain(value)}
        for storage in {x.untyped_storage() for x in leaves(result) if is_plain(x) and memory_id(x) not in known}:
            self._hold(storage.nbytes())
            weakref.finalize(storage, self._hold, -storage.nbytes())
        return result

    def _hold(self, count: int) -> None:
        self.held += count
        self.peak = max(self.peak, self.held)


def under_autocast(original: Original, dtype: torch.dtype) -> Baseline:
    autocast = torch.autocast(original.device.type, dtype, cache_enabled=False)
    return _measured(original, original.scratch(), metric_of(dtype, 1.0), autocast)


def after_a_plain_cast(original: Original, metric: Metric) -> Result:
    """Try `model.to(dtype)` on inputs cast alike. If it fails, name the first line at which it goes wrong."""
    row = _measured(original, _cast(original.scratch(), metric.dtype), metric, inputs=metric.dtype).row
    if row.verdict is not Verdict.FAILED:
        return row
    module = _cast(original.scratch(), metric.dtype)
    rounded = _Watcher(module)
    with suppress(Exception):
        original.run(module, *Meter(module, original.device).contexts, rounded, inputs=metric.dtype)
    step, what = rounded.raising, "raises"
    if row.code != Code.CRASH:
        module = original.scratch()
        original.run(module, exact := _Watcher(module))
        step, what = _first_astray(exact.steps, rounded.steps, metric)
    if step is None:
        return row
    file, line = step.location or (None, None)
    notes = (f"{step.function} {what}", *([f"in the module {step.module}"] if step.module else []))
    source = linecache.getline(file, line).strip() if file and line else None
    return replace(row, op=step.function, file=file, line=line, source=source, notes=notes)


def _cast(module: nn.Module, dtype: torch.dtype) -> nn.Module:
    """Cast a model to `dtype`. In one of transformers, spare what `from_pretrained` would keep in float32."""
    lists = ["_keep_in_fp32_modules_strict", *(["_keep_in_fp32_modules"] if dtype == torch.float16 else [])]
    theirs = [part for part in module.modules() if hasattr(part, "_keep_in_fp32_modules")]
    if not theirs:
        return module.to(dtype)
    kept = {name for part in theirs for key in lists for name in getattr(part, key, None) or ()}
    for path, tensor in module.state_dict(keep_vars=True).items():
        if tensor.is_floating_point() and not any(re.search(rf"(^|\.){name}($|\.)", path) for name in kept):
            tensor.data = tensor.data.to(dtype)
    return module


def _measured(
    original: Original, module: nn.Module, metric: Metric, *around: Any, inputs: torch.dtype = torch.float32
) -> Baseline:
    row = partial(Result.of, type(module).__name__, dtype_name(metric.dtype), bytes=bytes_of(module))
    meter = Meter(module, original.device)
    try:
        results = original.run(module, *meter.contexts, *around, inputs=inputs, keeps=True)
    except Exception as problem:
        return Baseline(row(Verdict.FAILED, Finding(Code.CRASH, first_line(problem))), ())
    # These two give half results by design, so that is no fault. A metric gets what it was written for.
    results = tree_map_only(torch.Tensor, lambda x: x.float() if x.dtype == metric.dtype else x, results)
    seen = Evidence(tuple(item for at, got in enumerate(results) for item in original.compare_one(at, got, metric)))
    code = decide(seen)
    worst = seen.worst(code) if code in (Code.NON_FINITE, Code.INACCURATE) else None
    finding = Finding(code, worst.describe(metric)) if code and worst else None
    return Baseline(
        row(Verdict.FAILED if finding else Verdict.PASSED, finding, error=seen.error, **meter.figures), results
    )


class _Step(NamedTuple):
    function: str
    module: str
    location: Location | None


# In order, each step with how often it had run before: the peak of its result, and some of its elements.
_Steps = dict[tuple[_Step, int], tuple[float, torch.Tensor]]


class _Watcher(TorchFunctionMode):
    """Code that asks for a dtype takes other branches in half, so two runs are matched by line and not by order."""

    def __init__(self, module: nn.Module) -> None:
        self.places, self.runs = Places(module), Counter[_Step]()
        self.steps: _Steps = {}
        self.raising: _Step | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        step = self.raising = _Step(function_called(func), *self.places.now())
        result, self.raising = func(*args, **kwargs or {}), None
        first: Any = next(iter(leaves(result)), None)
        if is_plain(first) and first.is_floating_point() and first.numel():
            flat = first.flatten()
            sample = flat[:: max(len(flat) // _SAMPLED, 1) | 1].to(torch.float32, copy=True)
            self.steps[step, self.runs[step]] = max(abs(float(end)) for end in flat.aminmax()), sample
            self.runs[step] += 1
        return result


def _first_astray(exact: _Steps, rounded: _Steps, metric: Metric) -> tuple[_Step | None, str]:
    """Return the first overflow, or else the first value that errs beyond the tolerance. Masks differ by design."""
    keys = [key for key in rounded if key in exact and key[0].function not in families.UNINITIALISED]
    pairs = [(key[0], *exact[key], *rounded[key]) for key in keys if exact[key][0] < INFINITE]
    end = torch.finfo(metric.dtype).max
    for step, peak, _, rounded_peak, _ in pairs:
        if not math.isfinite(rounded_peak):
            beyond = f"reaches {peak:.3g}, and {dtype_name(metric.dtype)} ends at {end:g}"
            return step, beyond if peak > end else "gives the first inf or NaN"
    for step, _, want, _, got in pairs:
        error = float((got - want).norm() / want.norm()) if want.shape == got.shape and want.any() else 0.0
        if error > metric.tolerance:
            return step, f"is the first to err by more than the tolerance, by about {error:.2g}"
    return None, ""
