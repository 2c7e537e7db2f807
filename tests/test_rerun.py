"""Verdicts from reruns, with no repair: each way in which a conversion passes, fails or cannot be told."""

import json
import math

import pytest
import torch
from builders import (
    BF16,
    FIRST_LINE,
    FP16,
    OVERFLOWING,
    PLAIN,
    W,
    X,
    convert,
    converted,
    deep_network,
    edited,
    files,
    rules_file,
    tensor,
    validate,
)

from graphnet_cli.blame import probes
from graphnet_cli.verify.expected import Expected

TOP_K = files("h = x @ w\nreturn (h, torch.topk(h.flatten(), 2000)[1])", x=tensor(400, 16), w=W)


def unrepaired(sample, dtype=BF16, **options):
    return convert(sample, dtype, repair=False, **options).result


def test_a_row_names_its_values_and_figures():
    result = converted(PLAIN).result
    assert (result.values, result.scale, result.low_values, result.flops) == ("drawn", 1.0, 1.0, 2 * 4 * 16 * 16)
    assert (result.bytes, result.original_bytes) == (640, 1280)
    assert unrepaired(PLAIN, check="static").values is None


def test_overflow_is_blamed_on_the_call_that_overflows():
    conversion = convert(OVERFLOWING, FP16, repair=False)
    result = conversion.result
    assert (result.verdict, result.code, result.op, result.line) == ("failed", "non-finite", "linear", FIRST_LINE + 2)
    assert conversion.files() is None


def test_an_overflow_that_the_outputs_hide_is_found():
    sample = files("h = x @ w\nsquare = h * h\nreturn (x + torch.rsqrt(square + 1),)", x=tensor(4, 16, std=500.0), w=W)
    assert unrepaired(sample, FP16).line == FIRST_LINE + 1


def test_drift_is_shown_where_it_grows():
    result = unrepaired(files("h = x @ w @ w @ w\nshifted = h + 200\ny = shifted - 200\nreturn (y @ w,)"))
    assert (result.code, result.line) == ("inaccurate", FIRST_LINE + 2)


def test_a_tight_tolerance_is_not_passed():
    result = convert(PLAIN, tolerance=1e-6).result
    assert (result.code, result.error > 1e-6) == ("inaccurate", True)


@pytest.mark.parametrize(("factor", "dtype"), [("1e-8", FP16), ("1e-20 * 1e-20", BF16)])
def test_a_faint_output_is_held_to_its_own_norm(factor, dtype):
    result = unrepaired(files(f"return (x @ w * {factor},)"), dtype)
    assert (result.code, result.error > 0.05) == ("inaccurate", True)
    assert "loses digits" in result.message


def test_one_ruined_element_is_seen_behind_a_small_norm():
    body = (
        "h = x @ w\nfew = h[:1, :4].softmax(-1) * 0.001 + 1\nreturn (torch.cat([(few - 1) * 4000, h.view(1, -1)], 1),)"
    )
    sample = files(body, x=tensor(4096, 16), w=W)
    result = unrepaired(sample)
    assert (result.code, result.error < 0.05) == ("inaccurate", True)
    assert "an element of output 0" in result.message


def test_a_written_argument_is_compared_like_an_output():
    sample = files("h = x @ w\nz = cache.copy_(h * 1e-8)\nreturn (h,)", x=X, w=W, cache=X)
    assert "argument cache" in unrepaired(sample, FP16).notes[0]


def test_near_ties_are_unverified_and_written_with_a_mark():
    conversion = convert(TOP_K)
    assert (conversion.result.verdict, conversion.result.code, conversion.result.op) == (
        "unverified",
        "near-ties",
        "topk",
    )
    assert json.loads(conversion.files()["graph_net.json"])["dtype_generalization_unverified"] == "near-ties"


@pytest.mark.parametrize(
    "line", ["y = h.masked_fill(h < 0.3, -inf)", "y = h.floor()", "y = h[h > 0.3]", "y = w[h.argmax(-1)]"]
)
def test_a_threshold_that_moves_with_rounding_is_a_near_tie(line):
    assert unrepaired(files(f"h = x @ w\n{line}\nreturn (y,)", x=tensor(2000, 16), w=W)).code == "near-ties"


@pytest.mark.parametrize(
    "lines",
    [
        "y = (h @ w + 200 - 200).argmax(-1)",  # the values chosen from are wrong
        "y = (h * 2000).floor() % 2",  # they are close for their size, yet many steps off
        "y = ((h + 200 - 200) @ w, h.argmax(-1))",  # the ties are real, and excuse no other output
    ],
)
def test_what_is_no_near_tie(lines):
    sample = files(f"h = x * 1\n{lines}\nreturn (y,)", x=tensor(2000, 16), w=W)
    planned = convert(sample, check="static").files()
    half = planned | {"weight_meta.py": planned["weight_meta.py"].replace(b"float32", b"bfloat16")}
    assert validate(half | {"model.py": sample["model.py"]}, sample).verdict == "failed"


def test_a_chaotic_original_is_judged_at_a_smaller_scale_of_its_weights():
    result = unrepaired(deep_network(30, std=0.4))
    assert (result.verdict, result.scale) == ("passed", 0.5)
    assert result.error <= 0.05
    assert "chaotic" in result.notes[0]


def test_inputs_are_never_scaled_so_chaos_in_them_is_unverified():
    result = unrepaired(deep_network(30, std=0.4, make=tensor))
    assert (result.verdict, result.code, result.scale) == ("unverified", "chaotic", 1.0)


def test_a_scale_at_which_the_signal_dies_gives_no_pass():
    without_input = edited(deep_network(30, std=0.4), "x: torch.Tensor", "x: torch.nn.Parameter")
    assert unrepaired(without_input).code == "chaotic"


def test_no_pass_is_hunted_for_between_chaos_and_a_dead_signal():
    sample = edited(deep_network(60, std=0.29), "return (x,)", "return ((x + 0.2) @ w0,)")
    for seed in range(2):
        result = convert(sample, seed=seed).result
        assert (result.code, result.scale, result.repairs, result.casts) == ("chaotic", 1, (), 0)


def test_a_pass_at_a_smaller_scale_is_confirmed_on_a_fresh_draw_and_written_down():
    conversion = convert(deep_network(30, std=0.4), repair=False)
    assert [(rerun.case.number, rerun.case.scale) for rerun in conversion.check.reruns] == [(n, 0.5) for n in range(6)]
    assert json.loads(conversion.files()["graph_net.json"])["dtype_generalization_scale"] == 0.5
    assert b"dtype_generalization_scale" not in converted(PLAIN).files()["graph_net.json"]


def test_one_rounding_of_the_weights_can_miss_a_sharp_softmax_that_several_find(monkeypatch):
    body = "scores = (x @ w) @ (keys @ w).T\nreturn (scores.softmax(-1) @ keys,)"
    sample = files(body, x=tensor(2, 16, std=10.0), w=W, keys=tensor(64, 16))
    chaotic = [seed for seed in range(12) if unrepaired(sample, seed=seed).code == "chaotic"]
    monkeypatch.setattr(probes, "_ROUNDED_AT", (1.0,))
    assert any(unrepaired(sample, seed=seed).code == "inaccurate" for seed in chaotic)


@pytest.mark.usefixtures("readings")
def test_chaos_does_not_excuse_a_cast_that_is_wrong():
    sample = deep_network(30, std=0.4, make=tensor)
    wrong = edited(convert(sample, repair=False).files(), "x @ w0", "x.to(torch.float8_e8m0fnu).to(w0.dtype) @ w0")
    result = validate(wrong, sample)
    assert result.code == "inaccurate"
    assert "a cast before it" in result.notes[0]


def test_an_original_in_bfloat16_is_not_held_to_more_digits_than_it_has():
    sample = files(f"return (x{' @ w' * 12},)", x=tensor(64, 16, dtype=BF16), w=tensor(16, 16, dtype=BF16, std=0.25))
    assert unrepaired(sample, FP16, tolerance=0.003).code == "chaotic"


def test_an_original_that_explodes_is_judged_at_a_smaller_scale():
    sample = edited(deep_network(24, std=20.0, activation="neg"), "return (x,)", "return (x / x.amax(),)")
    result = unrepaired(sample, tolerance=0.1)
    assert (result.verdict, result.scale) == ("passed", 0.2)


@pytest.mark.parametrize("std", [1.0, 0.03])
def test_drawn_weights_that_leave_the_range_are_unverified_but_inputs_that_do_fail(std):
    assert unrepaired(deep_network(9, std, "neg"), FP16).code == "out-of-range-when-drawn"
    assert unrepaired(deep_network(9, std, "neg", tensor), FP16).verdict == "failed"


@pytest.mark.parametrize(
    "line", ["y = h + torch.rand(4, 16)", "y = F.dropout(h, 0.5, True)", "y = h + torch.empty(16).normal_()"]
)
def test_both_sides_draw_the_same_random_numbers(line):
    state = torch.get_rng_state()
    assert converted(files(f"h = x @ w\n{line}\nreturn (y,)")).result.error < 0.01
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("y = torch.log(-h.abs() - 1)", "original-non-finite"),
        ("y = F.embedding(torch.tensor([99]), h)", "original-crashes"),
        ("y = h * 0", "no-signal"),
    ],
)
def test_a_bad_original_is_unverified_and_written_with_a_mark(line, code):
    conversion = convert(files(f"h = x @ w\n{line}\nreturn (h, y)"))
    result = conversion.result
    assert (result.verdict, result.code, result.line, result.error) == ("unverified", code, FIRST_LINE + 1, None)
    assert json.loads(conversion.files()["graph_net.json"])["dtype_generalization_unverified"] == code


def test_a_graph_whose_types_cannot_be_told_is_not_written():
    conversion = convert(files("h = x.view(5, 7)\nreturn (h @ w,)"))
    assert (conversion.result.code, conversion.result.line, conversion.files()) == (
        "original-crashes",
        FIRST_LINE,
        None,
    )
    assert conversion.result.notes == ()


def test_a_constant_of_zeros_is_compared_in_full():
    assert converted(files("return (x @ w, torch.zeros_like(x))")).result.error > 0


@pytest.mark.parametrize(("fill", "worst"), [(-32752.0, 0.0), (-math.inf, 0.0), (0.0, math.inf), (math.nan, math.inf)])
def test_what_stands_for_infinity_is_compared_by_sign(fill, worst, readings):
    expected = Expected.of(torch.tensor([1.0, -3e38]), readings)
    assert expected.deviation_of(torch.tensor([1.0, fill]).half(), readings)().worst_element == worst


@pytest.mark.parametrize("size", [1e-30, 1e25])
def test_a_norm_holds_where_its_squares_do_not(size, readings):
    expected = Expected.of(torch.full((4,), size), readings)
    assert expected.error_of(torch.full((4,), size * 1.5), readings)() == pytest.approx(0.5)


@pytest.mark.parametrize("dtype", [BF16, FP16])
def test_a_float_mask_that_is_not_quite_binary_is_no_overflow(dtype):
    body = "bias = (1.0 - keep) * -3.4028234663852886e38\nreturn ((x @ w + bias).softmax(-1),)"
    sample = files(body, x=X, w=W, keep=tensor(16, mean=0.9, std=0.2))
    assert unrepaired(sample, dtype).code != "non-finite"


def test_only_the_users_own_rules_may_keep_every_matmul_wide(tmp_path):
    result = converted(PLAIN, rules=rules_file(tmp_path, "fp32_only_functions: [F.linear]")).result
    assert "the rules keep every matmul" in result.notes[0]


def test_a_conversion_that_leaves_every_matmul_wide_by_itself_fails():
    sample = files("return (torch.addmm(torch.tensor(1e6), x, w),)")
    assert convert(sample, FP16, check="static").result.code == "not-converted"
