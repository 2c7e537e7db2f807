"""Users' own models: capture, the torch.compile backend, and the Python API."""

import copy
import runpy

import pytest
import torch
from builders import OVERFLOWING, PLAIN, ROOT, SAMPLES, converted, edited, parse, run_with_python, save
from torch._dynamo.utils import counters

from graphnet_cli import api
from graphnet_cli.diagnostics import UsageError
from graphnet_cli.live.capture import capture, capture_to_folder
from graphnet_cli.sample.folder import read_folder

MODELS = ROOT / "examples/models.py"
models = runpy.run_path(str(MODELS))


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()
    counters.clear()


@pytest.mark.parametrize("path", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
def test_our_samples_are_captures_of_our_models(path, tmp_path):
    capture_to_folder(f"{MODELS}:{path.name}", tmp_path / "again", dynamic=path.name.startswith("dynamic"))
    kept, again = (parse(read_folder(folder).files) for folder in (path, tmp_path / "again"))
    assert [record.shape for record in kept.records.values()] == [record.shape for record in again.records.values()]
    assert [node.target for node in kept.graph.nodes if node.op == "call_method"] == [
        node.target for node in again.graph.nodes if node.op == "call_method"
    ]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_dynamic_capture_passes_at_other_sizes(dtype):
    sample = capture(*models["dynamic_decoder"](), name="decoder", dynamic=True)
    assert parse(sample).constraints.examples == {"S0": 3, "S1": 10}
    assert [record.data for record in parse(sample).records.values()][:2] == [[3], [10]]
    assert b"1e-12" in sample["model.py"]
    assert list(converted(sample, dtype, dims={"S0": 5, "S1": 37}).original.inputs.sizes.values()) == [5, 37]


def test_equal_dimensions_get_symbols_of_their_own():
    sample = capture(lambda x: x.reshape(x.shape[0] * x.shape[1]) * 2, torch.randn(6, 6), name="flat", dynamic=True)
    assert list(converted(sample, dims={"S0": 2, "S1": 9}).original.inputs.sizes.values()) == [2, 9]


def test_a_capture_computes_what_the_model_does():
    model, x = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.GELU()), torch.randn(2, 4)
    sample = capture(model, {"input": x}, name="small", dynamic=False)
    tensors = {name: torch.tensor(record.data).view(record.shape) for name, record in parse(sample).records.items()}
    torch.testing.assert_close(run_with_python(sample, tensors)[0], model(x), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "def f(x):\n    return x.sin() if x.sum() > 0 else x\ndef make(): return f, torch.ones(2)",
            r"graph break at .*mine.py:3",
        ),
        ("def make(): return 1 / 0", r"ZeroDivisionError at .*mine.py:2"),
        ("def make(): return torch.nn.ReLU()", r"must return \(module, inputs\)"),
        ("def maker(): pass", "did you mean 'maker'"),
    ],
)
def test_what_cannot_be_captured_is_a_clear_error(source, message, tmp_path):
    (tmp_path / "mine.py").write_text(f"import torch\n{source}")
    with pytest.raises(UsageError, match=message):
        capture_to_folder("mine.py:make", tmp_path / "out", dynamic=False)
    assert not (tmp_path / "out").exists()


def test_capture_replaces_nothing_but_a_sample(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UsageError, match="holds more than a sample"):
        capture_to_folder(f"{MODELS}:fourier_mixer", tmp_path, dynamic=False)


def error(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize(("dtype", "tolerance"), [("bf16", 0.05), (torch.float16, 0.01)])
@torch.no_grad()
def test_one_compilation_serves_three_lengths_and_leaves_the_model_alone(dtype, tolerance):
    model = models["DynamicDecoder"]().eval()
    before = copy.deepcopy(model.state_dict())
    compiled = torch.compile(model, backend="graphnet", dynamic=True, options={"dtype": dtype})
    for length in (10, 23, 37):
        ids = torch.randint(500, (3, length))
        assert compiled(ids).dtype == torch.float32
        assert tolerance / 1000 < error(compiled(ids), model(ids)) < tolerance
    assert counters["stats"]["unique_graphs"] == 1
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.weight.mul_(3),
        lambda layer: layer.weight[5, 3].add_(50),
        lambda layer: layer.weight.data.mul_(3),
        lambda layer: setattr(layer.weight, "data", torch.randn(16, 16)),
        lambda layer: setattr(layer, "weight", torch.nn.Parameter(torch.randn(16, 16))),
    ],
)
@torch.no_grad()
def test_the_backend_notices_a_changed_parameter(change):
    layer, x = torch.nn.Linear(16, 16), torch.randn(4, 16)
    compiled = torch.compile(layer, backend="graphnet")
    earlier = compiled(x)
    change(layer)
    assert error(compiled(x), layer(x)) < 0.05 < error(earlier, layer(x))


def test_the_backend_keeps_writes_to_inputs():
    def accumulate(total, x):
        total += x @ x
        return total

    total = torch.zeros(4, 4)
    torch.compile(accumulate, backend="graphnet")(total, torch.ones(4, 4))
    assert torch.equal(total, torch.full((4, 4), 4.0))


@pytest.mark.parametrize(("rules", "is_rounded"), [("default", True), ("conservative", False)])
@torch.no_grad()
def test_the_backend_follows_rules(rules, is_rounded):
    model, ids = torch.nn.Embedding(9, 8), torch.arange(9)
    assert (
        torch.equal(torch.compile(model, backend="graphnet", options={"rules": rules})(ids), model(ids)) != is_rounded
    )


def test_the_api_loads_converts_validates_and_saves(tmp_path):
    original = api.load(save(tmp_path / "loud", OVERFLOWING))
    nothing, failure = api.convert(original, torch.float16, repair=False, device="cpu")
    assert (nothing, failure.verdict, failure.code) == (None, api.Verdict.FAILED, "non-finite")
    half, _ = api.convert(original, "fp16", device="cpu")
    half.save(tmp_path / "half")
    assert api.validate(api.load(tmp_path / "half"), against=original, device="cpu").verdict == "passed"
    with pytest.raises(FileExistsError):
        half.save(tmp_path / "loud")
    with pytest.raises(api.UsageError, match="S0"):
        api.validate(original, dims={"S0": 2})
    with pytest.raises(api.SampleError, match=r"model\.py:1"):
        api.load(save(tmp_path / "bad", edited(PLAIN, "import torch", "import os")))
