"""The backend stays right on calls other than the one that it was compiled for."""

import gc
import logging
import random
import warnings
import weakref

import pytest
import torch
from builders import rules_file
from live_models import HARMLESS_AT_FIRST, KeepsAnAverage, Layers, Squares, error, worst_error
from torch import nn, randn

from graphnet_cli.model import converter, watched


@pytest.fixture(autouse=True)
def rows(caplog):
    """Gives the row of each check so far."""
    torch.compiler.reset()
    caplog.set_level(logging.INFO, "graphnet")
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("error", "graphnet")
        yield lambda: [record.row for record in caplog.records if hasattr(record, "row")]


def compiled(model, dynamic=True, **options):
    return torch.compile(model, backend="graphnet", dynamic=dynamic, options={"dtype": "fp16"} | options)


def cured(row):
    return [name for step in row.repairs for name in step.nodes]


@pytest.mark.parametrize("build", HARMLESS_AT_FIRST)
def test_the_plan_does_not_lean_on_the_call_that_was_checked(build):
    assert 1e-4 < worst_error(build, lambda model: compiled(model, dtype="bf16", check="once")) < 0.01


@pytest.mark.parametrize("scale", [300, 1e-4])
def test_a_louder_or_quieter_input_is_checked_and_cured(scale, rows):
    model, x = Squares(), randn(8, 16)
    run = compiled(model)
    for given in (x, 2 * x, scale * x, scale * x):
        assert 0 < error(run(given), model(given)) < 0.01
    assert [cured(row) for row in rows()] == [[], ["second.weight"]]


def test_a_check_on_zeros_speaks_for_nothing_else(rows):
    model, x = Squares(300), randn(8, 16)
    run = compiled(model)
    assert not run(torch.zeros(8, 16)).any()
    assert 0 < error(run(x), model(x)) < 0.01
    assert [row.verdict for row in rows()] == ["unverified", "passed"]


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_an_overflow_behind_an_argmax_is_seen_and_cured(backend, rows):
    class Picks(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.head = nn.Embedding(9, 16), nn.Linear(16, 16, bias=False)
            self.table.weight.copy_(torch.eye(9, 16) + 1)
            self.table.weight[8] *= 1e5
            self.head.weight.copy_(torch.eye(16))
            self.other = nn.Linear(16, 64)

        def forward(self, ids):
            return self.head(self.table(ids)).argmax(-1), self.other(torch.ones(3, 16))

    run = compiled(Picks(), backend=backend)
    run(torch.tensor([1, 2, 3]))
    earlier = len(rows())
    for ids in ([3, 4, 5], [4, 8, 5], [8, 1, 2]):
        picked, _ = run(torch.tensor(ids))
        assert picked.tolist() == ids
    assert [cured(row) != [] for row in rows()[earlier:]] == [True]


def test_an_overflow_that_no_input_foretells_is_undone_and_cured():
    class Counts(Squares):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(9, 16)
            self.table.weight[8] *= 300
            self.register_buffer("total", torch.ones(16))

        def forward(self, ids):
            return self.total.add_(super().forward(self.table(ids)).sum(0))

        def calls(self):
            return [(torch.tensor(ids),) for ids in ([1, 2, 3], [4, 8, 5], [6, 7, 0])]

    assert 0 < worst_error(Counts, compiled) < 0.01


def test_nan_inputs_cost_one_check_and_switch_nothing_off(rows):
    model, x = Squares(), randn(8, 16)
    run = compiled(model)
    run(x)
    with pytest.warns(UserWarning, match="original-non-finite"):
        assert all(run(x * torch.nan).isnan().all() for _ in range(3))
    assert 0 < error(run(x), model(x)) < 0.01
    assert len(rows()) == 2


def test_each_block_that_shares_a_graph_is_checked_and_named_as_in_the_model(rows):
    model, x = nn.Sequential(Squares(breaks=True), Squares(3000, breaks=True)), randn(8, 16)
    run = compiled(model)
    assert all(0 < error(run(x), model(x)) < 0.01 for _ in range(3))
    assert [cured(row) for row in rows()] == [[], ["1.second.weight"]]


@pytest.mark.parametrize("entry", ["module: 1.second", "node: 1.second/linear/0"])
def test_a_saved_cure_reaches_its_block_across_a_graph_break(entry, rows, tmp_path):
    model, x = nn.Sequential(Squares(breaks=True), Squares(3000, breaks=True)), randn(8, 16)
    model.compile(
        backend="graphnet",
        options={"dtype": "fp16", "rules": rules_file(tmp_path, f"overrides: [{{{entry}, precision: float32}}]")},
    )
    assert model(x).isfinite().all()
    assert [(round(3 * row.low_flops), row.repairs) for row in rows()] == [(3, ()), (2, ())]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_new_weights_are_checked(mode):
    with mode():
        model, x = Squares(), randn(8, 16)
        run = compiled(model)
        run(x)
        model.load_state_dict(Squares(300).state_dict())
        assert 0 < error(run(x), model(x)) < 0.01


def test_a_cure_carries_over_to_the_next_graph(rows):
    model = Squares(300)
    run = compiled(model, dynamic=False)
    assert all(run(randn(length, 16)).isfinite().all() for length in (8, 9))
    assert [(round(3 * row.low_flops), cured(row)) for row in rows()] == [(2, ["second.weight"]), (2, [])]


def test_a_later_cure_is_handed_on_to_the_other_backend_too():
    graphs = []

    def spy(graph, examples):
        graphs.append(graph)
        return graph.forward

    model, x = Squares(), randn(8, 16)
    run = compiled(model, backend=spy)
    for given in (x, 300 * x, 300 * x[:5]):
        assert 0 < error(run(given), model(given)) < 0.01
    assert [graph.code.count("float16") for graph in graphs] == [6, 4]


@pytest.mark.parametrize("order", [list.sort, random.Random(0).shuffle])
def test_a_thousand_lengths_take_few_checks(order, rows):
    lengths = [round(8 * 512 ** (at / 999)) for at in range(1000)]
    order(lengths)
    run, x = compiled(nn.Linear(4, 4), dtype="bf16"), randn(4096, 4)
    for length in lengths:
        run(x[:length].clone())
    assert len(rows()) == 10 if order is list.sort else len(rows()) < 10


@pytest.mark.parametrize(("check", "readings"), [("run", 2), ("once", 0)])
def test_a_call_reads_its_values_back_twice_or_never(check, readings, monkeypatch):
    run, x, found = compiled(Squares(), check=check), randn(8, 16), []
    run(x)
    monkeypatch.setattr(watched, "peaks_of", lambda values, read=watched.peaks_of: found.append(1) or read(values))
    run(x)
    assert len(found) == readings


def test_it_holds_no_copy_of_a_parameter_and_keeps_none_alive():
    def tensors_like(weight):
        gc.collect()
        tensors = (x for x in gc.get_objects() if type(x) in (torch.Tensor, nn.Parameter))
        return {x.data_ptr() for x in tensors if x.shape == weight.shape}

    model = nn.Sequential(nn.Linear(23, 29))
    run = compiled(model)
    for length in (2, 8, 32):
        run(randn(length, 23))
    assert tensors_like(model[0].weight) == {model[0].weight.data_ptr()}
    old = weakref.ref(model[0].weight)
    model[0].weight = nn.Parameter(randn(29, 23))
    run(randn(4, 23))
    assert tensors_like(model[0].weight) == {model[0].weight.data_ptr()} and old() is None


def test_what_only_passes_between_matmuls_is_not_cast(rows):
    class Passes(Layers):
        def forward(self, x):
            return self.second(self.first(x).relu().view(2, 4, 16).transpose(0, 1))

    assert compiled(Passes(), dynamic=False)(randn(8, 16)).dtype == torch.float32
    assert rows()[0].casts == 4  # the input, two weights and the result


@pytest.mark.cuda
@pytest.mark.parametrize(("check", "waits"), [("run", 2), ("once", 0)])
def test_a_call_waits_for_a_gpu_twice_or_never(check, waits):
    run, x = compiled(KeepsAnAverage().cuda(), check=check), randn(2, 16).cuda()
    warnings.filterwarnings("ignore", "graphnet.*no-signal")  # from a device that computes nothing
    run(x)
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            assert run(x).dtype == torch.float32
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert sum("called a synchronizing" in str(warning.message) for warning in caught) == waits


@pytest.mark.parametrize(("check", "bad"), [("run", 1e6), ("run", torch.inf), ("once", torch.nan)])
def test_a_bad_input_leaves_later_good_calls_low(check, bad, rows):
    warnings.filterwarnings("ignore", "graphnet")
    model, x = nn.Linear(16, 16), randn(8, 16)
    run = compiled(model, check=check)
    for _ in range(2 if check == "run" else 1):
        torch.testing.assert_close(run(x * bad), model(x * bad), rtol=0, atol=0, equal_nan=True)
        assert 0 < error(run(x), model(x)) < 0.01
    assert len(rows()) == 2


def test_an_index_out_of_range_leaves_later_good_calls_low():
    model, ids = nn.Sequential(nn.Embedding(9, 16), nn.Linear(16, 16)), torch.arange(9)
    run = compiled(model)
    with pytest.warns(UserWarning, match="original-crashes"), pytest.raises(IndexError):
        run(ids + 1)
    assert 0 < error(run(ids), model(ids)) < 0.01


def test_a_few_rows_through_many_weights_are_not_worth_casts(rows, monkeypatch):
    monkeypatch.setattr(converter, "_MANY_WEIGHTS", 64 * 64)
    model, x = nn.Linear(64, 64), randn(16, 64)
    run = compiled(model)
    assert torch.equal(run(x[:4].clone()), model(x[:4])) and not rows()
    assert 0 < error(run(x), model(x)) < 0.01
