"""From a model and its examples to a checked half copy: record, plan, check, repair, and put the verdict into words."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import torch
from torch import nn
from torch.fx import Graph

from graphnet_cli.blame.record import Rerun
from graphnet_cli.diagnostics import Code, Finding, SampleError, UsageError, first_line
from graphnet_cli.graph.program import Program
from graphnet_cli.model.conversion import build, evidence_of, metric_of, search
from graphnet_cli.model.half.baselines import Baseline, Meter, after_a_plain_cast, under_autocast
from graphnet_cli.model.half.copies import bytes_of
from graphnet_cli.model.half.examples import read_examples
from graphnet_cli.model.half.layout import UNREACHED, Choices, Layout, layout_of, matrices_of
from graphnet_cli.model.half.original import Original, UserMetric
from graphnet_cli.model.half.weight import HalfWeight, emulates_half_kernels
from graphnet_cli.model.model_rules import Form, ModelRules
from graphnet_cli.model.names import name_matmuls, name_of
from graphnet_cli.pipeline.advice import with_help_for_a_model
from graphnet_cli.precision.pins import PlanConstraints
from graphnet_cli.repair.candidate import Candidate
from graphnet_cli.results import Result, Verdict
from graphnet_cli.rules.resolved import ResolvedRules
from graphnet_cli.run.devices import device_of, has_arithmetic
from graphnet_cli.run.faults import fault_of
from graphnet_cli.sample.sample import arguments_of
from graphnet_cli.thresholds import DEFAULT_TOLERANCE, OVER_AUTOCAST
from graphnet_cli.torch_private.dynamo import compile_lock
from graphnet_cli.verify.decide import Evidence

Tolerance = float | Literal["autocast"] | None

_HELP: dict[str | None, str] = {
    Code.NOT_COMPARED: "give examples to check it on, and a metric if their results cannot be read",
    Code.NO_SIGNAL: "give examples on which the model returns something",
    Code.ORIGINAL_NON_FINITE: "give examples on which the model itself is finite",
    Code.NEAR_TIES: "give a metric that counts either choice as right, or return the scores that it is made from",
}


@dataclass(frozen=True)
class Halved:
    module: nn.Module | None  # None if it has failed
    result: Result
    layout: Layout


class Halving:
    """Making one runs the examples in float32. Raises `UsageError` if the model, an example or the metric is wrong."""

    def __init__(
        self, model: nn.Module, examples: Any, dtype: str, rules: ResolvedRules, metric: UserMetric | None = None
    ) -> None:
        self.model, self.dtype, self.target = model, dtype, getattr(torch, dtype)
        self.device = _device_of(model, self.target)
        if metric is not None and not callable(metric):
            raise UsageError(f"metric is {metric!r}, not a function of the expected and the actual result")
        with self.session():
            self.original = Original(model, self.device, calls, metric) if (calls := read_examples(examples)) else None
        typed = self.original.program.typed if self.original else None
        self.rules = ModelRules(rules, dtype, model, name_matmuls(typed) if typed else ())
        self.warnings = self.rules.idle_patterns(typed.graph if typed else Graph())

    @contextmanager
    def session(self) -> Iterator[None]:
        """Leave the caller's autocast and inference mode, so that the reference is float32 and the copy ordinary.

        Dynamo is kept out, since it never again compiles a function that it has met under a mode. That stance, the
        random generators and the filters of warnings are the whole process's, so one thread at a time comes in.
        """
        with (
            compile_lock,
            torch.compiler.set_stance("force_eager"),
            torch.inference_mode(False),
            torch.no_grad(),
            torch.autocast(self.device.type, enabled=False),
        ):
            yield

    @cached_property
    def autocast(self) -> Baseline:
        assert self.original
        with self.session():
            return under_autocast(self.original, self.target)

    def plain_cast(self, tolerance: Tolerance) -> Result:
        assert self.original
        with self.session():
            return after_a_plain_cast(self.original, metric_of(self.target, self.bound_of(tolerance)))

    def bound_of(self, tolerance: Tolerance) -> float:
        if isinstance(tolerance, int | float) and tolerance > 0:
            return tolerance
        if tolerance not in (None, "autocast"):
            raise UsageError(f"tolerance is {tolerance!r}, not 'autocast' or a number above 0")
        if self.is_held_to_autocast(tolerance):
            return max(OVER_AUTOCAST * (self.autocast.row.error or 0.0), sys.float_info.epsilon)  # a metric may give 0
        return DEFAULT_TOLERANCE[self.dtype]

    def run(self, tolerance: Tolerance, on_trial: Callable[[float], None] = lambda error: None) -> Halved:
        """Make, check and repair the half copy. `on_trial` is told the error of each copy that is tried."""
        self.bound_of(tolerance)
        with self.session():
            if self.original:
                layout, row = self._checked(self.original, tolerance, on_trial)
            else:
                finding = Finding(Code.NOT_COMPARED, "the rules are applied, and with no examples nothing was run")
                layout = layout_of(self.model, self.target, self.rules, None)
                row = Result.of("", self.dtype, Verdict.UNVERIFIED, finding)
            module = layout.make_copy() if row.verdict.is_written else None
        row = replace(row, sample=type(self.model).__name__, original_bytes=bytes_of(self.model), bytes=None)
        row = replace(row, help=_HELP.get(row.code, row.help), repairs=layout.repairs)
        if module is not None:
            row = replace(row, bytes=bytes_of(module), cure=layout.cure, notes=(*row.notes, *_notes_on(layout)))
        return Halved(module, row, layout)

    def is_held_to_autocast(self, tolerance: Tolerance) -> bool:
        error = self.autocast.row.error if tolerance == "autocast" and self.original else None
        return error is not None and math.isfinite(error)

    def _checked(
        self, original: Original, tolerance: Tolerance, tell: Callable[[float], None]
    ) -> tuple[Layout, Result]:
        program, metric = original.program, metric_of(self.target, self.bound_of(tolerance))
        autocast = self.autocast.results if self.is_held_to_autocast(tolerance) else ()
        plain, reasons = self._plan(program)

        def layout_for(converted: Program) -> Layout:
            dtypes = {name_of(node): converted.typed.calls[node].dtype for node in arguments_of(converted.typed.graph)}
            planned: Choices = {
                path: (Form.LOW if dtypes[path] == self.target else Form.FLOAT32, reason)
                for path, reason in reasons.items()
            }
            return layout_of(self.model, self.target, self.rules, planned, original.reached)

        def call(rerun: Rerun) -> Evidence:
            token = emulates_half_kernels.set(
                self.device.type == "cpu" and not has_arithmetic(self.device, self.target)
            )
            try:
                results = original.compare(layout_for(rerun.pair.converted).make_copy(), metric, autocast)
            except UsageError:
                raise
            except Exception as problem:
                if fault := fault_of(problem):
                    raise SampleError(fault) from problem
                return Evidence(crash=f"the copy raises {type(problem).__name__}: {first_line(problem)}")
            finally:
                emulates_half_kernels.reset(token)
            tell(Evidence(tuple(results)).error)
            return evidence_of(results, original.is_silent)

        best, row = search(program, plain, [original.case], metric, self.device, call)
        reasons |= {name: step.reason for step in row.repairs for name in step.nodes if name in reasons}
        layout, row = layout_for(best.candidate.program), with_help_for_a_model(row, best.check)
        row = replace(row, casts=None, float32_outputs=None, low_values=None)
        if row.verdict.is_written:
            meter = Meter(copy := layout.make_copy(), self.device)
            original.run(copy, *meter.contexts)
            row = replace(row, **meter.figures)
        return layout, row

    def _plan(self, program: Program) -> tuple[Candidate, dict[str, str]]:
        """Return the plan before repair, and for each matrix of the graph why it has its form in that plan."""
        matrices, matmuls = dict(matrices_of(self.model)), self.rules.matmuls
        weights = {name_of(node): node for node in arguments_of(program.typed.graph) if name_of(node) in matrices}
        fixed = frozenset(arguments_of(program.typed.graph)).difference(weights.values())
        constraints = PlanConstraints(self.target, self.rules.for_the_planner(), fixed, fixed_outputs=True)

        def with_low(low: set[str]) -> Candidate:
            """Plan with only these weights halved. A matmul that reads none of them stays in float32."""
            wide = frozenset(matmul.node for matmul in matmuls if low.isdisjoint(matmul.weights))
            return build(program, replace(constraints, widened=wide))

        plain = with_low(set(weights))
        reasons = {path: plain.plan[node].reason for path, node in weights.items()}
        for matmul in (matmul for matmul in matmuls if not plain.is_low(matmul.node)):
            reasons |= {path: plain.plan[matmul.node].reason for path in matmul.weights if path in reasons}
        low = {path for path, node in weights.items() if plain.is_low(node)}
        is_settled = not any(plain.is_low(matmul.node) and low.isdisjoint(matmul.weights) for matmul in matmuls)
        return plain if is_settled else with_low(low), reasons


def _device_of(model: Any, target: torch.dtype) -> torch.device:
    """Return the model's device, once it is known to be a float32 model that can be served."""
    if not isinstance(model, nn.Module) or isinstance(model, torch.jit.ScriptModule):
        raise UsageError(f"the model is a {type(model).__name__}, not a torch.nn.Module that runs eagerly")
    dtypes = {path: (x.stored if isinstance(x, HalfWeight) else x).dtype for path, x in model.named_parameters()}
    advice = "load it in float32, which is what the copy is compared with"
    if torch.float32 not in dtypes.values():
        found = " and ".join(sorted(set(map(str, dtypes.values()))))
        raise UsageError(f"the model has no float32 weights{f', only {found}; {advice}' if found else ''}")
    for path, weight in model.named_parameters():
        if dtypes[path] == target or isinstance(weight, HalfWeight):
            raise UsageError(f"the weight {path} is {'halved' if dtypes[path] != target else target} already; {advice}")
        if nn.parameter.is_lazy(weight):
            raise UsageError(f"the weight {path} has no values yet; call the model once")
    try:
        return device_of((*model.parameters(), *model.buffers()))
    except UsageError as problem:
        raise UsageError(f"the model cannot be halved: {problem}") from problem


def _notes_on(layout: Layout) -> Iterator[str]:
    unreached = (path.rpartition(".")[0] or path for path, why in layout.reasons.items() if why == UNREACHED)
    if modules := ", ".join(dict.fromkeys(unreached)):
        yield f"no example reaches the matmuls of {modules}, so they run in float32"
    if set(layout.forms.values()) <= {Form.FLOAT32}:
        yield "no weight is stored in half, so the copy saves nothing"
