"""Convert one graph of Dynamo's for the arguments of one call, and say what became of it."""

import copy
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch.fx import GraphModule
from torch.utils.weak import WeakIdKeyDictionary

from graphnet_cli.blame.record import Rerun
from graphnet_cli.diagnostics import Code, Finding, SampleError, UsageError, first_line
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.model.conversion import are_silent, build, compare_calls, evidence_of, metric_of, search
from graphnet_cli.model.coverage import peaks_of
from graphnet_cli.model.model_rules import ModelRules
from graphnet_cli.model.names import name_matmuls, name_of
from graphnet_cli.model.owner import name_nodes
from graphnet_cli.model.sentinel import with_a_sentinel
from graphnet_cli.model.settings import Settings
from graphnet_cli.model.traced import live_program
from graphnet_cli.ops import families
from graphnet_cli.ops.names import function_name
from graphnet_cli.precision.pins import PlanConstraints
from graphnet_cli.repair.candidate import Candidate
from graphnet_cli.results import Result, Verdict
from graphnet_cli.run.arithmetic import WideAccumulation
from graphnet_cli.run.devices import device_of, exact_arithmetic, forked_rng
from graphnet_cli.run.results import named_values
from graphnet_cli.run.session import inference_session
from graphnet_cli.run.tf32 import has_tf32_calls, without_tf32
from graphnet_cli.sample.sample import arguments_of
from graphnet_cli.torch_private import dynamo
from graphnet_cli.torch_private.kernels import memory_id
from graphnet_cli.torch_private.subclasses import is_plain
from graphnet_cli.verify.decide import Evidence, decide
from graphnet_cli.verify.metric import Metric
from graphnet_cli.verify.static.structure import written_arguments

_log = logging.getLogger("graphnet")
# By model, then by dtype and tolerance: the names that repair has widened. The model's next graph starts from them.
_CURES = WeakIdKeyDictionary()
forget_cures = _CURES.clear
# A cast reads a weight and writes half of it, so it moves more bytes than a float32 matmul of a few rows, as in
# decoding. In a graph with fewer weights than this, neither takes any time.
_FEW_ROWS, _MANY_WEIGHTS = 8, 2**22

Run = Callable[..., Any]


@dataclass(frozen=True)
class GraphVersion:
    """What is to run in the place of a graph."""

    run: Run
    is_low: bool = False
    is_final: bool = False  # other values would change nothing
    code: Code | None = None
    written: list[int] = field(default_factory=list)  # the places of the arguments that the graph writes to
    peaks: list[float] = field(default_factory=list)  # of the original's outputs, and then of those arguments
    has_a_sentinel: bool = False  # as the last result of `run`
    has_few_rows: bool = False  # so it runs as it was, whatever its values

    def results_in(self, returned: Any) -> Any:
        return returned[:-1] if self.has_a_sentinel else returned

    @property
    def had_a_bad_input(self) -> bool:
        return not self.is_low and self.code in (Code.ORIGINAL_NON_FINITE, Code.ORIGINAL_CRASHES)


class _PlainCalls:
    """Calls whatever stands for a graph on one call's arguments, and compares that with the graph itself."""

    def __init__(self, original: Run, values: Sequence[Any], written: list[int], metric: Metric) -> None:
        self.original, self.values, self.written, self.metric = original, values, written, metric
        self.device = device_of(values)

    @cached_property
    def expected(self) -> dict[str, Any]:
        with exact_arithmetic(self.device):
            return self._results_of(self.original)

    def judge(self, run: Run) -> Evidence:
        try:
            actual = self._results_of(run)
        except Exception as problem:
            return Evidence(crash=f"it raises {type(problem).__name__}: {first_line(problem)}")
        return evidence_of(compare_calls(self.expected, actual, self.metric), are_silent(self.expected))

    def _results_of(self, run: Run) -> dict[str, Any]:
        """Call `run` and name its results. Arguments that it writes to are copied first, with their views."""
        memory = {memory_id(self.values[at]) for at in self.written}
        shared = {at: x.detach() for at, x in enumerate(self.values) if is_plain(x) and memory_id(x) in memory}
        values = list((dict(enumerate(self.values)) | copy.deepcopy(shared)).values())
        with forked_rng(self.device), torch.no_grad():
            return dict(named_values(run(*values), "output")) | {f"argument {at}": values[at] for at in self.written}


class GraphConverter:
    def __init__(self, traced: GraphModule, settings: Settings) -> None:
        self.traced, self.settings, self.arguments = traced, settings, arguments_of(traced.graph)
        self.cures: dict[tuple[str, float], set[str]] = {}  # stands in for the model's, where a function was compiled
        self.compiled: dict[str, Run] = {}  # by code

    def convert(self, values: Sequence[Any], examples: Sequence[Any] | None = None) -> GraphVersion:
        """Return what to run for these arguments. `examples` are Dynamo's, and exist only while it compiles."""
        try:
            return self._convert(values, examples)
        except (SampleError, UsageError) as problem:
            self._warn_as_it_was(str(problem))
            return GraphVersion(self._compile(None, values, examples), is_final=isinstance(problem, UsageError))

    def _convert(self, values: Sequence[Any], examples: Sequence[Any] | None) -> GraphVersion:
        settings, graph, model = self.settings, self.traced.graph, dynamo.running_model()
        if not self._may_have_matmuls(values):
            return GraphVersion(self._compile(None, values, examples), is_final=True)
        name_nodes(graph, dict(zip(self.arguments, values, strict=True)), model)
        with inference_session():
            original, case = live_program(graph, values)
        typed, target = original.typed, getattr(torch, settings.dtype)
        written = [self.arguments.index(node) for node in written_arguments(typed)]
        rules = ModelRules(settings.rules, settings.dtype, model, name_matmuls(typed))
        for message in rules.idle_patterns(graph) if examples else ():
            settings.warn(message)
        if settings.check == "run" and _is_not_worth_casts(typed):
            _log.info(
                "%s: this graph has too few rows to repay casting its weights, and runs as it was", settings.dtype
            )
            return GraphVersion(self._compile(None, values, examples), has_few_rows=True)
        cures = self.cures if model is None else _CURES.setdefault(model, {})
        cured = cures.setdefault((settings.dtype, settings.tolerance), set())
        calls = _PlainCalls(self.traced.forward, values, written, metric_of(target, settings.tolerance))

        def call(rerun: Rerun) -> Evidence:
            """Call the converted graph and judge it. On a CPU, half matmuls accumulate in float32, as on a GPU."""
            forward = GraphModule(self.traced, copy.deepcopy(rerun.pair.converted.typed.graph)).forward

            def run(*args: Any) -> Any:
                with WideAccumulation() if calls.device.type == "cpu" else without_tf32:  # type: ignore[no-untyped-call, unused-ignore]
                    return forward(*args)

            return calls.judge(run)

        with inference_session():
            # A half copy of a parameter could go stale unseen, so every argument is cast anew in each call.
            constraints = PlanConstraints(target, rules.for_the_planner(), frozenset(self.arguments), True)
            plain = build(
                original, replace(constraints, widened=frozenset(x for x in graph.nodes if name_of(x) in cured))
            )
            cases = [] if settings.check == "static" else [case]
            (candidate, check), row = search(original, plain, cases, calls.metric, calls.device, call)
        version = GraphVersion(self.traced.forward, code=check.code, written=written)
        if self._is_usable(row):
            # Where the original holds inf or NaN itself, a sentinel would sound at every call.
            is_watched = settings.check == "run" and not check.reruns[0].reference.first_non_finite
            guarded = with_a_sentinel(candidate.typed) if is_watched and not typed.failure else None
            candidate = (
                replace(candidate, rewritten=replace(candidate.rewritten, graph=guarded)) if guarded else candidate
            )
            peaks = peaks_of(list(calls.expected.values())) if cases else []
            peaks[len(peaks) - len(written) : 0] = [1.0] if guarded else []
            low = GraphVersion(
                self._compile(candidate, values, examples), True, False, check.code, written, peaks, bool(guarded)
            )
            if settings.backend and cases:
                row = _judged_again(row, calls.judge(lambda *args: low.results_in(low.run(*args))), calls.metric)
            version = low if self._is_usable(row) else version
        else:
            version = replace(version, run=self._compile(None, values, examples))
        figures = row.dtype, row.verdict, row.error, row.low_flops
        _log.info("%s: %s, error %s, low FLOPs %s", *figures, extra={"row": row})
        if not version.is_low:
            self._warn_as_it_was("; ".join([f"{row.verdict}[{row.code}]: {row.message}", *row.notes]))
        elif typed.failure:
            settings.warn("{} and all that depends on it keep their dtypes: {}".format(*typed.failure))
        cured.update(name for step in row.repairs for name in step.nodes if version.is_low)
        return version

    def _may_have_matmuls(self, values: Sequence[Any]) -> bool:
        """True if the graph may hold a matmul. Raises `UsageError` if it does, and cannot be converted."""
        nodes = self.traced.graph.nodes
        holds_a_graph = any(node.op in ("get_attr", "call_module") for node in nodes)
        if not holds_a_graph and not any(function_name(node.target) in families.HEAVY for node in nodes):
            return False
        if torch.is_autocast_enabled(device_of(values).type):
            raise UsageError("it is called under torch.autocast, which decides its dtypes; call it outside")
        if holds_a_graph and self.settings.check != "static":
            raise UsageError('it holds another graph, so it cannot be rerun; with "check": "static" it is not')
        return True

    def _is_usable(self, row: Result) -> bool:
        """True if the conversion may run. All-zero results will do, since any other result starts a new check."""
        if self.settings.check == "static":
            return row.verdict is not Verdict.FAILED
        return row.verdict is Verdict.PASSED or (row.code == Code.NO_SIGNAL and self.settings.check == "run")

    def _warn_as_it_was(self, reason: str) -> None:
        self.settings.warn(f"this graph runs as it was, not in {self.settings.dtype}: {reason}")

    def _compile(self, candidate: Candidate | None, values: Sequence[Any], examples: Sequence[Any] | None) -> Run:
        """Return the function to run, through the inner backend if there is one. Like the check, it avoids TF32."""
        module, settings = self.traced, self.settings
        if candidate:
            dynamo.copy_marks(self.traced, module := GraphModule(self.traced, candidate.rewritten.graph))
        around: Any = without_tf32 if candidate and has_tf32_calls(candidate.typed) else lambda function: function
        if settings.backend is None:
            return around(module.forward)  # type: ignore[no-any-return]
        if candidate and any(call.is_random for call in candidate.typed.float_operations):
            around = lambda function, inner=around: inner(dynamo.with_eagers_draws()(function))  # noqa: E731
        if module.code not in self.compiled:
            if examples is None:
                # A compiler may assume things of the sizes, and in a later call only a new trace can guard those.
                is_dynamic = any(type(value) is int for value in values) or None
                compiled = torch.compile(
                    module.forward, backend=settings.backend, mode=settings.mode, dynamic=is_dynamic
                )
            else:
                if candidate:
                    dynamo.renew_example_values(module)
                compiled = around(dynamo.hand_on)(settings.backend, settings.mode, module, examples)
            self.compiled[module.code] = around(compiled)
        return self.compiled[module.code]


def _is_not_worth_casts(typed: TypedGraph) -> bool:
    matmuls = [call for call in typed.float_operations if call.flops]
    roots = {typed.root[operand] for call in matmuls for operand in call.floats}
    weights = sum(typed.calls[root].result.numel for root in roots if root.op == "placeholder")
    return bool(weights >= _MANY_WEIGHTS and typed.flops <= 2 * _FEW_ROWS * weights)


def _judged_again(row: Result, evidence: Evidence, metric: Metric) -> Result:
    """Return the row with the verdict on what the other backend has made of the conversion, since that is what runs."""
    code = decide(replace(evidence, is_of_a_compiler=True))
    if code in (None, row.code):
        return replace(row, error=evidence.error)
    worst = evidence.worst(decide(evidence))
    finding = Finding(code, f"once it is compiled, {worst.describe(metric) if worst else evidence.crash}")
    return Result.of(row.sample, row.dtype, Verdict.FAILED, finding, evidence=row.evidence)
