"""A halved model is right wherever it is used, and making one leaves the model and the process as they were."""

import copy
import dataclasses
import runpy
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from builders import ROOT
from live_models import Layers, Squares, error, projection, stored_dtypes
from processes import invoke_verbatim
from torch import nn, randn
from torch.nn import functional
from torch.nn.attention.flex_attention import flex_attention
from torch.utils.checkpoint import checkpoint

from graphnet_cli import api


@pytest.fixture(autouse=True)
def for_inference():
    with torch.no_grad():
        yield


class Chain(Layers):
    def forward(self, x):
        return self.third(self.second(self.first(x).relu()) @ self.first.weight.to(x.dtype)).type_as(self.third.weight)

    def transposed(self, x):
        return (x.to(self.second.weight.dtype) + 1e-4) @ self.second.weight.T


@pytest.fixture(scope="module")
def chain():
    torch.manual_seed(0)
    model = Chain().eval()
    return model, api.half(model, [randn(8, 16)], "fp16")[0]


def faint_gradient(model, x):
    """It is below float16's range all the way back."""
    with torch.enable_grad():
        x = x.clone().requires_grad_()
        return torch.autograd.grad(1e-9 * checkpoint(model, x, use_reentrant=False).sum(), x)[0]


def written(write):
    def use(model, x):
        write(model.second.weight)
        return model(x)

    return use


def assigned(model, x):
    model.load_state_dict(copy.deepcopy(model.state_dict()), assign=True)
    return model(x)


def moved_after_use(model, x):
    with torch.enable_grad():
        held = torch.compile(model, backend="eager")(x)
    return held + model.to("cpu")(x)


def under(context):
    def use(model, x):
        with context():
            return model(x).float()

    return use


USES = {
    "another method": lambda model, x: model.transposed(x),
    "backward through a checkpoint": faint_gradient,
    "script": lambda model, x: torch.jit.script(model)(x),
    "trace": lambda model, x: torch.jit.trace(model, x)(x),
    "vmap": lambda model, x: torch.vmap(model)(x),
    "inference mode": under(torch.inference_mode),
    "autocast": under(lambda: torch.autocast("cpu", torch.float16)),
    "added to": written(lambda weight: weight.data.add_(0.5)),
    "a row set": written(lambda weight: weight.data[3].fill_(2)),
    "rebound": written(lambda weight: setattr(weight, "data", weight.data.flip(0))),
    "transposed in place": written(lambda weight: weight.t_()),
    "assigned": assigned,
    "moved": moved_after_use,
    "doubled": lambda model, x: model.double()(x.double()),
    "numpy": lambda model, x: (
        torch.tensor(model.first.weight.detach().numpy()) + torch.tensor(model.third.weight.tolist())
    ),
}


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("name", USES)
def test_a_use_gives_what_it_gives_on_the_model(name, chain):
    (model, half), x = copy.deepcopy(chain), randn(5, 16)
    expected, actual = USES[name](model, x), USES[name](half, x)
    assert actual.dtype == expected.dtype and error(actual, expected) < 0.003
    assert {tensor.dtype for tensor in half.state_dict().values()} == {
        torch.float64 if name == "doubled" else torch.half
    }


def test_a_clone_of_a_weight_has_all_its_digits(chain):
    weight = chain[1].first.weight
    assert error(weight.clone().add_(1e-4) - weight, torch.full((16, 16), 1e-4)) < 0.01


def test_torchs_fast_path_is_what_is_judged():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 64, batch_first=True), 2).eval()
    call = {"src": randn(3, 6, 16), "src_key_padding_mask": torch.arange(6) >= torch.tensor([[6], [4], [2]])}
    with warnings.catch_warnings(action="ignore"):  # of nested tensors
        half, result = api.half(model, [call], "fp16")
        assert not half(**call)[2, 2:].any()
    assert result.error == pytest.approx(error(half(**call), model(**call)), rel=0.2)
    assert result.low_flops == pytest.approx(2 / 3)  # its fused attention is wide


@pytest.mark.skipif(not hasattr(functional, "grouped_mm"), reason="torch has no grouped matmul for the CPU")
def test_experts_of_a_grouped_matmul_go_low():
    class Experts(nn.Module):
        def __init__(self):
            super().__init__()
            self.experts = nn.Parameter(randn(2, 16, 16))

        def forward(self, x):
            return functional.grouped_mm(x, self.experts.mT, offs=torch.tensor([3, 8], dtype=torch.int32))

    half, result = api.half(Experts(), [randn(8, 16)], "fp16")
    assert (stored_dtypes(half, "experts"), result.low_flops) == ([torch.float16], 1)


class Routes(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.usual, self.rare = nn.Embedding(20, 16), projection(), projection(2e4)

    def forward(self, ids, is_rare=False):
        hidden = self.table(ids)
        return 50 * self.rare(50 * hidden) @ self.table.weight.T if is_rare else self.usual(hidden)


def test_matmuls_that_no_example_reaches_cannot_overflow_and_the_cure_gives_the_same_copy():
    model, ids = Routes(), torch.arange(20)
    half, result = api.half(model, [ids], "fp16")
    assert result.notes == ("no example reaches the matmuls of rare, so they run in float32",)
    assert [step.nodes for step in result.repairs] == [("rare.weight/matmul",)]
    assert result.bytes == result.original_bytes / 2 and error(half(ids, True), model(ids, True)) < 0.003
    Path("cure.yaml").write_text(result.cure)
    again = api.half(model, [], "fp16", rules="cure.yaml")[0]
    assert all(torch.equal(again(ids, is_rare), half(ids, is_rare)) for is_rare in (False, True))


def test_weights_that_torchscript_reads_stay_as_they_were():
    with warnings.catch_warnings(action="ignore"):
        model = nn.Sequential(projection(), torch.jit.script(projection()))
    half, result = api.half(model, [randn(8, 16)], "fp16")
    assert (stored_dtypes(half, "0.weight", "1.weight"), result.low_flops) == ([torch.float16, torch.float32], 0.5)


def test_a_result_with_slots_is_judged_and_one_that_cannot_be_read_is_named():
    @dataclasses.dataclass(slots=True)
    class Extra:
        value: object

    class Returns(Layers):
        def forward(self, x):
            return self.second(self.first(x)), Extra(self.make(x))

    model, x = Returns(), randn(8, 16)
    model.make = lambda x: model.third(x + 500) - model.third(x * 0 + 500)
    half, result = api.half(model, [x], "bf16")
    assert result.verdict == "passed" and error(half(x)[1].value, model(x)[1].value) < 0.01
    model.make = lambda x: (row for row in x)
    result = api.half(model, [x], "bf16")[1]
    assert result.code == "not-compared" and "result[1].value of example 0 is of type generator" in result.message


def test_a_lambda_that_closes_over_the_model_serves_the_copy_and_a_global_is_refused():
    class Closes(Layers):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(16)
            self.steps = [lambda x: self.norm(self.first(x)), lambda x, layer=self.second: layer(x)]

        def forward(self, x):
            return self.steps[1](self.steps[0](x))

    model, x = Closes(), randn(8, 16)
    half, result = api.half(model, [x], "fp16")
    half(x)
    assert result.low_flops == 1 and half.norm.running_mean.any()
    model.steps[0] = eval("lambda x: norm(x)", {"norm": model.norm})
    with pytest.raises(api.UsageError, match="writes to the model itself"):
        api.half(model, [x], "fp16")
    assert not model.norm.running_mean.any() and not model.norm.num_batches_tracked


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_compiled_functions_of_the_model_are_still_compiled_afterwards():
    graphs = []

    class Attends(Layers):
        squash = staticmethod(torch.compile(lambda x: x.tanh(), backend=lambda graph, _: graphs.append(1) or graph))

        def forward(self, x):
            keys = self.squash(self.first(x))
            return self.second(flex_attention(keys, keys, keys))

    model, x = Attends(), randn(1, 1, 8, 16)
    half, _ = api.half(model, [x], "fp16")
    assert 0 < error(half(x), model(x)) < 0.003 and graphs == [1]


def test_calls_from_several_threads_leave_the_process_as_it_was():
    models, x = [Squares() for _ in range(6)], randn(4, 16)
    before = list(warnings.filters), torch.get_rng_state().tolist()
    with ThreadPoolExecutor(3) as pool:
        assert {row.verdict for _, row in pool.map(lambda model: api.half(model, [x], "fp16"), models)} == {"passed"}
    assert (warnings.filters, torch.get_rng_state().tolist()) == before


def test_the_cure_and_the_weights_of_an_earlier_release_give_the_same_model():
    folder = ROOT / "tests/stored/124887b/half"
    saved, build = torch.load(folder / "halved.pt"), runpy.run_path(str(folder / "models.py"))["Tagger"]
    half, _ = api.half(build().eval(), [], "fp16", rules=folder / "cure/repairs.yaml")
    half.load_state_dict(saved["state_dict"])
    torch.testing.assert_close(half.state_dict(), saved["state_dict"], rtol=0, atol=0)
    assert error(half(saved["ids"]), saved["result"]) < 0.003


class Magnifies(Layers):
    def forward(self, x):
        return (40 * self.third(self.second(self.first(x)))).sin()


def magnifies():
    return Magnifies(), randn(64, 16)


def with_a_metric():
    return *magnifies(), lambda want, got: (got.square().mean() - want.square().mean()).abs()


class KeptWide(Squares):
    _keep_in_fp32_modules = ("second",)

    def forward(self, x):
        return self.second(self.first(x).float().square())


def as_transformers_loads_it():
    return KeptWide(300), randn(8, 16)


def command(function, *flags):
    status, printed = invoke_verbatim("half", f"{__file__}:{function}", "--out", "out", *flags)
    return status, " ".join(printed.split())


def test_the_command_suggests_autocasts_error_names_files_and_takes_a_metric():
    status, printed = command("magnifies", "--dtype", "bf16")
    assert status == 1 and "use --tolerance autocast, under which it passes" in printed and " at line " not in printed
    assert command("with_a_metric", "--dtype", "bf16")[0] == 0


def test_the_command_says_when_a_plain_cast_will_do_and_keeps_another_models_cure():
    status, printed = command("as_transformers_loads_it", "--dtype", "fp16")
    assert status == 0 and "You may not need graphnet" in printed and "peak, MB" in printed
    assert "second.weight" in printed and "needs no repair" not in printed
    cure = Path("out/repairs.yaml").read_text()
    status, printed = command("with_a_metric", "--dtype", "fp16")
    assert (status, "holds the cure of" in printed, Path("out/repairs.yaml").read_text()) == (2, True, cure)
    Path("out/repairs.yaml").write_text((ROOT / "tests/stored/124887b/half/cure/repairs.yaml").read_text())
    assert "holds the cure of another model" in command("with_a_metric", "--dtype", "fp16")[1]
