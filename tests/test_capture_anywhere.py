"""A capture suits GraphNet's own validator, and is the same under any default device."""

import runpy
from pathlib import Path

import pytest
import torch
from builders import CPU, ROOT, SAMPLES, parse, run_with_python, tree

from graphnet_cli import api
from graphnet_cli.capture.tracing import capture, capture_to_folder
from graphnet_cli.inputs.cases import cases_of
from graphnet_cli.inputs.typed_sample import prepare_as_recorded
from graphnet_cli.sample.folder import CONSTRAINTS, VALUES, WEIGHTS, read_folder

EARLIER = ROOT / "tests/stored/size-arguments"


def traces_as_one_graph(sample):
    """As GraphNet's validator asks, which passes every record as a tensor, sizes too."""
    typed, scope = prepare_as_recorded(parse(sample)), {}
    exec(sample["model.py"], scope)
    tensors = {name: cases_of(typed, 0)[0].tensor(name, CPU) for name in typed.inputs.records}
    tensors |= {name: torch.tensor(size) for name, size in typed.inputs.sizes.items()}
    try:
        found = torch._dynamo.explain(scope["GraphModule"]())(**tensors)
    except torch._dynamo.exc.TorchDynamoException:
        return False
    return (found.graph_count, found.break_reasons) == (1, [])


def test_graphnets_validator_accepts_a_dynamic_capture():
    assert traces_as_one_graph(read_folder(SAMPLES / "dynamic_decoder").files)
    assert traces_as_one_graph(capture(*runpy.run_path(EARLIER / "models.py")["flat"](), "flat", dynamic=True))
    assert not traces_as_one_graph(read_folder(EARLIER / "flat").files)


def test_sizes_are_read_off_the_inputs_and_a_number_that_is_no_size_is_a_literal():
    def model(x, y, count):
        rows = x.shape[0]
        return (x.mul_(2) + y)[: rows - 1, :count].reshape((rows - 1) * count), y.shape[1]

    sample = capture(model, (torch.randn(3, 5), torch.randn(3, 5), 2), "model", dynamic=True)
    assert list(parse(sample).records) == ["L_x_", "L_y_"]
    x, y = torch.randn(6, 9), torch.randn(6, 9)
    assert torch.equal(run_with_python(sample, {"L_x_": x.clone(), "L_y_": y})[0], model(x, y, 2)[0])


def test_a_capture_whose_sizes_are_arguments_still_converts_and_runs_at_other_sizes():
    torch.manual_seed(0)
    model, x = runpy.run_path(EARLIER / "models.py")["flat"]()[0], torch.randn(5, 7, 4)
    half, result = api.convert(api.load(EARLIER / "flat"), "fp16", device="cpu", dims={"S1": 9})
    assert result.verdict == "passed"
    torch.testing.assert_close(half.module()(x).float(), model(x), rtol=0, atol=0.02)


MODEL = """
import torch
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 4)
        self.register_buffer("seen", torch.zeros(4, 2)[:, 0])
    def forward(self, x, mask):
        self.seen.add_(1)
        return self.layer(x) * mask[torch.arange(x.shape[0], device=x.device)]
def make():
    model, inputs = Model(), (torch.randn(3, 4), torch.randn(3, 1))
    torch.set_default_device({!r})
    return model.to({!r}), [each.to({!r}) for each in inputs]
"""


@pytest.fixture
def default_device_put_back():
    yield
    torch.set_default_device(None)


@pytest.mark.usefixtures("default_device_put_back")
@pytest.mark.parametrize(("default", "own"), [("meta", "cpu"), pytest.param("cuda", "cuda", marks=pytest.mark.cuda)])
def test_the_default_device_of_the_users_program_changes_nothing(default, own):
    found = []
    for device in (None, default):
        Path(f"{device}.py").write_text(MODEL.format(device, own, own))
        capture_to_folder(f"{device}.py:make", Path(str(device)), dynamic=True, with_values=True)
        half, result = api.convert(api.load(str(device)), "fp16", device="cpu")
        half.save(f"{device}-half")
        # Not model.py, since under a default device Dynamo spells `x * y` as `x.mul(y)`.
        folders = map(tree, (Path(str(device)), Path(f"{device}-half")))
        found.append([result.verdict, *(files[name] for files in folders for name in (VALUES, WEIGHTS, CONSTRAINTS))])
    assert found[0] == found[1]
    assert torch.get_default_device().type == default
