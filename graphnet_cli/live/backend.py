"""`torch.compile(model, backend="graphnet", options={"dtype": "bf16", "rules": "default"})`, for inference."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from graphnet_cli.diagnostics import UsageError, did_you_mean
from graphnet_cli.graph.infer import SMALL, infer
from graphnet_cli.graph.meta import type_of
from graphnet_cli.live.recording import concrete
from graphnet_cli.options import half_name
from graphnet_cli.precision.pins import PlanConstraints
from graphnet_cli.precision.plan import plan
from graphnet_cli.precision.rewrite import rewrite
from graphnet_cli.rules.loader import load_rules
from graphnet_cli.rules.resolved import check_rules
from graphnet_cli.sample.sample import arguments_of

_DEFAULTS = {"dtype": "bfloat16", "rules": "default"}
_PROBES = 16


def compile_graph(
    traced: GraphModule, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    settings = _DEFAULTS | dict(options or {})
    for key in settings.keys() - _DEFAULTS.keys():
        raise UsageError(f"unknown option {key!r}{did_you_mean(key, _DEFAULTS)}")
    dtype = half_name(settings["dtype"])
    rules = check_rules(load_rules(settings["rules"])).for_sample("", dtype)

    examples = dict(zip(arguments_of(traced.graph), example_inputs, strict=True))
    typed = infer(traced.graph, {str(node.target): _described(value) for node, value in examples.items()})
    if typed.failure:
        node, problem = typed.failure
        warnings.warn(f"graphnet keeps the dtypes of {node.name} and all that depends on it: {problem}", stacklevel=1)
    # Whatever the caller passes, or expects to see written, goes in as it is.
    fixed = frozenset(
        node
        for node, value in examples.items()
        if not isinstance(value, torch.nn.Parameter) or typed.is_written_after(node)
    )
    constraints = PlanConstraints(getattr(torch, dtype), rules, fixed, fixed_outputs=True)
    decisions = plan(typed, constraints)
    converted = GraphModule(traced, rewrite(typed, decisions, constraints.target).graph)
    copies = {
        position: _Copy(decisions[node].dtype)
        for position, node in enumerate(examples)
        if node in decisions and decisions[node].dtype != typed.calls[node].dtype
    }

    @torch.no_grad()
    def run(*args: Any) -> Any:
        return converted(*(copies[at].of(value) if at in copies else value for at, value in enumerate(args)))

    return run


def _described(value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.numel() <= SMALL and not (value.is_floating_point() and value.dim()):
        return value.detach().cpu()
    return type_of(concrete(value))


class _Copy:
    """A parameter in another dtype, made again whenever the parameter has changed."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.held: tuple[torch.Tensor, Any, torch.Tensor, torch.Tensor] | None = None

    def of(self, parameter: torch.Tensor) -> torch.Tensor:
        state = parameter.data_ptr(), parameter.shape, None if parameter.is_inference() else parameter._version
        # A write through `.data` leaves the version as it was, so a few elements are watched too.
        probe = parameter.reshape(-1)[:: parameter.numel() // _PROBES + 1]
        held = self.held
        if not held or held[0] is not parameter or held[1] != state or not torch.equal(held[2], probe):
            held = self.held = parameter, state, probe.clone(), parameter.to(self.dtype)
        return held[3]
