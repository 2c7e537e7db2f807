"""What the user's own model does on the examples, and how far another module is from that."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_map_only

from graphnet_cli.diagnostics import UsageError
from graphnet_cli.model.conversion import are_silent, compare_calls
from graphnet_cli.model.half.copies import copy_model, copy_of
from graphnet_cli.model.half.examples import Example, observe
from graphnet_cli.model.half.recorder import Recorder, WeightGuard
from graphnet_cli.model.user_code import users_code
from graphnet_cli.run import indices
from graphnet_cli.run.devices import exact_arithmetic, forked_rng
from graphnet_cli.run.readings import Readings
from graphnet_cli.verify.compare import Comparison, compare_all
from graphnet_cli.verify.metric import AUTOCAST, Deviation, Metric

UserMetric = Callable[[Any, Any], Any]
Results = Sequence[Any]  # for each example: its values by name, or with a metric what the model has returned


class Original:
    """Making one runs the examples twice: watched, to record a graph, and then plainly, for the reference."""

    def __init__(self, model: nn.Module, device: torch.device, examples: list[Example], metric: UserMetric | None):
        self.model, self.device, self.examples, self.metric = model, device, examples, metric
        self.shares_weights = True  # a copy that does takes no memory
        with exact_arithmetic(device):
            self._record()
            with users_code("the model raises"):
                self.expected = self.run(self.scratch(), keeps=True)
        self.is_silent = not metric and all(map(are_silent, self.expected))
        for at, result in enumerate(self.expected) if metric else ():  # one that raises does so now, not after minutes
            if not math.isfinite(error := self._by_metric(at, result)):
                raise UsageError(f"the metric gives {error} on example {at} for two results that are the same")

    def scratch(self) -> nn.Module:
        return copy_model(self.model, lambda _, weight: weight if self.shares_weights else weight.clone())

    def run(self, module: nn.Module, *around: Any, inputs: torch.dtype = torch.float32, keeps: bool = False) -> Results:
        """Make each call within the contexts `around`, with its float32 inputs cast to `inputs`."""
        results = []
        with self._calls() as examples:
            cast = partial(tree_map_only, torch.Tensor, lambda x: x.to(inputs) if x.dtype == torch.float32 else x)
            for at, example in enumerate(examples if inputs == torch.float32 else cast(examples)):
                with ExitStack() as contexts:
                    for context in around:
                        contexts.enter_context(context)
                    result = self._call(module, example, at)
                results.append(self._kept(result) if keeps else None)
                del result
        return results

    def compare(self, module: nn.Module, metric: Metric, autocast: Results = ()) -> list[Comparison]:
        """Call `module` on all examples in order, so that state carries over. Only one result is held at a time."""
        with self._calls() as examples:
            results = ((at, self._call(module, example, at)) for at, example in enumerate(examples))
            return [item for at, result in results for item in self.compare_one(at, result, metric, autocast)]

    def compare_one(self, at: int, result: Any, metric: Metric, autocast: Results = ()) -> Sequence[Comparison]:
        if self.metric:
            off = Deviation(error if math.isfinite(error := abs(self._by_metric(at, result))) else math.inf)
            return [Comparison(f"the metric on example {at}", off, metric.allowed())]
        if not autocast:
            return compare_calls(self.expected[at], result, metric)
        found = compare_all(self.expected[at], result, replace(metric, yardstick=AUTOCAST), autocast[at])
        return [replace(item, of_yardstick=None) for item in found]  # the tolerance already speaks for autocast

    def _call(self, module: nn.Module, example: Example, at: int) -> Any:
        return example.call(module) if self.metric else observe(module, example, at)

    def _kept(self, result: Any) -> Any:
        """Return a copy, since the next call may go on to write to a cache."""
        if not self.metric:
            return {name: x.detach().clone() if torch.is_tensor(x) else x for name, x in result.items()}
        with users_code("the model's result cannot be copied for the metric"):
            return copy_of(result)

    def _by_metric(self, at: int, result: Any) -> float:
        assert self.metric
        with users_code(f"the metric raises on example {at}"), forked_rng(self.device):
            given = self.metric(copy_of(self.expected[at]), copy_of(result))
        try:
            return float(given)
        except (TypeError, ValueError, RuntimeError) as problem:
            kind = f"a tensor of {list(given.shape)}" if torch.is_tensor(given) else f"a {type(given).__name__}"
            raise UsageError(f"the metric must return one number, not {kind}") from problem

    @contextmanager
    def _calls(self) -> Iterator[list[Example]]:
        """Yield fresh examples. Every run has the same random draws, and on a GPU no index may stray."""
        with users_code("the examples cannot be copied"):
            examples, guard = copy_of(self.examples), indices.IndexGuard()
        with forked_rng(self.device), guard if self.device.type in indices.GUARDED_DEVICES else nullcontext():
            yield examples
        if Readings(self.device).later(lambda *flags: any(flags), *guard.flags)():
            raise IndexError(indices.STRAY_INDEX)

    def _record(self) -> None:
        """Run again without a function that the graph cannot hold, and on weights of its own if it writes to one."""
        left_out: set[Any] = set()
        weights: Mapping[str, torch.Tensor] = dict(self.model.named_parameters())
        while True:
            module = self.scratch()
            recorder, guard = Recorder(module, weights, left_out), WeightGuard(self.model, module)
            try:
                with self._calls() as examples, guard:
                    for at, example in enumerate(examples):
                        with users_code(f"the model raises on example {at}"):
                            recorder.record(example)
            except (UsageError, IndexError) as problem:
                if not guard.has_stopped_a_write:
                    raise UsageError(str(problem)) from problem
            if guard.has_stopped_a_write and not self.shares_weights:
                raise UsageError("a copy of the model writes to the model itself, as through a global; use `self`")
            if guard.has_stopped_a_write:
                self.shares_weights = False
                continue
            (self.program, self.case), self.reached = recorder.finish(), guard.reached
            if (function := recorder.first_misread(self.program)) is None:
                return
            left_out.add(function)
