"""`api.half` and `graphnet half`."""

import copy
import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from builders import rules_file
from live_models import HARMLESS_AT_FIRST, KeepsAnAverage, Layers, Squares, error, stored_dtypes, worst_error
from processes import invoke_verbatim
from torch import nn, randn
from torch.nn import functional

from graphnet_cli import api


@pytest.fixture(autouse=True)
def for_inference():
    torch.compiler.reset()
    with torch.no_grad():
        yield


class Decoder(nn.Module):
    """With tied weights, a cache, code that asks a weight for its dtype, and one block that overflows float16."""

    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(50, 16), nn.Linear(16, 50, bias=False)
        self.head.weight = self.table.weight
        self.blocks = nn.ModuleList([Squares(), Squares(3000)])

    def forward(self, ids, cache=None):
        hidden = self.table(ids)
        hidden = hidden.to(self.head.weight.dtype)
        for block in self.blocks:
            hidden = block(hidden)
        seen = hidden if cache is None else torch.cat([cache, hidden], 1)
        return {"logits": self.head(functional.scaled_dot_product_attention(hidden, seen, seen)), "cache": seen}


def ids(length):
    return torch.randint(50, (2, length))


@pytest.fixture(scope="module")
def halved():
    torch.manual_seed(0)
    model = Decoder().eval()
    return model, *api.half(model, [ids(6), {"ids": ids(1), "cache": randn(2, 3, 16)}], "fp16")


def test_it_is_the_users_class_with_its_weights_in_half_but_for_the_cure(halved):
    model, half, result = halved
    assert (type(half), result.verdict) == (Decoder, "passed")
    assert [
        step.nodes for step in result.repairs if "reach" in step.reason
    ] and result.bytes < 0.6 * result.original_bytes
    wide = [name for name, weight in half.state_dict().items() if weight.dtype != torch.float16]
    assert wide == ["blocks.1.second.weight"] and half.head.weight is half.table.weight
    assert {weight.dtype for weight in model.parameters()} == {torch.float32} and "forward" not in vars(model)
    assert list(inspect.signature(half.forward).parameters) == ["ids", "cache"]


def loaded(half):
    fresh = api.half(Decoder(), [ids(4)], "fp16")[0]
    fresh.load_state_dict(half.state_dict())
    return fresh


def exported(half):
    return torch.export.export(half, (ids(5),), dynamic_shapes=({1: torch.export.Dim.DYNAMIC},)).module()


@pytest.mark.parametrize(
    "again",
    [
        *(copy.deepcopy, loaded, exported, lambda half: half.forward, lambda half: half.to("cpu")),
        lambda half: pickle.loads(pickle.dumps(half)),
        lambda half: torch.compile(half, backend="aot_eager", fullgraph=True),
    ],
)
def test_it_can_be_shipped(halved, again):
    (model, half, _), x = halved, ids(9)
    logits = again(half)(x)["logits"]
    assert logits.dtype == torch.float32 and 0 < error(logits, model(x)["logits"]) < 0.01
    assert error(logits, half(x)["logits"]) < 1e-3


def test_it_compiles_across_graph_breaks_and_block_by_block():
    model, x = nn.Sequential(Squares(breaks=True), Squares(3000, breaks=True)), randn(8, 16)
    half, _ = api.half(model, [x], "fp16")
    assert torch.equal(torch.compile(half, backend="eager")(x), half(x))
    model = nn.Sequential(Squares(), Squares(3000))
    half, _ = api.half(model, [x], "fp16")
    expected = half(x)
    half[1].compile(backend="aot_eager")
    assert torch.equal(half(x), expected)


def test_a_part_can_be_called_alone_and_threads_do_not_meet(halved):
    (model, half, _), x = halved, randn(8, 16)
    assert 0 < error(half.blocks[1](x), model.blocks[1](x)) < 0.01
    batches = [ids(length) for length in range(2, 42)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(half, batches))
    assert all(torch.equal(got["logits"], half(x)["logits"]) for got, x in zip(together, batches, strict=True))


@pytest.mark.parametrize("build", HARMLESS_AT_FIRST)
def test_the_plan_does_not_lean_on_the_example(build):
    assert 1e-4 < worst_error(build, lambda model: api.half(model, model.calls()[:1], "bf16")[0]) < 0.01


def test_checking_leaves_no_trace_even_of_a_write_to_a_weight():
    class Writes(KeepsAnAverage):
        def forward(self, x):
            self.third.weight.data.mul_(0.5)
            return functional.dropout(self.third(super().forward(x.mul_(2))))

    model, x = Writes(), randn(2, 16)
    before = copy.deepcopy((model.state_dict(), x, torch.get_rng_state()))
    half, result = api.half(model, [x, x], "bf16")
    assert result.verdict == "passed"
    torch.testing.assert_close((model.state_dict(), x, torch.get_rng_state()), before, rtol=0, atol=0)
    assert torch.equal(half.average, model.average) and torch.equal(half.third.weight, model.third.weight)
    assert half.third.weight.data_ptr() != model.third.weight.data_ptr()


def test_a_branch_that_no_example_took_has_low_matmuls_and_all_else_as_it_was():
    class Branches(Layers):
        def __init__(self):
            super().__init__()
            self.positions = nn.Parameter(1000 * randn(8, 16))

        def forward(self, x):
            return self.first(x) if x.sum() > 0 else (x @ self.second.weight.T) * self.positions.sin()

    model, x = Branches(), randn(8, 16).abs()
    half, _ = api.half(model, [x], "bf16")
    assert stored_dtypes(half, "second.weight", "positions") == [torch.bfloat16, torch.float32]
    assert 1e-4 < error(half(-x), model(-x)) < 0.01


def test_a_table_of_positions_beside_a_vocabulary_is_not_rounded():
    class Embeds(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.positions = nn.Embedding(500, 16), nn.Embedding(8, 16)

        def forward(self, ids):
            return self.words(ids) + self.positions(torch.arange(ids.shape[1]))

    half, _ = api.half(Embeds(), [ids(8)], "bf16")
    assert stored_dtypes(half, "words.weight", "positions.weight") == [torch.bfloat16, torch.float32]


class Chooses(Layers):
    def forward(self, x):
        return torch.cond(x.sum() > 0, self.first, self.second, (self.third(x),))


class Awkward(Layers):
    def forward(self, x):
        hidden = self.first(x)
        kept = hidden[x[:, 0] > 0] * x.round().unique().sum()
        through_numpy = torch.from_numpy(kept.numpy() * 2)
        rows = torch.vmap(torch.sin)(hidden)
        rows[0] = 1 - rows[1] ** 2
        return self.second(through_numpy), self.third(rows).numpy(), len(kept)


@pytest.mark.parametrize(
    ("build", "shape", "low_flops"),
    [
        (Awkward, (8, 16), 1),
        (Chooses, (8, 16), 1),
        (lambda: nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval(), (2, 5, 16), 0.5),
        (lambda: nn.Sequential(nn.Conv1d(4, 8, 3), nn.BatchNorm1d(8), nn.ReLU(inplace=True)), (4, 4, 16), 1),
        (lambda: nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(16, 16)), Squares()), (4, 16), 0.75),
    ],
)
def test_it_takes_whatever_runs_eagerly(build, shape, low_flops):
    half, result = api.half(build(), [randn(shape)], "fp16")
    assert (result.verdict, result.low_flops) == ("passed", low_flops) and result.error > 1e-5
    half(randn(shape))


class WithANoisyExtra(Layers):
    def forward(self, x):
        hidden = self.first(x)
        return self.second(hidden), (1000 * self.third(hidden)).sin()


def test_a_miss_names_the_output_and_the_users_line_and_a_metric_can_leave_it_out():
    model, examples = WithANoisyExtra(), [randn(8, 16)]
    half, result = api.half(model, examples, "bf16")
    assert (half, result.code, result.file) == (None, "inaccurate", __file__)
    assert "result[1] of example 0" in result.message and ".sin()" in result.source
    half, result = api.half(model, examples, "bf16", metric=lambda want, got: error(got[0], want[0]))
    assert result.verdict == "passed"
    assert result.error == pytest.approx(error(half(*examples)[0], model(*examples)[0]), rel=0.05)


def test_the_tolerance_can_be_that_of_autocast():
    model, x = nn.Sequential(nn.Embedding(50, 16), nn.LayerNorm(16), nn.Linear(16, 16)), ids(20)
    model[0].weight.add_(6)  # its rounding then outweighs the matmul's, and autocast does not round it
    with torch.autocast("cpu", torch.bfloat16):
        rounded = model(x)
    limit = 1.1 * error(rounded.float(), model(x))
    assert api.half(model, [x], "bf16", tolerance="autocast")[1].error <= limit < api.half(model, [x], "bf16")[1].error
    assert api.half(Squares(300), [randn(8, 16)], "fp16", tolerance="autocast")[1].verdict == "passed"


@pytest.mark.parametrize("entry", ["module: second", "node: second/linear/0", "node: 's*/*/*'"])
def test_rules_apply_with_no_examples(entry, tmp_path):
    model, x = Squares(300), randn(8, 16)
    half, result = api.half(
        model, [], "fp16", rules=rules_file(tmp_path, f"overrides: [{{{entry}, precision: float32}}]")
    )
    assert (result.verdict, result.code) == ("unverified", "not-compared")
    assert stored_dtypes(half, "first.weight", "second.weight") == [torch.float16, torch.float32]
    assert 0 < error(half(x), model(x)) < 0.01


def test_a_pattern_that_matches_nothing_is_warned_of(tmp_path):
    with pytest.warns(UserWarning, match="'secnod' matches nothing"):
        api.half(Squares(), [], "fp16", rules=rules_file(tmp_path, "overrides: [{module: secnod, precision: float32}]"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": Squares().half()}, "no float32 weights, only torch.float16"),
        ({"model": Squares().to("meta")}, "cannot be halved: it has tensors on the meta device"),
        ({"model": nn.LazyLinear(4)}, "has no values yet"),
        ({"model": torch.sin}, "not a torch.nn.Module"),
        ({"examples": randn(2, 16)}, r"for one call, write \[call\]"),
        ({"examples": ["text"]}, "example 0 is a str"),
        ({"examples": [randn(2, 16), randn(2, 5)]}, r"raises on example 1: RuntimeError at .*live_models.py:\d+: mat1"),
        ({"metric": lambda want, got: want.boxes}, r"the metric raises on example 0: AttributeError at .*test_half.py"),
        ({"metric": lambda want, got: want - got}, "must return one number"),
        ({"tolerance": "autocats"}, "not 'autocast' or a number"),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(api.UsageError, match=message):
        api.half(**{"model": Squares(), "examples": [randn(2, 16)], "dtype": "fp16"} | changes)


def example():
    return Decoder(), [ids(6), ids(3)]


def test_the_command_blames_the_users_line_and_saves_a_cure_that_gives_the_same_module():
    command, path = ("half", f"{__file__}:example", "--dtype", "fp16", "--out", "out"), Path("out/repairs.yaml")
    status, printed = invoke_verbatim(*command)
    assert status == 0
    order = (
        "model.half() fails",
        "live_models.py:",
        "in the module blocks.1",
        "blocks.1.second.weight",
        "autocast  ",
    )
    assert sorted(order, key=printed.index) == list(order)
    torch.manual_seed(0)
    model, examples = example()
    checked, saved = api.half(model, examples, "fp16")[0], api.half(model, [], "fp16", rules=path)[0]
    torch.testing.assert_close(saved.state_dict(), checked.state_dict(), rtol=0, atol=0)
    assert torch.equal(saved(examples[0])["logits"], checked(examples[0])["logits"])
    path.write_text(edited := path.read_text() + "- {module: head, precision: low}  # mine\n")
    assert (invoke_verbatim(*command)[0], path.read_text()) == (0, edited)
    path.write_text("version: 1\n")
    assert (invoke_verbatim(*command)[0], path.read_text()) == (2, "version: 1\n")


@pytest.mark.cuda
def test_cudas_kernels_accept_the_copy():
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    call = {"src": randn(2, 8, 16).cuda(), "src_mask": torch.full((8, 8), torch.finfo().min).triu(1).cuda()}
    moved, made_there = api.half(layer, [randn(2, 8, 16)], "fp16")[0].cuda(), api.half(layer.cuda(), [call], "fp16")[0]
    assert moved(**call).dtype == made_there(**call).dtype == torch.float32
    assert stored_dtypes(made_there, "linear1.weight") == stored_dtypes(moved, "linear1.weight") == [torch.float16]


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore:RNN module weights are not part")
def test_cudnn_accepts_a_halved_recurrent_layer():
    moved = api.half(nn.LSTM(16, 16), [randn(3, 2, 16)], "fp16")[0].cuda()
    assert moved(randn(3, 2, 16).cuda())[0].dtype == torch.float32
    assert stored_dtypes(moved, "weight_hh_l0") == [torch.float16]
