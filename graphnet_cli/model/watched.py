"""Run a converted graph, and check it again whenever a call leaves what has been checked.

That is a call with other or newly written parameters, a size that has doubled, a float input that is far louder or
quieter than those seen, or a result that has turned NaN, infinite or zero. That very call gets the right result.
"""

import math
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from graphnet_cli.diagnostics import Code
from graphnet_cli.model.converter import GraphConverter, Outcome
from graphnet_cli.model.coverage import Coverage, peaks_of
from graphnet_cli.ops.calls import leaves
from graphnet_cli.verify.expected import is_continuous

# A check names the nodes of a graph, and seeds torch's generators.
_CHECKING = threading.RLock()


@dataclass
class _Instance:
    """What is known of the graph with one set of parameters. Dynamo reuses a graph for every module of its class."""

    stamp: list[tuple[int, int]]
    references: list[weakref.ref[torch.Tensor]]  # they remove the instance when a parameter goes
    outcome: Outcome
    coverage: Coverage = field(default_factory=Coverage)


class WatchedGraph:
    def __init__(self, converter: GraphConverter, values: Sequence[Any], first: Outcome) -> None:
        self.converter, self.written = converter, first.written
        places = {at for at, value in enumerate(values) if isinstance(value, torch.nn.Parameter)} - set(self.written)
        self.weights = sorted(places)
        self.inputs = [at for at, x in enumerate(values) if at not in places and is_continuous(x)]
        self.sizes = [at for at, value in enumerate(values) if type(value) is int]
        self.instances: dict[tuple[int, ...], _Instance] = {}
        self.has_given_nan = False
        self._remember(values, first)

    def run(self, *args: Any) -> Any:
        instance = self._instance_of(args)
        if instance and not instance.outcome.is_low:
            return instance.outcome.run(*args)
        if instance and instance.coverage.covers_call(*self._measured(args)):
            results = self._attempt(instance.outcome.run, args, instance.coverage.covers_results)
            if results is not None:
                return instance.outcome.results_in(results)
        # A model that gives NaN by itself, as on NaN inputs, would otherwise be checked in vain at every such call.
        if self.has_given_nan and (results := self._attempt(self.converter.traced.forward, args, _has_nan)):
            return results
        with _CHECKING:
            outcome = self.converter.convert(args)
            self._remember(args, outcome)
        return outcome.results_in(outcome.run(*args))

    def _attempt(self, run: Callable[..., Any], args: Sequence[Any], accepts: Callable[[list[float]], bool]) -> Any:
        """The results; or None if their peaks are not accepted, and then the graph's writes are undone."""
        written = [args[at] for at in self.written]
        before, results = [tensor.clone() for tensor in written], run(*args)
        if accepts(peaks_of([*leaves(results), *written])):
            return results
        for tensor, earlier in zip(written, before, strict=True):
            tensor.copy_(earlier)
        return None

    def _remember(self, args: Sequence[Any], outcome: Outcome) -> None:
        """Note what a check has covered. After a miss, the graph runs as it was until its parameters change.

        A call on which the model itself gives NaN says nothing of the conversion, and is not noted.
        """
        self.written = outcome.written or self.written
        if outcome.code is Code.ORIGINAL_NON_FINITE:
            self.has_given_nan = True
            return
        if not (instance := self._instance_of(args)):
            weights, instances = [args[at] for at in self.weights], self.instances
            key = tuple(map(id, weights))
            references = [weakref.ref(weight, lambda _: instances.pop(key, None)) for weight in weights]
            instance = _Instance(_stamp_of(weights), references, outcome)
        instance.outcome = outcome
        instance.coverage.add(*self._measured(args), outcome.peaks)
        self.instances[tuple(id(args[at]) for at in self.weights)] = instance

    def _instance_of(self, args: Sequence[Any]) -> _Instance | None:
        weights = [args[at] for at in self.weights]
        instance = self.instances.get(tuple(map(id, weights)))
        return instance if instance and instance.stamp == _stamp_of(weights) else None

    def _measured(self, args: Sequence[Any]) -> tuple[list[int], list[float]]:
        return [args[at] for at in self.sizes], peaks_of([args[at] for at in self.inputs])


def _stamp_of(weights: Sequence[torch.Tensor]) -> list[tuple[int, int]]:
    """It changes when a weight is replaced or written, except through `.data`."""
    return [(weight.data_ptr(), 0 if weight.is_inference() else weight._version) for weight in weights]


def _has_nan(peaks: list[float]) -> bool:
    return any(map(math.isnan, peaks))
