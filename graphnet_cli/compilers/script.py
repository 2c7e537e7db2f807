"""`repro.py`: a compiler's failure on a small sample, as one file that needs nothing of graphnet."""

from collections.abc import Iterator

import torch
from jinja2 import Environment, PackageLoader, StrictUndefined

from graphnet_cli.compilers.backends import PROVIDERS, file_and_function
from graphnet_cli.compilers.comparison import OVER_EAGER, one_rounding
from graphnet_cli.compilers.native import placed_graph
from graphnet_cli.compilers.trial import DRAWS
from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.case import Case
from graphnet_cli.inputs.cases import cases_of
from graphnet_cli.inputs.typed_sample import TypedSample, prepare, prepare_as_recorded
from graphnet_cli.reduction.destination import ORIGINAL
from graphnet_cli.results import Result
from graphnet_cli.run.placement import HOST, settings_of
from graphnet_cli.sample.folder import VALUES
from graphnet_cli.sample.infinity import INFINITE
from graphnet_cli.sample.model_printer import print_model
from graphnet_cli.sample.sample import Sample, arguments_of
from graphnet_cli.verify.static.structure import written_arguments


def print_script(sample: Sample, against: Sample, row: Result, compiler: str, seed: int, device: torch.device) -> str:
    """Text from a sample enters it only as our printer's graph, or through `repr`."""
    original = prepare_as_recorded(against)
    converted = prepare(sample, original.binding, {}).program
    case = cases_of(original, seed)[0]
    file, function = file_and_function(compiler) or (None, None)
    environment = Environment(
        loader=PackageLoader("graphnet_cli.compilers", "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["repr"] = ascii
    return environment.get_template("repro.py.jinja").render(
        seen=f"{row.code} with torch {torch.__version__}: {row.message}",
        compiler=compiler,
        provider=PROVIDERS.get(compiler),
        file=file and str(file.resolve()),
        function=function,
        device=str(device),
        draws=1 if against.values else DRAWS,
        over_eager=OVER_EAGER,
        rounding=one_rounding(getattr(torch, row.dtype)),
        infinite=INFINITE,
        classes=[_class("Converted", converted, device), _class("Original", original.program, device)],
        stored=f"{ORIGINAL}/{VALUES}" if against.values else None,
        arguments=list(_arguments(original, converted, case.varied(row.scale or 1.0) or case, device)),
        written=[str(node.target) for node in written_arguments(converted.typed)],
        orders=[[str(node.target) for node in arguments_of(each.graph)] for each in (sample, against)],
    )


def _class(name: str, program: Program, device: torch.device) -> str:
    return f"class {name}" + print_model(placed_graph(program.typed, device)).partition("class GraphModule")[2].rstrip()


def _arguments(
    original: TypedSample, converted: Program, case: Case, device: torch.device
) -> Iterator[tuple[str, str, torch.dtype | None]]:
    """Each one's name, the code that makes it for the original, and its dtype in the conversion if that differs."""
    settings = settings_of(original.typed)
    for name, size in case.sizes.items():
        yield name, repr(size), None
    for name in original.inputs.records:
        tensor, dtype = case.tensor(name, HOST), converted.dtype_of(name)
        code = f"stored[{name!r}]" if original.sample.values else _drawn(tensor, name in original.program.literals)
        is_moved = device != HOST and name not in settings
        yield name, code + ".to(DEVICE)" * is_moved, dtype if dtype != tensor.dtype else None


def _drawn(tensor: torch.Tensor, is_literal: bool) -> str:
    """Other numbers than graphnet's, with the same statistics. A miss was confirmed on many draws, so any will do."""
    shape, dtype = list(tensor.shape), tensor.dtype
    if tensor.is_complex() and not is_literal:
        return f"torch.randn({shape}, dtype={dtype}) * {float(tensor.abs().mean()):.4g}"
    if is_literal or tensor.numel() <= 1 or (tensor.is_floating_point() and not (tensor.abs() < INFINITE).all()):
        return f"torch.tensor({tensor.flatten().tolist()}, dtype={dtype}).view({shape})"
    if not tensor.is_floating_point():
        return f"torch.randint({int(tensor.min())}, {int(tensor.max()) + 1}, {shape}).to({dtype})"
    values = tensor.double()
    code = f"normal({shape}, mean={float(values.mean()):.4g}, std={float(values.std()):.4g})"
    code += f".clamp(min={float(values.min()):.4g})" if values.min() >= 0 else ""
    return code + f".to({dtype})" * (dtype != torch.float32)
