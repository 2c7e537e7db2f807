"""Convert one graph of Dynamo's for the arguments of one call, and say what became of it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.fx import GraphModule
from torch.utils.weak import WeakIdKeyDictionary

from graphnet_cli.check.runner import Runner
from graphnet_cli.diagnostics import Code, SampleError, UsageError
from graphnet_cli.model.conversion import build, cured_names, search
from graphnet_cli.model.coverage import peaks_of
from graphnet_cli.model.owner import name_nodes, running_model
from graphnet_cli.model.patterns import idle_patterns
from graphnet_cli.model.sentinel import with_a_sentinel
from graphnet_cli.model.settings import Settings
from graphnet_cli.model.sites import name_of
from graphnet_cli.model.traced import device_of, live_program
from graphnet_cli.ops import families
from graphnet_cli.ops.names import function_name
from graphnet_cli.precision.pins import PlanConstraints
from graphnet_cli.repair.candidate import Candidate
from graphnet_cli.repair.trials import Trial
from graphnet_cli.results import Result, Verdict
from graphnet_cli.run.session import inference_session
from graphnet_cli.run.tf32 import has_tf32_calls, without_tf32
from graphnet_cli.sample.sample import arguments_of
from graphnet_cli.verify.metric import Metric
from graphnet_cli.verify.static.structure import written_arguments

_log = logging.getLogger("graphnet")
# By model, then by dtype and tolerance: the sites that repair has widened. The model's next graph starts from them.
_CURES = WeakIdKeyDictionary()
forget_cures = _CURES.clear


@dataclass(frozen=True)
class Outcome:
    run: Callable[..., Any]
    is_low: bool = False
    is_final: bool = False  # other values would change nothing
    code: Code | None = None
    written: list[int] = field(default_factory=list)  # the places of the arguments that the graph writes to
    peaks: list[float] = field(default_factory=list)  # of the original's outputs, and then of those arguments
    has_a_sentinel: bool = False  # as the last result of `run`

    def results_in(self, returned: Any) -> Any:
        return returned[:-1] if self.has_a_sentinel else returned


class GraphConverter:
    def __init__(self, traced: GraphModule, settings: Settings) -> None:
        self.traced, self.settings, self.arguments = traced, settings, arguments_of(traced.graph)
        self.cures: dict[tuple[str, float], set[str]] = {}  # stands in for the model's, where a function was compiled
        self.compiled: dict[str, Callable[..., Any]] = {}  # by code

    def convert(self, values: Sequence[Any], examples: Sequence[Any] | None = None) -> Outcome:
        """`examples` are Dynamo's, and are there only while it compiles."""
        settings, model = self.settings, running_model()
        weights = {node: x for node, x in zip(self.arguments, values, strict=True) if isinstance(x, torch.nn.Parameter)}
        name_nodes(self.traced.graph, weights, model)
        for message in idle_patterns(settings.rules, settings.dtype, self.traced.graph, model) if examples else ():
            settings.warn(message)
        cures = self.cures if model is None else _CURES.setdefault(model, {})
        cured = cures.setdefault((settings.dtype, settings.tolerance), set())
        try:
            found = self._search(values, cured)
        except (SampleError, UsageError) as problem:
            self._warn_as_it_was(str(problem))
            return Outcome(self._compile(None, values, examples), is_final=isinstance(problem, UsageError))
        if found is None:
            return Outcome(self._compile(None, values, examples), is_final=True)
        (candidate, check), row = found
        _log.info(
            "%s: %s, error %s, low FLOPs %s", row.dtype, row.verdict, row.error, row.low_flops, extra={"row": row}
        )
        typed = check.pair.original.typed
        written = [self.arguments.index(node) for node in written_arguments(typed)]
        if not self._is_usable(row):
            self._warn_as_it_was("; ".join([f"{row.verdict}[{row.code}]: {row.message}", *row.notes]))
            return Outcome(self._compile(None, values, examples), code=check.code, written=written)
        if typed.failure:
            settings.warn("{} and all that depends on it keep their dtypes: {}".format(*typed.failure))
        cured |= cured_names(row.repairs)
        results = check.reruns[0].reference.results if check.reruns else []
        peaks = peaks_of([getattr(result, "values", None) for result in results])
        # Where the original holds inf or NaN itself, a sentinel would sound at every call.
        is_watched = settings.check == "run" and not check.reruns[0].reference.first_non_finite
        if guarded := is_watched and not typed.failure and with_a_sentinel(candidate.typed):
            candidate = replace(candidate, rewritten=replace(candidate.rewritten, graph=guarded))
            peaks.insert(len(peaks) - len(written), 1.0)
        run = self._compile(candidate, values, examples)
        return Outcome(run, True, False, check.code, written, peaks, has_a_sentinel=bool(guarded))

    def _search(self, values: Sequence[Any], cured: set[str]) -> tuple[Trial, Result] | None:
        """None if the graph has no matmul that could go low."""
        settings, graph, device = self.settings, self.traced.graph, device_of(values)
        holds_a_graph = any(node.op in ("get_attr", "call_module") for node in graph.nodes)
        if not holds_a_graph and not any(function_name(node.target) in families.HEAVY for node in graph.nodes):
            return None
        if torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type):
            raise UsageError("it is called under torch.autocast, which decides its dtypes; call it outside")
        if holds_a_graph and settings.check != "static":
            raise UsageError('it holds another graph, so it cannot be rerun; with "check": "static" it is not')
        with inference_session():
            original, case = live_program(graph, values)
            target, rules = getattr(torch, settings.dtype), settings.rules.for_sample("", settings.dtype)
            # A half copy of a parameter could go stale unseen, so every argument is cast anew in each call.
            constraints = PlanConstraints(target, rules, frozenset(self.arguments), fixed_outputs=True)
            plain = build(original, constraints)
            if not any(decision.casts for decision in plain.plan.values()) and not original.typed.failure:
                return None
            if widened := frozenset(node for node in graph.nodes if name_of(node) in cured):
                plain = build(original, replace(constraints, widened=widened))
            metric = Metric(target, settings.tolerance, may_stay_wide=True)
            cases = [case] * (settings.check != "static")
            return search(original, plain, cases, metric, Runner(device, uses_tf32=False))

    def _is_usable(self, row: Result) -> bool:
        """A check on all-zero results, as in a warm-up, is enough: the first other result starts a new check."""
        if self.settings.check == "static":
            return row.verdict is not Verdict.FAILED
        return row.verdict is Verdict.PASSED or (row.code == Code.NO_SIGNAL and self.settings.check == "run")

    def _warn_as_it_was(self, reason: str) -> None:
        self.settings.warn(f"this graph runs as it was, not in {self.settings.dtype}: {reason}")

    def _compile(
        self, candidate: Candidate | None, values: Sequence[Any], examples: Sequence[Any] | None
    ) -> Callable[..., Any]:
        module = _in_place_of(self.traced, candidate) if candidate else self.traced
        around = _as_checked(candidate)
        if (code := module.code) not in self.compiled:
            if examples is None:
                compiled = self.settings.compile_later(module, any(type(x) is int for x in values))
            else:
                compiled = around(self.settings.compile)(module, examples)
            self.compiled[code] = around(compiled)
        return self.compiled[code]


def _as_checked(candidate: Candidate | None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """The check has run float32 convolutions with all their digits, so that is how they are compiled and run."""
    return without_tf32 if candidate and has_tf32_calls(candidate.typed) else lambda function: function


def _in_place_of(traced: GraphModule, candidate: Candidate) -> GraphModule:
    """With Dynamo's marks, from which AOTAutograd learns which inputs are static, as CUDA graphs need."""
    module = GraphModule(traced, candidate.rewritten.graph)
    module.meta.update(traced.meta)
    pairs = zip((traced, *arguments_of(traced.graph)), (module, *arguments_of(module.graph)), strict=True)
    for source, copy in pairs:
        for mark in ("_param_name_to_source", "_source_to_user_stacks", "_dynamo_source"):
            if hasattr(source, mark):
                setattr(copy, mark, getattr(source, mark))
    return module
