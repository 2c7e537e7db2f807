"""Trace a user's model with Dynamo, and save it as a sample. This is the one place that runs a user's Python."""

import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import torch._dynamo
import torch.fx.experimental._config
from torch.fx import GraphModule

from graphnet_cli.diagnostics import SampleError, UsageError, did_you_mean, first_line
from graphnet_cli.live.recording import record_sample
from graphnet_cli.sample.folder import INFO, Files, Folder
from graphnet_cli.sample.sample import parse_sample
from graphnet_cli.sample.swap import BYTECODE, replace_sample


def capture_to_folder(reference: str, out: Path, dynamic: bool) -> None:
    file, _, function = reference.rpartition(":")
    if not file or not Path(file).is_file():
        raise UsageError(f"{reference}: expected FILE.py:FUNCTION, with a file that exists")
    if out.exists() and any(out.iterdir()):
        holds_more = any(path.is_dir() and path.name != BYTECODE for path in out.iterdir())
        if holds_more or not (out / INFO).is_file() or Path(file).resolve().parent == out.resolve():
            raise UsageError(f"--out {out} would be replaced, but holds more than a sample; name a new folder")
    files = capture(*_build(Path(file), function), name=function, dynamic=dynamic)
    try:
        replace_sample(out, files)
    except OSError as problem:
        raise UsageError(f"cannot write {out}: {problem.strerror or problem}") from problem


def capture(module: Callable[..., Any], inputs: Any, name: str, dynamic: bool) -> Files:
    args = () if isinstance(inputs, Mapping) else inputs if isinstance(inputs, list | tuple) else (inputs,)
    kwargs = inputs if isinstance(inputs, Mapping) else {}
    traces: list[Files | UsageError] = []

    def record(traced: GraphModule, values: Sequence[Any]) -> Callable[..., Any]:
        try:
            traces.append(record_sample(traced.graph, values, name))
        except UsageError as problem:
            traces.append(problem)  # Dynamo would wrap it
        return traced.forward

    if isinstance(module, torch.nn.Module):
        module.eval()
    torch.compiler.reset()
    with _users_code(f"{name}'s model cannot be captured as one graph"), torch.no_grad(), _tracing_settings():
        torch.compile(module, backend=record, fullgraph=True, dynamic=dynamic)(*args, **kwargs)
    if len(traces) != 1:
        raise UsageError(f"{name}'s model gave {len(traces)} graphs of tensor operations, and a sample is one")
    if isinstance(traces[0], UsageError):
        raise traces[0]
    try:
        parse_sample(Folder(name, traces[0]))
    except SampleError as problem:
        raise UsageError(f"no sample can hold `{problem.finding.source}`: {problem.finding.message}") from problem
    return traces[0]


@contextmanager
def _tracing_settings() -> Iterator[None]:
    """Floats such as an eps stay literals, and two dimensions that happen to be equal stay apart."""
    with (
        torch._dynamo.config.patch(specialize_float=True),
        torch.fx.experimental._config.patch(use_duck_shape=False),  # type: ignore[attr-defined, unused-ignore]
    ):
        yield


def _build(file: Path, function: str) -> tuple[Callable[..., Any], Any]:
    spec = importlib.util.spec_from_file_location(f"captured_{file.stem}", file)
    if spec is None or spec.loader is None:
        raise UsageError(f"{file} is not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(file.resolve().parent))  # as `python FILE.py` would
    with _users_code(f"{file} raises"):
        spec.loader.exec_module(module)
    if not callable(getattr(module, function, None)):
        raise UsageError(f"{file} has no function {function!r}{did_you_mean(function, vars(module))}")
    with _users_code(f"{function}() raises"), torch.random.fork_rng([]):
        torch.manual_seed(0)  # so that capturing again gives the same statistics
        built = getattr(module, function)()
    if not (isinstance(built, tuple | list) and len(built) == 2 and callable(built[0])):
        raise UsageError(f"{function}() must return (module, inputs), not {type(built).__name__}")
    return built[0], built[1]


@contextmanager
def _users_code(headline: str) -> Iterator[None]:
    """An exception here is the user's to mend, so it gets their line and not our traceback."""
    try:
        yield
    except Exception as problem:
        frames = getattr(problem, "real_stack", None) or traceback.extract_tb(problem.__traceback__)
        libraries = (Path(torch.__file__).parent, Path(__file__).parent)
        theirs = [frame for frame in frames if not any(map(Path(frame.filename).is_relative_to, libraries))]
        where = f" at {theirs[-1].filename}:{theirs[-1].lineno}" if theirs else ""
        kind = "graph break" if isinstance(problem, torch._dynamo.exc.Unsupported) else type(problem).__name__
        raise UsageError(f"{headline}: {kind}{where}: {first_line(problem)}") from problem
