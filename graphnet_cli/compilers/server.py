"""The compiler's side of the sandbox. It calls a model as a server does and reports what it saw, but judges nothing."""

import gc
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import astuple, dataclass
from functools import partial
from typing import Any

import psutil
import torch

from graphnet_cli.compilers.backends import digest_of_backend, is_for_debugging, load_backend, version_of_backend
from graphnet_cli.compilers.causes import CompilerCrash, crash_of
from graphnet_cli.compilers.compiled import Compiled
from graphnet_cli.compilers.fallback import kernels_still_run
from graphnet_cli.compilers.native import module_of, results_of, same_bits
from graphnet_cli.compilers.timing import medians, on_one_core
from graphnet_cli.diagnostics import UsageError
from graphnet_cli.run.cards import resolve_devices
from graphnet_cli.run.devices import measured_memory, settle_on
from graphnet_cli.run.placement import HOST
from graphnet_cli.run.results import Unreadable
from graphnet_cli.torch_private import compiling

Results = dict[str, Any]


@dataclass(frozen=True)
class Values:
    """Some arguments of a graph, in its order. They travel on the host, and each call gets copies of its own."""

    by_name: Mapping[str, Any]
    settings: frozenset[str] = frozenset()  # the tensors that stay on the host
    layout: Callable[[torch.Tensor], torch.Tensor] = torch.clone

    def on(self, device: torch.device) -> dict[str, Any]:
        return {
            name: self.layout(value.to(HOST if name in self.settings else device)) if torch.is_tensor(value) else value
            for name, value in self.by_name.items()
        }


class Server:
    def __init__(self) -> None:
        self.cache = ExitStack()
        self.served: ServedModel | None = None

    def answer(self, method: str, *args: Any) -> tuple[str, Any]:
        """Call a method of this class, or of the model that was last built."""
        torch.set_default_dtype(torch.float32)  # what a sample means by a tensor without a dtype
        try:
            with torch.no_grad(), warnings.catch_warnings(action="ignore"):
                return "value", getattr(self if hasattr(self, method) else self.served, method)(*args)
        except UsageError as problem:
            return "usage", str(problem)
        except (Exception, SystemExit) as problem:
            who = "loading it" if method == "load" else "beside the compiler, torch"
            return "crash", astuple(problem if isinstance(problem, CompilerCrash) else crash_of(who, problem))

    def load(self, compiler: str, device: str, sharers: int) -> tuple[str, str, bool]:
        torch.set_num_threads(1)
        resolve_devices(device, ())  # a card may admit no process beside the worker's
        settle_on(device, sharers)
        self.device, self.backend = torch.device(device), load_backend(compiler)
        gc.freeze()  # what is imported stays, so the collector need not look at it again
        return version_of_backend(compiler), digest_of_backend(compiler), is_for_debugging(compiler)

    def clear(self) -> int:
        """Let go of the last sample and of its cached kernels, and return the bytes that are still held."""
        with measured_memory(self.device):
            self.served = None
            compiling.reset_dynamo()
            self.cache.close()
            self.cache.enter_context(compiling.empty_cache())
            gc.collect()
        return int(psutil.Process().memory_info().rss)

    def build(self, source: str, weights: Values, written: Sequence[str], is_dynamic: bool) -> None:
        self.served = None
        module = module_of(source, weights.on(self.device))
        self.served = ServedModel(Compiled(module, self.backend, self.device, is_dynamic), weights, written)


class ServedModel:
    """Keeps every result, as a caller may, and sees whether the results and the arguments stay as they were."""

    def __init__(self, compiled: Compiled, weights: Values, written: Sequence[str]) -> None:
        self.compiled, self.weights, self.written = compiled, weights, written
        self.inputs: list[Values] = []
        self.kept: list[tuple[Results, Results]] = []  # what each call returned, and a copy that was made at once
        self.latest: tuple[Results, Results] = {}, {}
        self.overwritten: str | None = None
        self.changed: str | None = None

    def call(self, inputs: Values) -> tuple[Results, float, int]:
        """Return the results, the seconds, and the number of graphs that have been compiled so far."""
        seconds = self._call(inputs)
        self.inputs.append(inputs)
        self.kept.append(self.latest)
        return self.latest[1], seconds, self.compiled.graphs

    def audit(self) -> tuple[str | None, str | None]:
        """Name a result that has changed since it was returned, and an argument that was written to without cause."""
        overwritten = filter(None, (_first_changed(*pair) for pair in self.kept))
        weights = {name: self.compiled.module.get_parameter(f"w_{name}") for name in self.weights.by_name}
        return self.overwritten or next(overwritten, None), self.changed or _first_changed(
            weights, self.weights.by_name
        )

    def time(self, calls: Sequence[int], limit: float) -> tuple[tuple[float, float], dict[int, Results], list[str]]:
        """Repeat some earlier calls. Return the seconds of eager and of the compiled graph, strays, and caveats.

        Not all results can be kept. A call's stray is the one that lies farthest from its first result, if any differs.
        """
        strays, farthest, caveats = dict[int, Results](), dict.fromkeys(calls, 0.0), list[str]()

        def one_round(number: int) -> tuple[float, float]:
            at = calls[number % len(calls)]
            seconds = self._call(self.inputs[at], is_eager=True), self._call(self.inputs[at])
            if (distance := _distance(self.latest[1], self.kept[at][1])) > farthest[at]:
                strays[at], farthest[at] = self.latest[1], distance
            return seconds

        with on_one_core(caveats) if self.compiled.device == HOST else nullcontext():
            seconds = medians(one_round, limit)
        return seconds, strays, caveats

    def count_kernels(self) -> tuple[list[str], int]:
        values = [*self.inputs[0].on(self.compiled.device).values()]
        return kernels_still_run(partial(self.compiled.module, *values), partial(self.compiled, *values))

    def describe(self) -> tuple[str | None, bool]:
        return compiling.first_graph_break(), compiling.has_inductor_compiled()

    def _call(self, inputs: Values, is_eager: bool = False) -> float:
        values = inputs.on(self.compiled.device)
        returned, seconds = self.compiled(*values.values(), is_eager=is_eager)
        results = results_of(returned, values, self.written)
        unwritten = {name: value for name, value in inputs.by_name.items() if name not in self.written}
        self.changed = self.changed or _first_changed(values, unwritten)
        self.overwritten = self.overwritten or _first_changed(*self.latest)
        copies = {name: _plain(value) for name, value in results.items()}  # also for eager, so that both cool the cache
        self.latest = self.latest if is_eager else (results, copies)
        return seconds


def _plain(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach().as_subclass(torch.Tensor).clone()
    is_plain = value is None or type(value) in (bool, int, float, str, torch.dtype, torch.device)
    return value if is_plain else Unreadable(type(value).__name__)


def _first_changed(now: Results, before: Mapping[str, Any]) -> str | None:
    try:
        return next(
            (name for name, was in before.items() if torch.is_tensor(was) and not same_bits(now[name], was)), None
        )
    except RuntimeError as problem:
        if "CUDAGraphs" in str(problem):  # torch refuses to read a result that a replay has overwritten, as it promises
            return None
        raise


def _distance(results: Results, first: Results) -> float:
    try:
        differing = [(results[name], value) for name, value in first.items() if not same_bits(results[name], value)]
        gaps = [torch.as_tensor(one * 1.0 - other * 1.0).abs().nan_to_num(math.inf).sum() for one, other in differing]
        return sum(max(float(gap), math.ulp(0)) for gap in gaps)
    except (KeyError, TypeError, RuntimeError):  # another type or shape
        return math.inf
