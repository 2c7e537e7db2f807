"""Find the backend that `--compiler` names, its files and its version."""

import ast
import importlib
import importlib.metadata
import importlib.util
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from graphnet_cli.diagnostics import UsageError, did_you_mean
from graphnet_cli.sample.folder import digest
from graphnet_cli.torch_private.compiling import backend_named

Backend = Callable[..., Any]

# Most backends announce themselves by an entry point. These are known to torch only once their package is imported.
PROVIDERS = {"tensorrt": "torch_tensorrt", "torch_tensorrt": "torch_tensorrt", "openvino": "openvino.torch"}


def file_and_function(spelling: str) -> tuple[Path, str] | None:
    """Split `FILE.py:FUNCTION`. Return None for the name of an installed backend."""
    file, _, function = spelling.rpartition(":")
    return (Path(file), function) if file else None


def load_backend(spelling: str) -> Backend:
    """Import a backend by its name or its file, or raise `UsageError`. The user's file is run as Python."""
    return _from_file(*place) if (place := file_and_function(spelling)) else _by_name(spelling)


def is_for_debugging(spelling: str) -> bool:
    """Tell whether this is one of torch's own backends that run eager's kernels on purpose, such as `aot_eager`."""
    return spelling in set(torch.compiler.list_backends(())) - set(torch.compiler.list_backends(("debug",)))


def sources_of(file: Path) -> tuple[dict[str, bytes], set[str]]:
    """Return a backend's file with all that it imports from its own folder, and the other packages that they use."""
    files, packages, waiting = {}, set[str](), [file]
    for path in waiting:
        content = files[path.relative_to(file.parent).as_posix()] = path.read_bytes()
        nodes = []
        with suppress(SyntaxError, ValueError):  # a library, or a file of the package that nothing imports
            nodes = list(ast.walk(ast.parse(content)))
        names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level]
        for name in {name.partition(".")[0] for name in names} - packages:
            patterns = (f"{name}.py", f"{name}.*so", f"{name}/**/*.py", f"{name}/**/*.so")
            beside = {found for pattern in patterns for found in file.parent.glob(pattern)}
            waiting += sorted(beside.difference(waiting))
            packages.add(name)
    return files, packages


def version_of_backend(spelling: str) -> str:
    """Name the packages behind a backend, as in `onnx 1.24.0, onnxruntime 1.32.0`, after a file's `__version__`."""
    own = None
    if place := file_and_function(spelling):
        own, packages = getattr(sys.modules[_module_name(place[0])], "__version__", None), sources_of(place[0])[1]
    else:
        entries = importlib.metadata.entry_points(group="torch_dynamo_backends", name=spelling)
        modules = (*(entry.module for entry in entries), PROVIDERS.get(spelling, "torch"))
        packages = {module.partition(".")[0] for module in modules}
    packages -= {"torch", *sys.stdlib_module_names}
    known = importlib.metadata.packages_distributions() if packages else {}
    names = sorted({name for package in packages for name in known.get(package, ())})
    found = [*([str(own)] if own else []), *(f"{name} {importlib.metadata.version(name)}" for name in names)]
    return ", ".join(found) or f"torch {torch.__version__}"


def digest_of_backend(spelling: str) -> str:
    place = file_and_function(spelling)
    return digest(dict(sources_of(place[0])[0])) if place else ""


def _module_name(file: Path) -> str:
    return f"compiler_{file.stem}"


def _by_name(name: str) -> Backend:
    if name in PROVIDERS and importlib.util.find_spec(PROVIDERS[name].partition(".")[0]):
        importlib.import_module(PROVIDERS[name])
    if name not in (known := torch.compiler.list_backends(exclude_tags=())):
        names = ", ".join(sorted({*torch.compiler.list_backends(), "eager", "aot_eager"}))
        hint = f"; it comes with the package {PROVIDERS[name]}" if name in PROVIDERS else did_you_mean(name, known)
        raise UsageError(
            f"--compiler {name} is neither FILE.py:FUNCTION nor a backend that torch knows ({names}){hint}"
        )
    return backend_named(name)


def _from_file(file: Path, function: str) -> Backend:
    spec = importlib.util.spec_from_file_location(_module_name(file), file)
    if not file.is_file() or spec is None or spec.loader is None:
        raise UsageError(f"--compiler: {file} is not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(file.resolve().parent))  # as `python FILE.py` would
    spec.loader.exec_module(module)
    backend: Backend | None = getattr(module, function, None)
    if not callable(backend):
        raise UsageError(f"--compiler: {file} has no function {function!r}{did_you_mean(function, vars(module))}")
    return backend
