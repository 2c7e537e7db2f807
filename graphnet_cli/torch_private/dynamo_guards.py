"""Run meta kernels without importing Dynamo, which takes half a second and 40 MB in each worker (`fast_paths.py`).

torch wraps its Python kernels, and each dispatch mode, in a guard that keeps Dynamo from tracing them. The guard
imports Dynamo at its first call. Nothing is being traced when we call them, so they can do without. A torch that builds
its guards in another way is left as it is, and only starts more slowly.
"""

import gc
from types import FunctionType

import torch

_HOMES = ("torch._refs", "graphnet_cli")
_GUARDED_VERSION = "__dynamo_disable"  # where a guard keeps what it calls, once it has imported Dynamo


def keep_dynamo_unloaded() -> None:
    """Bypass the `_disable_dynamo` wrappers for good. Call it only in our own process, and before `gc.freeze`."""
    guard_code = torch._disable_dynamo(lambda: None).__code__  # type: ignore[attr-defined, unused-ignore]
    for guard in gc.get_objects():
        if type(guard) is FunctionType and guard.__code__ is guard_code and str(guard.__module__).startswith(_HOMES):
            for cell in guard.__closure__ or ():  # `__wrapped__` would not do: some kernels overwrite it
                if type(function := cell.cell_contents) is FunctionType:
                    setattr(function, _GUARDED_VERSION, function)
