"""From a model and its examples to a checked half copy: record, plan, check, repair, and put the verdict into words."""

import linecache
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch.fx import Graph

from graphnet_cli.diagnostics import Code, Finding, UsageError
from graphnet_cli.model.conversion import build, search
from graphnet_cli.model.half.comparison import Comparison, describe, worst_of
from graphnet_cli.model.half.copies import bytes_of
from graphnet_cli.model.half.examples import read_examples
from graphnet_cli.model.half.layout import Layout, is_matrix, layout_of
from graphnet_cli.model.half.reference import Reference, UserMetric
from graphnet_cli.model.half.runner import ModuleRunner
from graphnet_cli.model.half.tolerance import Tolerance, metric_for
from graphnet_cli.model.patterns import idle_patterns
from graphnet_cli.model.sites import name_of
from graphnet_cli.model.traced import device_of
from graphnet_cli.ops import families
from graphnet_cli.pipeline.advice import with_help_for_a_model
from graphnet_cli.precision.pins import PlanConstraints
from graphnet_cli.results import Result, Verdict
from graphnet_cli.rules.resolved import ResolvedRules
from graphnet_cli.sample.sample import arguments_of
from graphnet_cli.verify.metric import Metric

_HELP: dict[str | None, str] = {
    Code.NOT_COMPARED: "give examples to check it on",
    Code.NO_SIGNAL: "give examples on which the model returns something",
    Code.ORIGINAL_NON_FINITE: "give examples on which the model itself is finite",
    Code.NOT_CONVERTED: "name the modules that may go low in an override, with `precision: low`",
}


@dataclass(frozen=True)
class Halved:
    module: torch.nn.Module | None  # None if it has failed
    result: Result
    layout: Layout
    warnings: list[str]


class Halving:
    """Making one runs the examples in float32. Raises `UsageError` if the model, an example or the metric is wrong."""

    def __init__(
        self, model: torch.nn.Module, examples: Any, dtype: str, rules: ResolvedRules, metric: UserMetric | None = None
    ) -> None:
        self.model, self.name, self.dtype, self.target = model, type(model).__name__, dtype, getattr(torch, dtype)
        self.all_rules, self.rules = rules, rules.for_sample("", dtype)
        _require_float32(model, self.target)
        if metric is not None and not callable(metric):
            raise UsageError(f"metric is {metric!r}, not a function of the expected and the actual result")
        with self.session():
            self.reference = Reference(model, calls, metric) if (calls := read_examples(examples)) else None

    @contextmanager
    def session(self) -> Iterator[None]:
        """Whatever modes the caller is in, the comparison is with float32, and the copy is an ordinary module."""
        no_autocast = torch.autocast(device_of(self.model.parameters()).type, enabled=False)
        with torch.inference_mode(False), torch.no_grad(), no_autocast, warnings.catch_warnings(action="ignore"):
            yield

    def metric_for(self, tolerance: Tolerance) -> Metric:
        with self.session():
            metric = metric_for(tolerance, self.target, self.reference)
        has_own_rules = self.rules.overrides or self.rules.functions or self.rules.preserved_names
        has_matmuls = self.reference and self.reference.program.typed.flops
        return replace(metric, may_stay_wide=bool(has_own_rules or not has_matmuls))

    def run(self, metric: Metric, on_trial: Callable[[float], None] = lambda error: None) -> Halved:
        """`on_trial` is told the error of each conversion that is tried."""
        reference = self.reference
        with self.session():
            module, row, layout = self._checked(reference, metric, on_trial) if reference else self._unchecked()
        size = None if module is None else bytes_of(module)
        row = replace(row, sample=self.name, bytes=size, original_bytes=bytes_of(self.model))
        idle = idle_patterns(
            self.all_rules, self.dtype, reference.program.typed.graph if reference else Graph(), self.model
        )
        return Halved(module, replace(row, help=_HELP.get(row.code, row.help)), layout, idle)

    def _unchecked(self) -> tuple[torch.nn.Module, Result, Layout]:
        layout = layout_of(self.model, self.target, self.rules, None)
        module = layout.applied_to(self.model, lambda _, weight: weight.to(self.target), _cloned)
        finding = Finding(Code.NOT_COMPARED, "the rules are applied, and with no examples nothing was run")
        return module, Result.of("", self.dtype, Verdict.UNVERIFIED, finding), layout

    def _checked(
        self, reference: Reference, metric: Metric, on_trial: Callable[[float], None]
    ) -> tuple[torch.nn.Module | None, Result, Layout]:
        original, rules = reference.program, self.rules
        runner = ModuleRunner(reference, partial(layout_of, self.model, self.target, rules), on_trial)
        matrices = {path for path, weight in self.model.named_parameters() if is_matrix(weight)}
        fixed = frozenset(node for node in arguments_of(original.typed.graph) if name_of(node) not in matrices)
        # The emitter knows a matmul by its site, and leaves one that has none as it is.
        siteless = (call.node for call in original.typed.float_operations if call.name in families.HEAVY)
        widened = frozenset(node for node in siteless if not name_of(node))
        plain = build(original, PlanConstraints(self.target, rules, fixed, fixed_outputs=True, widened=widened))
        best, row = search(original, plain, [reference.case], metric, runner)
        converted = best.candidate.program
        row = with_help_for_a_model(_in_the_users_terms(row, runner.comparisons.get(converted, []), metric), best.check)
        module = runner.module_of(converted, _cloned) if row.verdict.is_written else None
        return module, replace(row, casts=None, float32_outputs=None), runner.layout_of(converted)


def _cloned(path: str, weight: torch.Tensor) -> torch.Tensor:
    return weight.clone()


def _require_float32(model: Any, target: torch.dtype) -> None:
    if not isinstance(model, torch.nn.Module) or isinstance(model, torch.jit.ScriptModule):
        raise UsageError(f"the model is a {type(model).__name__}, not a torch.nn.Module that runs eagerly")
    dtypes = {path: weight.dtype for path, weight in model.named_parameters()}
    advice = "load it in float32, which is what the copy is compared with"
    if torch.float32 not in dtypes.values():
        found = " and ".join(sorted(set(map(str, dtypes.values()))))
        raise UsageError(f"the model has no float32 weights{f', only {found}; {advice}' if found else ''}")
    for path in (path for path, dtype in dtypes.items() if dtype == target):
        raise UsageError(f"the weight {path} is {target} already; {advice}")


def _in_the_users_terms(row: Result, comparisons: list[Comparison], metric: Metric) -> Result:
    """The checker speaks of the recorded graph: of its outputs by number, and of its lines as we would print them."""
    if row.file and row.line:
        row = replace(row, source=linecache.getline(row.file, row.line).strip() or row.source)
    if row.code == Code.ORIGINAL_NON_FINITE:
        name = next(item.name for item in comparisons if item.deviation is None)
        return replace(row, message=f"the model's own {name} is NaN")
    if row.code == Code.NO_SIGNAL:
        return replace(
            row, message="the model's own results are all zeros", file=None, line=None, source=None, notes=()
        )
    if row.code != Code.INACCURATE:
        return row
    return replace(row, message=describe(worst_of(comparisons, metric), metric))
