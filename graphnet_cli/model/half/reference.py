"""What the user's model does on the examples, and how far another module is from that."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property, partial
from typing import Any

import torch

from graphnet_cli.diagnostics import UsageError
from graphnet_cli.graph.program import Program
from graphnet_cli.model.half.case import Recorded
from graphnet_cli.model.half.comparison import Comparison
from graphnet_cli.model.half.copies import ReadOnlyWeights, WritesToWeights, copy_model
from graphnet_cli.model.half.examples import Example, Observation, copy_of, observe
from graphnet_cli.model.half.recorder import Recorder
from graphnet_cli.model.half.scopes import Scope, ScopedMode, add_scopes
from graphnet_cli.model.traced import device_of
from graphnet_cli.model.user_code import users_code
from graphnet_cli.run import indices
from graphnet_cli.run.arithmetic import WideAccumulation, exact_cuda_kernels
from graphnet_cli.run.readings import Readings
from graphnet_cli.verify.expected import UNRELATED, deviations, expected_of
from graphnet_cli.verify.metric import Deviation

UserMetric = Callable[[Any, Any], Any]
Around = Callable[[], AbstractContextManager[Any]]  # entered for each call


class Reference:
    def __init__(self, model: torch.nn.Module, examples: list[Example], metric: UserMetric | None) -> None:
        self.model, self.examples, self.metric = model, examples, metric
        self.device, self.shares_weights = device_of(model.parameters()), True
        self.expected: list[Observation] = []
        self.program, self.case = self._trace()
        self.compare(self.expected)  # a metric that raises does so now, and not after minutes

    @cached_property
    def is_silent(self) -> bool:
        """True if the results hold nothing but zeros, so that any conversion would agree with them."""
        values = (value for item in self.expected for value in item.values.values())
        return not any(value.count_nonzero() if isinstance(value, torch.Tensor) else value for value in values)

    def weight_for_a_run(self, path: str, weight: torch.Tensor) -> torch.Tensor:
        return weight if self.shares_weights else weight.clone()

    def scratch(self) -> torch.nn.Module:
        """A copy to run, which tells a `ScopedMode` where it is."""
        module = copy_model(self.model, self.weight_for_a_run)
        add_scopes(module, lambda path, _: Scope(path), ScopedMode)
        return module

    def run(
        self, module: torch.nn.Module, around: Around = nullcontext, edit: Callable[[Any], Any] = lambda x: x
    ) -> list[Observation]:
        """All examples in order, so that state carries over. On a CPU, half matmuls add up as a GPU's do."""
        found, guard = [], indices.IndexGuard()
        with self._same_draws(), ExitStack() as modes:
            if self.device.type == "cpu":
                modes.enter_context(WideAccumulation())  # type: ignore[no-untyped-call, unused-ignore]
            if self.device.type in indices.GUARDED_DEVICES:
                modes.enter_context(guard)
            for example in edit(copy_of(self.examples)):
                found.append(observe(module, example, partial(_call, module, example, around)))
        if Readings(self.device).later(lambda *flags: any(flags), *guard.flags)():
            raise IndexError(indices.STRAY_INDEX)
        return found

    def compare(self, actual: list[Observation]) -> list[Comparison]:
        pairs = enumerate(zip(self.expected, actual, strict=True))
        if self.metric:
            return [_by_metric(self.metric, want, got, f"example {at}") for at, (want, got) in pairs]
        return [item for at, (want, got) in pairs for item in self._by_values(want, got, f"example {at}")]

    def _by_values(self, expected: Observation, actual: Observation, example: str) -> Iterator[Comparison]:
        wanted, given, readings = expected.values, actual.values, Readings(self.device)
        for key in wanted | given:
            want, got, name = wanted.get(key), given.get(key), f"{key} of {example}"
            mismatch = f"is {_kind(got)}, and the model's own is {_kind(want)}" if _kind(got) != _kind(want) else ""
            is_comparable = not mismatch or (torch.is_tensor(want) and torch.is_tensor(got))
            found = deviations([expected_of(want, readings)], [got], readings)[0] if is_comparable else UNRELATED
            yield Comparison(name, found, mismatch)

    def _trace(self) -> tuple[Program, Recorded]:
        """A function that the graph cannot hold is left out, and the examples are run again."""
        left_out: set[Any] = set()
        while True:
            try:
                recorder = self._record(left_out)
            except WritesToWeights:
                self.shares_weights = False
                continue
            program, case = recorder.finish()
            if (function := recorder.first_misread(program)) is None:
                return program, case
            left_out.add(function)

    def _record(self, left_out: set[Any]) -> Recorder:
        module, own = self.scratch(), dict(self.model.named_parameters())
        recorder = Recorder({id(x): (path, own[path]) for path, x in module.named_parameters()}, left_out)
        with users_code("the examples cannot be copied"):
            examples, self.expected = copy_of(self.examples), []

        def call(example: Example) -> Any:
            result = _call(module, example, lambda: recorder)
            recorder.add_outputs(result)
            return result

        exact = exact_cuda_kernels() if self.device.type == "cuda" else nullcontext()
        with self._same_draws(), exact, ReadOnlyWeights(self.model):
            for at, example in enumerate(examples):
                with users_code(f"the model raises on example {at}"):
                    self.expected.append(observe(module, example, partial(call, example)))
        return recorder

    @contextmanager
    def _same_draws(self) -> Iterator[None]:
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            yield


def _call(module: torch.nn.Module, example: Example, around: Around) -> Any:
    with around():
        return module(*example.args, **example.kwargs)


def _by_metric(metric: UserMetric, expected: Observation, actual: Observation, example: str) -> Comparison:
    with users_code(f"the metric raises on {example}"):
        given = metric(copy_of(expected.result), actual.result)
    try:
        error = float(given)
    except (TypeError, ValueError, RuntimeError) as problem:
        raise UsageError(f"the metric must return one number, not {_kind(given)}") from problem
    if actual is expected and not math.isfinite(error):
        raise UsageError(f"the metric gives {error} on {example} for two results that are the same")
    return Comparison(f"the metric on {example}", Deviation(abs(error) if math.isfinite(error) else math.inf))


def _kind(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    return "missing" if value is None else f"a {type(value).__name__}"
