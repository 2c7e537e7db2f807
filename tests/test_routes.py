"""`api.half` and the backend give a model the same code, and a rule the same effect."""

import logging
import warnings

import pytest
import torch
from builders import rules_file
from live_models import Layers, Squares, error, projection
from torch import nn, randn
from torch.nn import functional

from graphnet_cli import api


@pytest.fixture(autouse=True)
def for_inference():
    torch.compiler.reset()
    with torch.no_grad():
        yield


@pytest.fixture
def both(caplog):
    """Gives, for each route, the model that it makes and the row of its last check."""
    caplog.set_level(logging.INFO, "graphnet")

    def run(model, x, dtype, rules="default"):
        compiled = torch.compile(model, backend="graphnet", options={"dtype": dtype, "rules": rules})
        with warnings.catch_warnings(action="ignore"):
            compiled(x)
        row = [record.row for record in caplog.records if hasattr(record, "row")][-1]
        return api.half(model, [x], dtype, rules=rules), (compiled, row)

    return run


class Then(nn.Module):
    def __init__(self, layer, function):
        super().__init__()
        self.layer, self.function = layer, function

    def forward(self, x):
        return self.function(self.layer(x))


@pytest.mark.parametrize(
    ("build", "dtype", "code"),
    [
        (lambda: Then(nn.Linear(16, 500), lambda y: y.argmax(-1)), "bf16", "near-ties"),
        (lambda: Then(projection(), lambda y: (1000 * y).sin()), "bf16", "inaccurate"),
        (lambda: Then(projection(1e5), torch.tanh), "fp16", "non-finite"),
        (lambda: Then(projection(), lambda y: y * 0), "fp16", "no-signal"),
        (lambda: Then(projection(), torch.log), "fp16", "original-non-finite"),
        (lambda: Squares(300), "fp16", None),
    ],
)
def test_the_code_is_the_same(build, dtype, code, both):
    (_, halved), (_, compiled) = both(build(), randn(300, 16), dtype)
    assert (halved.code, compiled.code) == (code, code) and halved.repairs == compiled.repairs


class Breaks(Layers):
    """Each result shows one matmul. Two of them are the module's own, on either side of a graph break."""

    def __init__(self):
        super().__init__()
        self.early, self.late = nn.Parameter(randn(16, 16)), nn.Parameter(randn(16, 16))
        self.third.weight = self.first.weight

    def forward(self, x):
        before, view = (functional.linear(x, self.early), self.first(x)), self.late.T
        torch._dynamo.graph_break()
        return *before, x @ view, self.second(x), self.third(x)


@pytest.mark.parametrize(
    ("entry", "wide"),
    [
        ("node: 0/linear/1", [0, 2]),
        ("node: 0.late", [2]),
        ("node: 0.second/linear/0", [3]),
        ("module: 0.third", [1, 4]),
    ],
)
def test_a_rule_widens_the_same_matmuls_across_a_graph_break(entry, wide, both, tmp_path):
    model, x = nn.Sequential(Breaks()), randn(8, 16)
    rules = rules_file(tmp_path, f"overrides: [{{{entry}, precision: float32}}]")
    for converted, _ in (*both(model, x, "fp16", rules), api.half(model, [], "fp16", rules=rules)):
        assert [at for at, pair in enumerate(zip(converted(x), model(x), strict=True)) if torch.equal(*pair)] == wide


@pytest.mark.parametrize(("scores", "is_wide"), [(2, True), (3, False)])
def test_the_last_matmul_stays_wide_if_it_costs_under_a_hundredth(scores, is_wide, both):
    model = nn.Sequential(nn.Linear(256, 16, bias=False), nn.Linear(16, scores, bias=False))
    for converted, _ in both(model, randn(40, 256), "bf16"):
        result = converted(randn(40, 256))
        assert torch.equal(result, result.bfloat16().float()) != is_wide


@pytest.mark.parametrize(("lost", "code"), [(0.07, None), (0.14, "inaccurate")])
def test_a_faint_column_may_err_by_ten_tolerances(lost, code, both):
    """float16's smallest step is 2**-24, so it rounds the last row of the weight up by this share."""
    layer = nn.Linear(16, 16, bias=False)
    layer.weight[-1] = 2**-24 / (1 + lost)
    (_, halved), (_, compiled) = both(nn.Sequential(Then(layer, torch.clone)), 1000 * randn(32, 16), "fp16")
    assert (halved.code, compiled.code) == (code, code)
    assert not code or "column 15 errs by 0.14 of its size" in halved.message


def test_a_faint_column_is_cured_where_that_is_cheap(both):
    class TwoHeads(Layers):
        def forward(self, x):
            return torch.cat([self.second(self.first(x)), self.third(x)], 1)

    model, x = TwoHeads(), randn(32, 16)
    model.third = nn.Linear(16, 4, bias=False)
    model.third.weight[3] *= 1e-8
    for converted, row in both(model, x, "fp16"):
        assert row.verdict == "passed" and error(converted(x)[:, 19], model(x)[:, 19]) < 0.01
