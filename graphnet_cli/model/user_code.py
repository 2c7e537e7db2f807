"""Run a user's own file to get their model, and blame their own line for what it raises."""

import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from graphnet_cli.diagnostics import UsageError, did_you_mean, first_line
from graphnet_cli.torch_private.dynamo import Unsupported

_LIBRARIES = tuple(f"{folder}/" for folder in (Path(torch.__file__).parent, Path(__file__).parent.parent))


def is_users(file: str) -> bool:
    return not file.startswith(_LIBRARIES) and file != contextmanager.__code__.co_filename


def parse_reference(reference: str) -> tuple[Path, str]:
    file, _, function = reference.rpartition(":")
    if not file or not Path(file).is_file():
        raise UsageError(f"{reference}: expected FILE.py:FUNCTION, with a file that exists")
    return Path(file), function


def build_model(file: Path, function: str, longest: int = 2) -> tuple[Any, ...]:
    """Return what the function does: the module, its inputs, and up to `longest` items in all."""
    spec = importlib.util.spec_from_file_location(f"captured_{file.stem}", file)
    if spec is None or spec.loader is None:
        raise UsageError(f"{file} is not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(file.resolve().parent))  # as `python FILE.py` would
    with users_code(f"{file} raises"):
        spec.loader.exec_module(module)
    if not callable(getattr(module, function, None)):
        raise UsageError(f"{file} has no function {function!r}{did_you_mean(function, vars(module))}")
    with users_code(f"{function}() raises"), torch.random.fork_rng([]):
        torch.manual_seed(0)  # so that capturing again gives the same statistics
        built = getattr(module, function)()
    if not (isinstance(built, tuple | list) and 2 <= len(built) <= longest and callable(built[0])):
        raise UsageError(f"{function}() must return (module, inputs), not {type(built).__name__}")
    if isinstance(built[0], torch.nn.Module):
        built[0].eval()
    return tuple(built)


@contextmanager
def users_code(headline: str) -> Iterator[None]:
    """Turn an exception of the user's code into a `UsageError` that names their line, without our traceback."""
    try:
        yield
    except Exception as problem:
        frames = getattr(problem, "real_stack", None) or traceback.extract_tb(problem.__traceback__)
        theirs = [frame for frame in frames if is_users(frame.filename)]
        where = f" at {theirs[-1].filename}:{theirs[-1].lineno}" if theirs else ""
        kind = "graph break" if isinstance(problem, Unsupported) else type(problem).__name__
        raise UsageError(f"{headline}: {kind}{where}: {first_line(problem)}") from problem
