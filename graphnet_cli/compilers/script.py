"""Print a compiler's fault as `repro.py`, which needs nothing of graphnet and can be moved with its folder."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import replace

import torch
from jinja2 import Environment, PackageLoader, StrictUndefined

from graphnet_cli.compilers import calls
from graphnet_cli.compilers.backends import PROVIDERS, file_and_function, sources_of
from graphnet_cli.compilers.calls import PLAIN_CALLS, ServedCall, Trait
from graphnet_cli.compilers.native import placed_graph
from graphnet_cli.compilers.timing import MOST_ROUNDS
from graphnet_cli.compilers.trial import OVERWRITTEN, WRITTEN, CompilerTrial, Fault
from graphnet_cli.diagnostics import Code
from graphnet_cli.ops.calls import HALF_DTYPES
from graphnet_cli.reduction.destination import BACKEND, ORIGINAL, SCRIPT
from graphnet_cli.run.placement import HOST
from graphnet_cli.sample.folder import FORMAT_FILES, VALUES
from graphnet_cli.sample.model_printer import print_statement
from graphnet_cli.sample.sample import arguments_of
from graphnet_cli.thresholds import CONFIRMING_DRAWS, FEW_ELEMENTS, INFINITE, LOUDNESS, OVER_EAGER
from graphnet_cli.verify.expected import is_continuous


def reproducer_of(trial: CompilerTrial, fault: Fault) -> dict[str, bytes]:
    """Return the script, and a copy of the backend's own files, by their names."""
    compiler, files = trial.sandbox.compiler, {}
    imports, backend = PROVIDERS.get(compiler) and f"import {PROVIDERS[compiler]}", repr(compiler)
    if place := file_and_function(compiler):
        files = sources_of(place[0])[0]
        is_usable = place[0].stem.isidentifier() and place[0].name not in (SCRIPT, *FORMAT_FILES)
        module = place[0].stem if is_usable else BACKEND.removesuffix(".py")
        files[f"{module}.py"] = files.pop(place[0].name)
        imports, backend = f"from {module} import {place[1]} as backend", "backend"
    environment = Environment(
        loader=PackageLoader("graphnet_cli.compilers", "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["repr"] = ascii
    script = environment.get_template("repro.py.jinja").render(
        _model(trial, fault.call) | _check(trial, fault),
        # Text from a sample or a compiler enters the script only as our printer's graph, or through `ascii`.
        seen=ascii(f"{fault.code}: {fault.message}")[1:-1],
        versions=ascii(", ".join(dict.fromkeys((f"torch {torch.__version__}", trial.sandbox.version))))[1:-1],
        imports=imports,
        packages=ascii(sorted({name.partition("/")[0] for name in files if "/" in name})).strip("[]"),
        backend=backend,
        is_dynamic=trial.is_dynamic,
        is_hidden=fault.crash and fault.crash.is_hidden,
    )
    beside = {name: text for name, text in files.items() if "/" not in name and name not in FORMAT_FILES}
    return beside | {SCRIPT: script.encode()}


def _model(trial: CompilerTrial, call: ServedCall) -> dict[str, object]:
    """Print one class for both dtypes. The conversion differs from its original only in casts."""
    graph, dtype = placed_graph(trial.eager.program.typed, trial.eager.device), trial.metric.dtype
    codes = dict(_arguments(trial, call))
    weights = {
        f"w_{name}" if hasattr(torch.nn.Module(), name) or name == "dtype" else name: name
        for name in codes
        if name in call.weights
    }
    for node in arguments_of(graph):
        node.target = next(
            (f"self.{attribute}" for attribute in weights if weights[attribute] == node.target), node.target
        )
    body = [print_statement(node) for node in graph.nodes if node.op != "placeholder"]
    cast = {torch.float16: ".half()", torch.bfloat16: ".bfloat16()"}.get(dtype, ".float()")
    body = [line.replace(str(dtype), "self.dtype").replace(cast, ".to(self.dtype)") for line in body]
    names = [name for name in codes if name not in call.weights]
    inputs = {"inputs": [codes[name] for name in names]}
    if call.dims and trial.is_dynamic:  # it has to be compiled at another size than it fails at
        inputs["first_inputs"] = [code for name, code in _arguments(trial, trial.eager.first) if name in names]
    text = " ".join([*body, *codes.values(), *inputs.get("first_inputs", ())])
    helpers = [each for each in (calls.moved, calls.spaced, calls.transposed) if f"{each.__name__}(" in text]
    return {
        "dtype": dtype,
        "body": body,
        "names": names,
        "inputs": inputs,
        "weights": {attribute: codes[name] for attribute, name in weights.items()},
        "constants": [word for word in ("device", "inf", "nan") if re.search(rf"(?<![.\w]){word}\b(?!=)", text)],
        "helpers": [inspect.getsource(each).rstrip() for each in helpers],
        "stored": f"{ORIGINAL}/{VALUES}" if call.first.kind == "real" else None,
    }


def _check(trial: CompilerTrial, fault: Fault) -> dict[str, object]:
    """Choose the one assertion that shows this fault, on the one result that has it."""
    seen, trait = fault.seen, fault.call.trait
    if not seen:
        check = "fallback" if fault.code is Code.NOT_COMPILED else "crash"
    elif fault.cause in (OVERWRITTEN, WRITTEN):
        check = "overwritten" if fault.cause == OVERWRITTEN else "written"
    elif trait is Trait.LOUD or seen.mismatch:
        check = "finite" if trait is Trait.LOUD else "type"
    else:
        is_whole = seen.error > seen.allowed.error or not is_continuous(trial.series[0][0].eager[seen.name])
        check = "whole" if is_whole else "element" if seen.share > 1 else "part"
    kind, _, place = (seen.name if seen and check != "written" else "").partition(" ")
    exact = trial.series[0][0].exact.get(seen.name if seen else "")
    return {
        "check": check,
        "result": int(place) if kind == "output" else place or None,
        "calls": MOST_ROUNDS + CONFIRMING_DRAWS
        if trait is Trait.TIMED
        else max(fault.call.number + 1, PLAIN_CALLS)
        if check in ("crash", "written", "overwritten", "type")
        else CONFIRMING_DRAWS,
        "kernels": tuple(sorted({*trial.kernels_still_run})),
        "wide": "cdouble" if torch.is_tensor(exact) and exact.is_complex() else "double",
        "rounding": trial.metric.tolerance if is_continuous(exact) else 0,
        "element": f"{trial.metric.worst_element:.3g}",
        "over_eager": OVER_EAGER,
        "huge": f"{INFINITE:g}",
        "few": FEW_ELEMENTS,
    }


def _arguments(trial: CompilerTrial, call: ServedCall) -> Iterator[tuple[str, str]]:
    """Yield each argument's name with the code that makes it for a call."""
    eager = trial.eager
    rounded = {**eager.weights.by_name, **eager.values(replace(call, number=0, loud=frozenset())).by_name}
    for name in (str(node.target) for node in arguments_of(eager.program.typed.graph)):
        if name in call.sizes:
            yield name, repr(call.sizes[name])
            continue
        tensor, low = call.first.tensor(name, HOST), rounded[name]
        is_stored = call.first.kind == "real" and tensor.shape == eager.program.arguments[name].shape
        code = f"STORED[{name!r}].clone()" if is_stored else _drawn(tensor, name in eager.original.literals)
        if tensor.is_floating_point() and (tensor.abs() >= INFINITE).any() and low.isfinite().all():
            fill = float(low.abs().max())  # the conversion keeps a mask finite
            code += f".clamp(-{fill:g}, {fill:g})"
        if name in call.loud:
            code = f"({code} * {LOUDNESS:g})"
        elif name not in call.weights and call.moves and call.is_fixed(name) and tensor.numel() > 1:
            code = f"moved({code}, call)"
        code += (
            ".to(dtype)"
            if low.dtype == trial.metric.dtype
            else f".to({low.dtype})"
            if low.dtype != tensor.dtype or low.dtype in (torch.float64, *HALF_DTYPES)
            else ""
        )
        code += f".to({str(eager.device)!r})" if eager.device != HOST and name not in eager.settings else ""
        is_strided = call.trait is Trait.STRIDED and name not in call.weights and tensor.numel() > 1
        yield name, f"{call.layout.__name__}({code})" if is_strided else code


def _drawn(tensor: torch.Tensor, is_literal: bool) -> str:
    """Give other numbers than graphnet's, with the same statistics. A miss has held on many draws, so any will do."""
    shape, dtype = list(tensor.shape), tensor.dtype
    if tensor.is_complex() and not is_literal:
        return f"(torch.randn({shape}, dtype={dtype}) * {float(tensor.abs().mean()):.4g})"
    if is_literal or tensor.numel() <= 1 or (tensor.is_floating_point() and not (tensor.abs() < INFINITE).all()):
        numbers = [float(f"{each:.7g}") if dtype == torch.float32 else each for each in tensor.flatten().tolist()]
        return f"torch.tensor({numbers}, dtype={dtype}).view({shape})"
    if not tensor.is_floating_point():
        return f"torch.randint({int(tensor.min())}, {int(tensor.max()) + 1}, {shape}, dtype={dtype})"
    values = tensor.double()
    code = f"torch.normal({float(values.mean()):.4g}, {float(values.std()):.4g}, {shape})"
    return code + (f".clamp(min={float(values.min()):.4g})" if values.min() >= 0 else "")
