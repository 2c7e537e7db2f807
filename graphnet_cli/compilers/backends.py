"""Find the backend that `--compiler` names."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch

from graphnet_cli.diagnostics import UsageError, did_you_mean, first_line

Backend = Callable[..., Any]

# Most backends announce themselves by an entry point. These are known to torch only once their package is imported.
PROVIDERS = {"tensorrt": "torch_tensorrt", "torch_tensorrt": "torch_tensorrt", "openvino": "openvino.torch"}


def file_and_function(spelling: str) -> tuple[Path, str] | None:
    """None for a backend's name."""
    file, _, function = spelling.rpartition(":")
    return (Path(file), function) if file else None


@cache
def load_backend(spelling: str) -> Backend:
    """Raises `UsageError`. A file is run as Python: it is the user's own, and no part of a sample."""
    try:
        return _from_file(*place) if (place := file_and_function(spelling)) else _by_name(spelling)
    except UsageError:
        raise
    except (Exception, SystemExit) as problem:
        raised = f"{type(problem).__name__}: {first_line(problem)}"
        raise UsageError(f"--compiler {spelling}: loading it raises {raised}") from problem


def _by_name(name: str) -> Backend:
    from torch._dynamo import lookup_backend  # here, since it takes seconds that only `--compiler` should pay

    if name in PROVIDERS and importlib.util.find_spec(PROVIDERS[name].partition(".")[0]):
        importlib.import_module(PROVIDERS[name])
    if name not in (known := torch.compiler.list_backends(exclude_tags=())):
        installed = ", ".join(sorted({*torch.compiler.list_backends(), "eager", "aot_eager"}))
        hint = f"; it comes with the package {PROVIDERS[name]}" if name in PROVIDERS else did_you_mean(name, known)
        raise UsageError(f"--compiler {name} is neither FILE.py:FUNCTION nor an installed backend ({installed}){hint}")
    return lookup_backend(name)


def _from_file(file: Path, function: str) -> Backend:
    spec = importlib.util.spec_from_file_location(f"compiler_{file.stem}", file)
    if not file.is_file() or spec is None or spec.loader is None:
        raise UsageError(f"--compiler: {file} is not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(file.resolve().parent))  # as `python FILE.py` would
    spec.loader.exec_module(module)
    backend: Backend | None = getattr(module, function, None)
    if not callable(backend):
        raise UsageError(f"--compiler: {file} has no function {function!r}{did_you_mean(function, vars(module))}")
    return backend
