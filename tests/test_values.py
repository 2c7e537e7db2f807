"""The values that a rerun runs on, and how long they live."""

import math

import pytest
import torch
from builders import BF16, CPU, FP16, W, X, convert, converted, files, parse, tensor, weight

from graphnet_cli.diagnostics import SampleError
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.inputs.cases import cases_of
from graphnet_cli.inputs.drawn import find_variances
from graphnet_cli.inputs.typed_sample import prepare_as_recorded
from graphnet_cli.run import memory


def prepared(body, **arguments):
    return prepare_as_recorded(parse(files(body, **arguments)))


def drawn(fields):
    return cases_of(prepared("return (x,)", x=fields), 0)[0].tensor("x", CPU)


def test_the_seed_decides_the_values():
    errors = [converted(files("return (x @ w,)"), seed=seed).result.error for seed in (1, 1, 2)]
    assert errors[0] == errors[1] != errors[2]


def test_drawn_values_have_the_recorded_statistics_and_full_rank():
    values = drawn(tensor(512, 1024, mean=3.0, std=0.5))
    assert (values.mean().item(), values.std().item()) == pytest.approx((3.0, 0.5), abs=0.01)
    assert torch.linalg.matrix_rank(values.double()) == 512


def test_values_are_clamped_to_the_recorded_bounds_and_no_others():
    assert drawn(tensor(1000, std=1e6)).max() > 1e6
    assert drawn(tensor(1000, std=1e6, min_val=-5.0, max_val=7.0)).aminmax() == (-5, 7)


def test_a_recorded_zero_is_under_the_last_decimal_but_a_constant_stays_one():
    assert 0 < drawn(tensor(1000, std=0.0)).std() < 0.0005
    assert drawn(tensor(std=0.0)) == 0
    assert drawn(tensor(1000, mean=1.0, std=0.0)).eq(1).all()
    result = converted(files("return (x @ w,)", x=X, w=tensor(16, 16, std=0.0))).result
    assert result.error > 0


def test_an_infinite_mean_is_a_mask_that_leaves_each_row_something():
    sample = files(
        "return ((x @ w + mask).softmax(-1), mask * torch.eye(4, 16).flip(1))",
        x=X,
        w=W,
        mask=tensor(4, 16, mean=-math.inf),
    )
    assert drawn(tensor(4, 16, mean=-math.inf)).lt(-1e30).sum(1).tolist() == [4] * 4
    assert all(converted(sample, dtype).result.error > 0 for dtype in (BF16, FP16))


def test_only_weights_are_scaled():
    sample = prepared("return (x @ w,)", x=tensor(64, 64), w=weight(64, 64))
    full, small = (cases_of(sample, 0)[0].varied(scale) for scale in (1.0, 0.2))
    assert torch.equal(full.tensor("x", CPU), small.tensor("x", CPU))
    torch.testing.assert_close(full.tensor("w", CPU) * 0.2, small.tensor("w", CPU))


def test_a_small_graph_gets_several_different_draws_and_a_large_one_a_single():
    small = prepared("return (x @ w,)")
    assert len({float(values.tensor("x", CPU)[0, 0]) for values in cases_of(small, 0)}) == 5
    assert len(cases_of(prepared("return (x @ x,)", x=tensor(2048, 2048)), 0)) == 1


def test_variances_are_found_from_the_graph():
    body = "y = F.batch_norm(x, a, b) * (c.view(1, 16) + 1e-5).rsqrt()\nreturn (y,)"
    assert find_variances(prepared(body, x=X, a=tensor(16), b=tensor(16), c=tensor(16)).typed) == {"b", "c"}


def test_weights_live_from_their_first_use_to_their_last():
    body = "".join(f"x = x @ w{index}\n" for index in range(20)) + "return (x,)"
    sample = prepared(body, x=X, **{f"w{index}": W for index in range(20)})
    arguments = Arguments(sample.program, cases_of(sample, 0)[0], CPU)
    interpreter = arguments.interpreter(sample.program)
    for call in arguments.steps():
        interpreter.run_to(call.node)
        assert len(interpreter.values) <= 3
        assert len(arguments.made) <= 2
    assert memory.widest_point(sample.typed)[0] == (16 * 16 + 2 * 4 * 16) * 4


def test_a_sample_that_cannot_fit_is_told_so_before_it_is_tried(monkeypatch):
    monkeypatch.setattr(memory, "capacity", lambda device: 10**9)
    huge = files("return (x @ w,)", x=tensor(1, 100_000), w=tensor(100_000, 100_000))
    with pytest.raises(SampleError, match=r"needs about 100\.0 GB"):
        convert(huge)
    assert convert(huge, check="static").result.verdict == "passed"
