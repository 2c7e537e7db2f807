"""The options of the `torch.compile` backend."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch._dynamo
import torch._inductor
from torch.fx import GraphModule

from graphnet_cli.diagnostics import UsageError, did_you_mean
from graphnet_cli.options import Options, half_name
from graphnet_cli.rules.loader import load_rules
from graphnet_cli.rules.resolved import ResolvedRules, check_rules

_DEFAULTS = {"dtype": "bfloat16", "rules": "default", "check": "run", "tolerance": None, "backend": None, "mode": None}
_CHECKS: dict[object, Literal["run", "static"]] = {"run": "run", True: "run", "static": "static", False: "static"}


@dataclass(frozen=True)
class Settings:
    dtype: str
    rules: ResolvedRules
    options: Options
    backend: Any  # a name or a function, as `torch.compile` takes it
    mode: str | None

    def compile(self, graph: GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
        if self.backend is None:
            return graph.forward
        settings: dict[str, Any] = {"mode": self.mode} if self.mode else {}
        if self.backend == "inductor" and self.mode:  # the one backend whose modes `torch.compile` itself spells out
            settings = {"config_patches": torch._inductor.list_mode_options(self.mode)}
        compiled: Callable[..., Any] = torch._dynamo.lookup_backend(self.backend)(graph, list(examples), **settings)
        return compiled


def read_settings(options: Mapping[str, Any], mode: str | None) -> Settings:
    """`torch.compile` takes `mode` or `options` but not both, so `mode` is an option too. Alone, it means Inductor."""
    for key in options.keys() - _DEFAULTS.keys():
        raise UsageError(f"unknown option {key!r}{did_you_mean(key, _DEFAULTS)}")
    given: dict[str, Any] = _DEFAULTS | {"mode": mode} | dict(options)
    check, tolerance, mode = given["check"], given["tolerance"], None if given["mode"] == "default" else given["mode"]
    if check not in _CHECKS:
        raise UsageError(f"check is {check!r}, not 'run' or 'static'")
    if tolerance is not None and not (isinstance(tolerance, int | float) and tolerance > 0):
        raise UsageError(f"tolerance is {tolerance!r}, not a number above 0")
    checking = Options(_CHECKS[check], keep_io_types=True, tolerance=tolerance)
    backend = given["backend"] or (mode and "inductor")
    return Settings(half_name(given["dtype"]), check_rules(load_rules(given["rules"])), checking, backend, mode)
