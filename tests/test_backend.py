"""The torch.compile backend."""

import copy
import runpy
import warnings

import pytest
import torch
from builders import ROOT, rules_file
from torch._dynamo.utils import counters

models = runpy.run_path(str(ROOT / "examples/models.py"))


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()
    counters.clear()
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("error", "graphnet")
        yield


def error(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize(("dtype", "tolerance"), [("bf16", 0.05), (torch.float16, 0.01)])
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
        lambda layer: layer.weight.data[:, 200:].add_(1),
        lambda layer: layer.weight.data[200:].add_(1),
        lambda layer: setattr(layer.weight, "data", torch.randn(256, 256)),
        lambda layer: setattr(layer, "weight", torch.nn.Parameter(torch.randn(256, 256))),
    ],
)
def test_the_backend_notices_a_changed_parameter(change):
    layer, x = torch.nn.Linear(256, 256), torch.randn(4, 256)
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


def with_an_outlier():
    model = torch.nn.Sequential(*(torch.nn.Linear(32, 32) for _ in range(4)), torch.nn.LayerNorm(32)).eval()
    model[3].weight[7] *= 2e5
    return model


def test_an_outlier_is_cured_unless_the_check_is_static():
    model, (x, other) = with_an_outlier(), torch.randn(2, 8, 32) * 30
    unchecked = torch.compile(model, backend="graphnet", options={"dtype": "fp16", "check": "static"})
    assert not unchecked(x).isfinite().all()
    checked = torch.compile(model, backend="graphnet", options={"dtype": "fp16"})
    checked(x)
    assert 0 < error(checked(other), model(other)) < 0.01


def test_an_override_can_name_a_module(tmp_path):
    model, x = with_an_outlier(), torch.randn(8, 32) * 30
    rules = rules_file(tmp_path, "overrides: [{module: ['[34]'], precision: float32}]")
    compiled = torch.compile(model, backend="graphnet", options={"dtype": "fp16", "check": False, "rules": rules})
    assert 0 < error(compiled(x), model(x)) < 0.01


def test_with_no_cure_it_warns_and_runs_the_graph_as_it_was():
    model, x = with_an_outlier(), torch.randn(8, 32)
    with pytest.warns(UserWarning, match="as it was.*the tolerance is 1e-09"):
        result = torch.compile(model, backend="graphnet", options={"tolerance": 1e-9})(x)
    assert torch.equal(result, model(x))


def test_strict_raises_instead():
    compiled = torch.compile(with_an_outlier(), backend="graphnet", options={"tolerance": 1e-9, "strict": True})
    with pytest.raises(Exception, match=r"with strict.*the tolerance is 1e-09"):
        compiled(torch.randn(8, 32))


def test_under_the_callers_autocast_the_graph_is_left_alone():
    layer, x = torch.nn.Linear(16, 16), torch.randn(4, 16)
    with torch.autocast("cpu", torch.bfloat16), pytest.warns(UserWarning, match="under torch.autocast"):
        assert torch.equal(torch.compile(layer, backend="graphnet", options={"dtype": "fp16"})(x), layer(x))


@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_a_cast_within_the_models_own_autocast_keeps_its_dtype(dtype):
    layer, x = torch.nn.Linear(16, 16), torch.randn(4, 16)

    def model(x):
        with torch.autocast("cpu", torch.bfloat16):
            return layer(x).float()

    compiled = torch.compile(model, backend="graphnet", options={"dtype": dtype, "strict": True})
    torch.testing.assert_close(compiled(x), model(x), atol=0.02, rtol=0)


@pytest.mark.parametrize("entry", ["module: 'lyaer*'", "node: 9/linear/0", "sample: other, node: linear"])
def test_a_pattern_that_matches_nothing_is_warned_of(entry, tmp_path):
    rules = rules_file(tmp_path, f"overrides: [{{{entry}, precision: float32}}]")
    with pytest.warns(UserWarning, match="matches nothing in this model"):
        torch.compile(with_an_outlier(), backend="graphnet", options={"rules": rules})(torch.randn(8, 32))


def test_a_graph_that_holds_another_is_left_alone_or_converted_unchecked():
    def branch(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x @ x,))

    x = torch.randn(8, 8)
    with pytest.warns(UserWarning, match="holds another graph"):
        assert torch.equal(torch.compile(branch, backend="graphnet")(x), branch(x))
    assert 0 < error(torch.compile(branch, backend="graphnet", options={"check": "static"})(x), branch(x)) < 0.05


def test_the_check_leaves_buffers_and_random_state_as_they_were():
    model = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.BatchNorm1d(16), torch.nn.Dropout())
    twin, x, ends = copy.deepcopy(model), torch.randn(64, 16), []
    for run in (torch.compile(model, backend="graphnet"), twin):
        torch.manual_seed(1)
        ends.append((run(x), torch.get_rng_state()))
    assert 0 < error(ends[0][0], ends[1][0]) < 0.05
    assert torch.equal(ends[0][1], ends[1][1])
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=0, atol=1e-3)


def test_it_warns_once_that_there_are_no_gradients():
    compiled = torch.compile(torch.nn.Linear(4, 4), backend="graphnet", dynamic=False)
    with torch.enable_grad(), pytest.warns(UserWarning, match="no gradients") as caught:
        assert not any(compiled(torch.randn(length, 4)).requires_grad for length in (2, 3))
    assert sum("gradients" in str(warning.message) for warning in caught) == 1


def test_the_converted_graph_is_handed_on_to_inductor_with_its_mode(monkeypatch):
    from torch._inductor import compile_fx

    calls, inductor = [], compile_fx.compile_fx

    def spy(graph, examples, **settings):
        calls.append(({x.dtype for x in examples if torch.is_tensor(x)}, settings.get("config_patches")))
        marks = [hasattr(node, "_dynamo_source") for node in graph.graph.find_nodes(op="placeholder")]
        assert all(marks) and "dynamo_compile_id" in graph.meta and hasattr(graph, "_param_name_to_source")
        return inductor(graph, examples)  # the mode would only make it slow

    monkeypatch.setattr(compile_fx, "compile_fx", spy)
    model = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.GELU()).eval()
    compiled = torch.compile(model, backend="graphnet", dynamic=True, mode="max-autotune-no-cudagraphs")
    for x in (torch.randn(4, 16), torch.randn(9, 16)):
        assert 0 < error(compiled(x), model(x)) < 0.05
    assert calls == [({torch.float32}, torch._inductor.list_mode_options("max-autotune-no-cudagraphs"))]
    assert counters["aot_autograd"]["ok"] == 1 and not counters["aot_autograd"]["autograd_cache_bypass"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tolerence": 1}, "did you mean 'tolerance'"), ({"check": "no"}, "not 'run'"), ({"tolerance": 0}, "above 0")],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(Exception, match=message):
        torch.compile(torch.nn.ReLU(), backend="graphnet", options=options)(torch.ones(2))


def test_what_the_other_backend_returns_is_judged():
    def faulty(graph, examples):
        return lambda *args: [1.2 * result for result in graph.forward(*args)]

    layer, x = torch.nn.Linear(16, 16), torch.randn(4, 16)
    with pytest.warns(UserWarning, match=r"compiler-inaccurate\]: once it is compiled, the relative error of output"):
        assert torch.equal(torch.compile(layer, backend="graphnet", options={"backend": faulty})(x), layer(x))


def test_the_other_backend_is_given_true_example_values():
    agree = []

    class Compares(torch.fx.Interpreter):
        def run_node(self, node):
            if torch.is_tensor(value := super().run_node(node)):
                agree.append(
                    (value.dtype, value.dim()) == (node.meta["example_value"].dtype, node.meta["example_value"].dim())
                )
            return value

    def picks(x, weight):
        return ((x @ weight).relu().view(2, -1, 8) @ weight).argmax(-1)

    options = {"dtype": "fp16", "backend": lambda graph, _: Compares(graph).run}
    torch.compile(picks, backend="graphnet", dynamic=True, options=options)(torch.randn(6, 8), torch.randn(8, 8))
    assert len(agree) > 20 and all(agree)
