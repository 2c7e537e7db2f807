"""Run a converted graph, and check it again whenever a call leaves what has been checked.

That is a call with other or newly written parameters, a size that has doubled, a float input that is far louder or
quieter than those seen, or a result that has turned NaN, infinite or zero. That very call gets the right result.
"""

import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from graphnet_cli.diagnostics import Code
from graphnet_cli.model.converter import GraphConverter, GraphVersion, Run
from graphnet_cli.model.coverage import Coverage, peaks_of
from graphnet_cli.ops.calls import leaves
from graphnet_cli.torch_private.dynamo import compile_lock
from graphnet_cli.torch_private.kernels import version_of
from graphnet_cli.verify.expected import is_continuous


@dataclass
class _Instance:
    """What is known of the graph with one set of parameters. Dynamo reuses a graph for every module of its class."""

    stamp: list[tuple[int, int]]
    references: list[weakref.ref[torch.Tensor]]  # they remove the instance when a parameter goes
    low: GraphVersion | None = None
    passed: Coverage = field(default_factory=Coverage)
    wide: GraphVersion | None = None  # for calls like those on which a check has missed
    missed: Coverage = field(default_factory=Coverage)


class WatchedGraph:
    def __init__(self, converter: GraphConverter, values: Sequence[Any], first: GraphVersion) -> None:
        self.converter, self.written = converter, first.written
        places = {at for at, value in enumerate(values) if isinstance(value, torch.nn.Parameter)} - set(self.written)
        self.weights = sorted(places)
        self.inputs = [at for at, x in enumerate(values) if at not in places and is_continuous(x)]
        self.sizes = [at for at, value in enumerate(values) if type(value) is int]
        self.instances: dict[tuple[int, ...], _Instance] = {}
        self.settled: GraphVersion | None = None  # with "check": "once", from the first call that could be checked
        self.few_rows: tuple[Run, Coverage] | None = None  # the graph as it was, and the sizes that repay no cast
        self.has_given_nan = False
        self._remember(values, first)

    def run(self, *args: Any) -> Any:
        if self.settled:
            return self.settled.run(*args)
        if self.few_rows and self.few_rows[1].covers_call([args[at] for at in self.sizes], ()):
            return self.few_rows[0](*args)
        if instance := self._instance_of(args):
            sizes, inputs = self._measured(args)
            low = instance.low if instance.low and instance.passed.covers_call(sizes, inputs) else None
            if low and (results := self._attempt(low.run, args, instance.passed.covers_results)) is not None:
                return low.results_in(results)
            if instance.wide and instance.missed.covers_call(sizes, inputs) and instance.missed.has_as_small(sizes):
                return instance.wide.run(*args)
        # A model that gives NaN by itself, as on NaN inputs, would otherwise be checked in vain at every such call.
        if self.has_given_nan and (results := self._attempt(self.converter.traced.forward, args, _has_nan)):
            return results
        with compile_lock:  # a check names the nodes of a graph, seeds torch's generators, and may compile
            version = self.converter.convert(args)
            self._remember(args, version)
        return version.results_in(version.run(*args))

    def _attempt(self, run: Run, args: Sequence[Any], accepts: Callable[[list[float]], bool]) -> Any:
        """Return the results. If their peaks are not accepted, undo the graph's writes and return None."""
        written = [args[at] for at in self.written]
        before, results = [tensor.clone() for tensor in written], run(*args)
        if accepts(peaks_of([*leaves(results), *written])):
            return results
        for tensor, earlier in zip(written, before, strict=True):
            tensor.copy_(earlier)
        return None

    def _remember(self, args: Sequence[Any], version: GraphVersion) -> None:
        """Note what a check has covered. A call on which the model itself fails says nothing of the conversion."""
        self.written = version.written or self.written
        self.has_given_nan |= version.code is Code.ORIGINAL_NON_FINITE
        if version.had_a_bad_input:
            return
        if version.has_few_rows:
            self.few_rows = self.few_rows or (version.run, Coverage())
            self.few_rows[1].add([args[at] for at in self.sizes], (), ())
            return
        self.settled = version if self.converter.settings.check == "once" else None
        weights, instances = [args[at] for at in self.weights], self.instances
        key = tuple(map(id, weights))
        if not (instance := self._instance_of(args)):
            references = [weakref.ref(weight, lambda _: instances.pop(key, None)) for weight in weights]
            instance = _Instance(_stamp_of(weights), references)
        (instance.passed if version.is_low else instance.missed).add(*self._measured(args), version.peaks)
        instance.low, instance.wide = (version, instance.wide) if version.is_low else (instance.low, version)
        instances[key] = instance

    def _instance_of(self, args: Sequence[Any]) -> _Instance | None:
        weights = [args[at] for at in self.weights]
        instance = self.instances.get(tuple(map(id, weights)))
        return instance if instance and instance.stamp == _stamp_of(weights) else None

    def _measured(self, args: Sequence[Any]) -> tuple[list[int], list[float]]:
        return [args[at] for at in self.sizes], peaks_of([args[at] for at in self.inputs])


def _stamp_of(weights: Sequence[torch.Tensor]) -> list[tuple[int, int]]:
    """Return what changes when a weight is replaced or written, except through `.data`."""
    return [(weight.data_ptr(), version_of(weight)) for weight in weights]


def _has_nan(peaks: list[float]) -> bool:
    return any(map(math.isnan, peaks))
