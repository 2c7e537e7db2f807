"""Tiny samples written as text, and ways to convert and run them that share no code with the product's runtime."""

import json
import math
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch

from graphnet_cli.options import Options
from graphnet_cli.pipeline.convert import convert_sample
from graphnet_cli.pipeline.validate import validate_sample
from graphnet_cli.rules.loader import load_rules
from graphnet_cli.rules.resolved import check_rules
from graphnet_cli.run.session import inference_session
from graphnet_cli.sample.folder import Folder, write_folder
from graphnet_cli.sample.model_printer import print_model
from graphnet_cli.sample.sample import parse_sample

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "samples"
CPU, GPU = torch.device("cpu"), torch.device("cuda:0")
BF16, FP16, FP32 = "bfloat16", "float16", "float32"
FIRST_LINE = 7  # of a body in model.py


def tensor(*shape, dtype=FP32, mean=0.0, std=1.0, data=None, **more):
    fields = {"shape": list(shape), "dtype": f"torch.{dtype}", "device": "cpu", "mean": mean, "std": std}
    return fields | {"data": data} | more


def size(value):
    return tensor(dtype="int64", mean=None, std=None, data=[value], annotation="torch.SymInt")


def weight(*shape, **fields):
    return tensor(*shape, annotation="torch.nn.Parameter", **fields)


X, W = tensor(4, 16), tensor(16, 16, std=0.25)


def files(body, constraints="", **arguments):
    """`F.` stands for torch.nn.functional. Without arguments, the graph takes `x` and `w`."""
    arguments = arguments or {"x": X, "w": W}
    signature = ", ".join(f"{name}: {fields.get('annotation', 'torch.Tensor')}" for name, fields in arguments.items())
    model = (
        "import torch\nfrom torch import device, inf\n\n\nclass GraphModule(torch.nn.Module):\n"
        f"    def forward(self, {signature}):\n"
        + textwrap.indent(re.sub(r"\bF\.", "torch.nn.functional.", textwrap.dedent(body).strip()), " " * 8)
        + "\n"
    )
    weights = "".join(
        f"class Meta_{name}:\n    name = {name!r}\n"
        + "".join(f"    {key} = {_literal(value)}\n" for key, value in fields.items() if key != "annotation")
        for name, fields in arguments.items()
    )
    texts = {
        "model.py": model,
        "weight_meta.py": weights,
        "input_meta.py": "",
        "input_tensor_constraints.py": constraints,
        "graph_net.json": '{"framework": "torch"}',
        "graph_hash.txt": "0" * 64,
    }
    return {name: text.encode() for name, text in texts.items()}


def _literal(value):
    return f'float("{value}")' if value in (math.inf, -math.inf) else repr(value)


def constraints(examples, relations="", **shapes):
    return (
        "from sympy import Symbol, Eq\n"
        + "".join(f"{symbol} = Symbol('{symbol}')\n" for symbol in examples)
        + f"dynamic_dim_constraint_symbol2example_value = {{{', '.join(f'{s}: {n}' for s, n in examples.items())}}}\n"
        + f"dynamic_dim_constraint_relations = [{relations}]\n"
        + f"dynamic_dim_constraint_input_shapes = [{', '.join(f'([{s}], {n!r})' for n, s in shapes.items())}]\n"
    )


PLAIN = files("h = F.linear(x, w)\ny = F.relu(h)\nreturn (y,)")
OVERFLOWING = files(
    "h = F.linear(x, w)\ng = F.linear(h, w)\nloud = F.linear(g, u)\ny = F.layer_norm(loud, (16,))\nreturn (y,)",
    x=tensor(4, 16, std=100.0),
    w=W,
    u=tensor(16, 16, std=1000.0),
)


def deep_network(layers, std, activation="tanh", make=weight):
    body = "".join(f"x = torch.{activation}(x @ w{at})\n" for at in range(layers)) + "return (x,)"
    return files(body, x=tensor(8, 32), **{f"w{at}": make(32, 32, std=std) for at in range(layers)})


def edited(sample, old, new, file="model.py"):
    assert old.encode() in sample[file]
    return sample | {file: sample[file].replace(old.encode(), new.encode(), 1)}


def parse(sample):
    return parse_sample(Folder("sample", sample))


def save(path, sample):
    write_folder(path, sample)
    return path


def convert(sample, dtype=BF16, rules="default", **options):
    with inference_session():
        resolved = check_rules(load_rules(rules))
        return convert_sample("sample", parse(sample), [dtype], resolved, Options(**options), CPU)[0]


def converted(sample, dtype=BF16, rules="default", **options):
    """A conversion that must pass its rerun without repair."""
    conversion = convert(sample, dtype, rules, repair=False, **options)
    assert conversion.result.verdict == "passed", conversion.result
    return conversion


def validate(sample, against=None, **options):
    with inference_session():
        return validate_sample("sample", parse(sample), against and parse(against), Options(**options), CPU)[0]


def gpu_computes():
    """A stand-in for the CUDA runtime checks dtypes and devices but computes nothing, and must not be believed."""
    return torch.ones(2, device="cuda").sum().item() == 2


def skip_unless_the_gpu_computes():
    if not gpu_computes():
        pytest.skip("this stand-in for the CUDA runtime computes no values")


def rows_on_the_gpu(sample):
    with torch.no_grad():
        conversions = convert_sample("a", sample, [BF16, FP16], check_rules(load_rules("default")), Options(), GPU)
    return [conversion.result for conversion in conversions]


def dtypes(conversion):
    """The dtype of each float variable, as inferred from the converted graph."""
    calls = conversion.candidate.typed.calls
    return {node.name: str(call.dtype).removeprefix("torch.") for node, call in calls.items() if call.dtype}


def code_of(conversion):
    return print_model(conversion.candidate.rewritten.graph)


def wide(conversion):
    return {name for name, dtype in dtypes(conversion).items() if dtype == FP32}


def casts(conversion):
    return [cast.name for added in conversion.candidate.rewritten.casts.values() for cast in added]


def run_with_python(sample, tensors):
    """As GraphNet's loader does."""
    scope = {}
    exec(sample["model.py"].decode(), scope)
    return scope["GraphModule"]()(**tensors)


def rules_file(folder, text, name="rules.yaml"):
    (folder / name).write_text("version: 1\nextends: default\n" + textwrap.dedent(text))
    return folder / name


def command(*arguments):
    return [sys.executable, "-m", "graphnet_cli", *map(str, arguments)]


def graphnet(*arguments, **settings):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=600, check=False, **settings)


def rows(report):
    return json.loads(Path(report).read_text())["samples"]


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
