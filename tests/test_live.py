"""Users' own models: capture, and the Python API."""

import json
import runpy

import pytest
import torch
from builders import (
    OVERFLOWING,
    PLAIN,
    ROOT,
    SAMPLES,
    W,
    X,
    converted,
    edited,
    files,
    parse,
    rules_file,
    run_with_python,
    save,
)
from torch._dynamo.utils import counters

from graphnet_cli import api
from graphnet_cli.capture.tracing import capture, capture_to_folder
from graphnet_cli.diagnostics import UsageError
from graphnet_cli.sample.folder import read_folder
from graphnet_cli.sample.modules import module_of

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


def sizes_of(conversion):
    return list(next(iter(conversion.check.reruns[-1].case.inputs.shapes.values())))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_dynamic_capture_passes_at_other_sizes(dtype):
    sample = capture(*models["dynamic_decoder"](), name="decoder", dynamic=True)
    assert parse(sample).constraints.examples == {"S0": 3, "S1": 10}
    assert b"1e-12" in sample["model.py"]
    assert sizes_of(converted(sample, dtype, dims={"S0": 5, "S1": 37})) == [5, 37]


def test_equal_dimensions_get_symbols_of_their_own():
    sample = capture(lambda x: x.reshape(x.shape[0] * x.shape[1]) * 2, torch.randn(6, 6), name="flat", dynamic=True)
    assert sizes_of(converted(sample, dims={"S0": 2, "S1": 9})) == [2, 9]


def test_a_capture_computes_what_the_model_does():
    model, x = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.GELU()), torch.randn(2, 4)
    sample = capture(model, {"input": x}, name="small", dynamic=False)
    records = parse(sample).records
    tensors = {name: torch.tensor(each.data).view(each.shape) if each.data else x for name, each in records.items()}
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
    with pytest.raises(UsageError, match=r"notes\.txt is not as graphnet wrote it"):
        capture_to_folder(f"{MODELS}:fourier_mixer", tmp_path, dynamic=False)


class Reader(torch.nn.Module):
    """As Hugging Face writes a model: keywords, a mask that is indexed, `torch.Size`, and a result with fields."""

    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(50, 32)
        self.blocks = torch.nn.ModuleList(torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.ReLU()) for _ in "abc")
        self.wo = torch.nn.Linear(32, 32)
        self.wo.weight.data[5] *= 2e6

    def forward(self, ids, mask=None, scale=1):
        rows, columns = torch.arange(ids.shape[0])[:, None], torch.arange(ids.shape[1])
        x = self.table(ids) * mask[rows, columns, None]
        for block in self.blocks:
            x = block(x.view(-1, 32)).view(x.size()[:-1] + (32,))  # noqa: RUF005
        return {"hidden": torch.nn.functional.layer_norm(self.wo(x), (32,)) * scale, "more": (None, ids.sum())}


def reader_inputs(*shape):
    return {"mask": torch.ones(shape, dtype=torch.int64), "ids": torch.randint(50, shape)}


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    torch.manual_seed(0)
    model, path = Reader(), tmp_path_factory.mktemp("reader") / "sample"
    save(path, capture(model, reader_inputs(4, 4) | {"scale": 1.5}, "reader", dynamic=True, with_values=True))
    return model, path


def test_dimensions_that_must_be_equal_share_a_symbol(reader):
    constraints = parse(read_folder(reader[1]).files).constraints
    assert [constraints.shape_at(name, {"S0": 2, "S1": 3}) for name in constraints.shapes] == [[2, 3], [2, 3]]


def test_a_model_comes_back_cured_and_takes_its_own_inputs(reader):
    model, path = reader
    original, inputs = api.load(path), reader_inputs(3, 7)
    expected = model(**inputs, scale=1.5)
    torch.testing.assert_close(original.module()(**inputs), expected, rtol=0, atol=0)
    half, result = api.convert(original, "fp16", keep_io_types=True, device="cpu")
    actual = half.module()(inputs["ids"], inputs["mask"], 1.5)
    assert (result.values, result.low_flops) == ("real", 0.75)
    assert 0 < (actual.hidden - expected["hidden"]).norm() < 0.01 * expected["hidden"].norm()
    assert torch.float16 in {tensor.dtype for tensor in half.module().state_dict().values()}


def test_a_module_refuses_a_call_that_it_was_not_captured_for(reader):
    module, inputs = api.load(reader[1]).module(), reader_inputs(3, 7)
    with pytest.raises(TypeError, match=r"scale was captured as 1\.5"):
        module(**inputs, scale=2)
    with pytest.raises(TypeError, match=r"captured as \(mask, ids, scale\)"):
        module(inputs["ids"])
    with pytest.raises(ValueError, match="has the shape"):
        module(inputs["ids"], torch.ones(4, 7))
    with pytest.raises(UsageError, match="--values"):
        api.load(SAMPLES / "masked_encoder").module()


@pytest.mark.parametrize(
    "damage",
    [{"inputs": 3}, {"inputs": {"ids": {"tensor": "gone"}}}, {"result": {"tensor": 9}}, {"result": {"list": 1}}],
)
def test_a_damaged_description_of_the_call_is_named(reader, tmp_path, damage):
    sample = read_folder(reader[1]).files
    info = json.loads(sample["graph_net.json"])
    info["call"] |= damage
    path = save(tmp_path / "s", sample | {"graph_net.json": json.dumps(info).encode()})
    with pytest.raises(api.SampleError, match="the key call"):
        api.load(path).module()


def test_a_module_writes_to_an_input_as_the_model_did_and_keeps_twins_apart(tmp_path):
    def accumulate(total, left, right):
        total += left @ right

    x, y, total = torch.randn(8, 8), torch.randn(8, 8), torch.zeros(8, 8)
    sample = api.load(save(tmp_path / "s", capture(accumulate, (total, x, x), "s", dynamic=False, with_values=True)))
    assert api.convert(sample, "fp16", device="cpu")[0].module()(total, x, y) is None
    torch.testing.assert_close(total, x @ y, atol=0.02, rtol=0.01)


def test_a_finding_names_its_module_and_an_override_can_match_it(reader, tmp_path):
    original = api.load(reader[1])
    assert "in the module wo" in api.convert(original, "fp16", repair=False, device="cpu")[1].notes
    text = """
    overrides:
      - {module: [wo, blocks.1], node: [layer_norm], precision: float32}
      - {sample: s*, module: w0, precision: low}
    """
    _, result = api.convert(original, "fp16", rules=rules_file(tmp_path, text), repair=False, device="cpu")
    assert (result.verdict, result.low_flops) == ("passed", 0.5)
    assert any(note.startswith("no module is named w0") for note in result.notes)


def test_a_dataset_graph_has_its_modules_in_the_names_of_its_weights():
    name = "L_self_modules_block_modules_7_modules_Dense_Relu_modules_wo_parameters_weight_"
    graph = parse(files(f"t = {name}.t()\ny = x @ t\nz = y.relu()\nreturn (z,)", x=X, **{name: W})).graph
    assert list(map(module_of, graph.nodes)) == [None, *["block.7.Dense_Relu.wo"] * 3, None, None]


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
