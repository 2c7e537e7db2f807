"""The options of the `torch.compile` backend."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from graphnet_cli.diagnostics import UsageError, did_you_mean
from graphnet_cli.options import half_name
from graphnet_cli.rules.loader import load_rules
from graphnet_cli.rules.resolved import ResolvedRules, check_rules
from graphnet_cli.thresholds import DEFAULT_TOLERANCE

Checking = Literal["run", "once", "static"]

_DEFAULTS = {
    "dtype": "bfloat16", "rules": "default", "check": "run", "tolerance": None, "strict": False, "backend": None,
    "mode": None,
}  # fmt: skip
_CHECKS: dict[object, Checking] = {"run": "run", True: "run", "once": "once", "static": "static", False: "static"}


@dataclass(frozen=True)
class Settings:
    dtype: str
    rules: ResolvedRules
    check: Checking
    tolerance: float
    strict: bool
    backend: Any  # a name or a function, as `torch.compile` takes it
    mode: str | None

    def warn(self, message: str) -> None:
        if self.strict:
            raise RuntimeError(f"graphnet, with strict: {message}")
        warnings.warn(f"graphnet: {message}", stacklevel=1)


def read_settings(options: Mapping[str, Any], mode: str | None) -> Settings:
    """Check the options. `torch.compile` takes `mode` or `options` but not both, so `mode` is an option too."""
    for key in options.keys() - _DEFAULTS.keys():
        raise UsageError(f"unknown option {key!r}{did_you_mean(key, _DEFAULTS)}")
    given: dict[str, Any] = _DEFAULTS | {"mode": mode} | dict(options)
    check, tolerance, mode = given["check"], given["tolerance"], None if given["mode"] == "default" else given["mode"]
    if check not in _CHECKS:
        raise UsageError(f"check is {check!r}, not 'run', 'once' or 'static'")
    if tolerance is not None and not (isinstance(tolerance, int | float) and tolerance > 0):
        raise UsageError(f"tolerance is {tolerance!r}, not a number above 0")
    dtype, rules = half_name(given["dtype"]), check_rules(load_rules(given["rules"]))
    backend, tolerance = given["backend"] or (mode and "inductor"), tolerance or DEFAULT_TOLERANCE[dtype]
    return Settings(dtype, rules, _CHECKS[check], tolerance, bool(given["strict"]), backend, mode)
