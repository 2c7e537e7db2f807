"""`torch.compile(model, backend="graphnet", options={...})`, for inference: `convert`, on a live graph."""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.fx import GraphModule, Node

from graphnet_cli.batch.worker import inference_session
from graphnet_cli.diagnostics import SampleError, UsageError
from graphnet_cli.inputs.case import Case
from graphnet_cli.live.copies import copies_of
from graphnet_cli.live.settings import Settings, read_settings
from graphnet_cli.live.traced import live_program
from graphnet_cli.pipeline.rows import row_of
from graphnet_cli.precision.pins import PlanConstraints
from graphnet_cli.repair.candidate import Candidate, build_candidate
from graphnet_cli.repair.search import repair
from graphnet_cli.repair.trials import Trial
from graphnet_cli.results import Result, Verdict
from graphnet_cli.sample.sample import arguments_of
from graphnet_cli.verify.check import Check, check
from graphnet_cli.verify.metric import Metric
from graphnet_cli.verify.rerun.runner import Runner

_log = logging.getLogger("graphnet")


class Backend:
    def __init__(self) -> None:
        self.__name__ = "graphnet"
        self.has_warned_of_gradients = False

    def reset(self) -> None:
        """Called by `torch.compiler.reset()`."""
        self.has_warned_of_gradients = False

    def __call__(
        self,
        traced: GraphModule,
        examples: Sequence[Any],
        options: Mapping[str, Any] | None = None,
        mode: str | None = None,
    ) -> Callable[..., Any]:
        settings = read_settings(options or {}, mode)
        self._warn_of_gradients(examples)
        try:
            converted, dtypes = _converted(traced, examples, settings)
        except _NoConversion as reason:
            warnings.warn(f"graphnet runs this graph as it was, not in {settings.dtype}: {reason}", stacklevel=1)
            converted, dtypes = traced, {}

        def with_copies(args: Sequence[Any]) -> list[Any]:
            copies = dict(zip(dtypes, copies_of([args[at] for at in dtypes], list(dtypes.values())), strict=True))
            return [copies.get(at, value) for at, value in enumerate(args)]

        with torch.no_grad():
            compiled = settings.compile(converted, with_copies(examples))

        @torch.no_grad()
        def run(*args: Any) -> Any:
            return compiled(*with_copies(args))

        return run

    def _warn_of_gradients(self, examples: Sequence[Any]) -> None:
        expects_them = torch.is_grad_enabled() and any(getattr(value, "requires_grad", False) for value in examples)
        if expects_them and not self.has_warned_of_gradients:
            self.has_warned_of_gradients = True
            message = "graphnet is for inference, and its outputs carry no gradients; call it under torch.no_grad()"
            warnings.warn(message, stacklevel=1)


compile_graph = Backend()


class _NoConversion(Exception):
    """Says why a graph is left as it was."""


def _converted(
    traced: GraphModule, examples: Sequence[Any], settings: Settings
) -> tuple[GraphModule, dict[int, torch.dtype]]:
    """With the parameters that it takes in another dtype, by position."""
    will_run = settings.options.check == "run"
    if will_run and any(node.op in ("get_attr", "call_module") for node in traced.graph.nodes):
        raise _NoConversion('it holds another graph, so it cannot be rerun; with "check": "static" it is not')
    try:
        row, (candidate, found) = _convert(traced, examples, settings)
    except (SampleError, UsageError) as problem:
        raise _NoConversion(problem) from problem
    typed = found.pair.original.typed
    _log.info("%s: %s, error %s, low FLOPs %s", row.dtype, row.verdict, row.error, row.low_flops, extra={"row": row})
    if row.verdict is Verdict.FAILED or (will_run and row.verdict is not Verdict.PASSED):
        raise _NoConversion("; ".join([f"{row.verdict}[{row.code}]: {row.message}", *row.notes]))
    if typed.failure:
        node, cause = typed.failure
        warnings.warn(f"graphnet keeps the dtypes of {node.name} and all that depends on it: {cause}", stacklevel=1)
    dtypes = {
        position: candidate.plan[node].dtype
        for position, node in enumerate(arguments_of(traced.graph))
        if node in candidate.plan and candidate.plan[node].dtype != typed.calls[node].dtype
    }
    return GraphModule(traced, candidate.rewritten.graph), dtypes


def _convert(traced: GraphModule, examples: Sequence[Any], settings: Settings) -> tuple[Result, Trial]:
    with inference_session():
        original, case = live_program(traced.graph, examples)
        # Whatever the caller passes, or expects to see written, goes in as it is.
        kept: frozenset[Node] = frozenset(
            node
            for node, value in zip(arguments_of(traced.graph), examples, strict=True)
            if not isinstance(value, torch.nn.Parameter) or original.typed.is_written_after(node)
        )
        device = next((x.device for x in examples if torch.is_tensor(x) and not x.is_cpu), torch.device("cpu"))
        target, runner = getattr(torch, settings.dtype), Runner(device)
        metric = Metric(target, settings.options.tolerance_for(settings.dtype), may_stay_wide=True)
        constraints = PlanConstraints(target, settings.rules.for_sample("", settings.dtype), kept, fixed_outputs=True)
        build, cases = partial(build_candidate, original, constraints), [case] * (settings.options.check == "run")

        def judge(candidate: Candidate, cases: Sequence[Case], explains: bool) -> Check:
            return check(original, candidate.program, cases, metric, runner, explains)

        plain = build(())
        best = repair(build, judge, cases, Trial(plain, judge(plain, cases, False)))
        return replace(row_of("", settings.dtype, best.check, device), casts=best.candidate.casts), best
