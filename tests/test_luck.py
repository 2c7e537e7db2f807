"""Verdicts and repairs that do not hang on one lucky or unlucky draw of the weights."""

from statistics import quantiles

import pytest
from builders import BF16, FP16, W, X, convert, converted, files, parse, rules_file, tensor, validate, wide

from graphnet_cli.batch.repairs import overrides
from graphnet_cli.repair.drift import residual_stream
from graphnet_cli.run.typed_sample import prepare_as_recorded
from graphnet_cli.verify.cancellation import narrow_sums

LAYERS = 40
SHARP_ATTENTION = files(
    "scores = (x @ w) @ (keys @ w).T\nreturn (scores.softmax(-1) @ keys,)",
    x=tensor(2, 16, std=10.0),
    w=W,
    keys=tensor(64, 16),
)


def residual_network(features, rows=1):
    layers = "".join(f"h{at + 1} = h{at} + F.linear(h{at}, w{at})\n" for at in range(LAYERS))
    weights = {f"w{at}": tensor(64, 64, std=0.01) for at in range(LAYERS)}
    body = f"{layers}return (F.linear(h{LAYERS}, head),)"
    return files(body, h0=tensor(rows, 64), head=tensor(features, 64), **weights)


def found_by(search, body, **arguments):
    typed = prepare_as_recorded(parse(files(body, x=X, w=W, **arguments))).typed
    return {node.name for node in search(typed)}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = F.linear(x @ w, few)\nreturn (y.T * 2,)", {"y"}),
        ("h = x @ w\ny = h[0] @ h[1]\nreturn (h, y)", {"y"}),
        ("y = F.conv1d(x.view(1, 16, 4), few.view(2, 16, 1))\nreturn (y,)", {"y"}),
        ("y = F.conv1d(x.view(1, 16, 4), w.view(16, 16, 1))\nreturn (y,)", set()),
        ("y = F.linear(x, few)\nreturn (y.sigmoid(),)", set()),
        ("y = F.linear(x, few)\nreturn (y @ few,)", set()),
        ("y = F.linear(x, few)\nreturn (x @ w + y[:, :1],)", set()),
    ],
)
def test_narrow_sums_are_those_that_make_an_output_alone(body, expected):
    assert found_by(narrow_sums, body, few=tensor(2, 16)) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a = x + x @ w\nn = F.layer_norm(a, (16,))\nb = a + n @ w", {"a", "b"}),
        ("a = x + x @ w\nn = F.layer_norm(a, (16,))\nb = n + n @ w", {"a", "n", "b"}),
        ("a = x + x @ w\nb = a @ w + x", set()),
    ],
)
def test_the_residual_stream_is_what_bypasses_the_matmuls(body, expected):
    assert found_by(residual_stream, f"{body}\nreturn (b.relu(),)") == expected


def test_one_rerun_foresees_the_spread_of_errors_over_seeds():
    sample = residual_network(1)
    comparisons = [convert(sample, repair=False, tolerance=1e9, seed=seed).assessment.comparison for seed in range(40)]
    one_in_eight = quantiles([comparison.output_error for comparison in comparisons], n=8)[-1]
    assert 0.5 < comparisons[0].unlucky_error / one_in_eight < 2


def test_an_output_that_may_cancel_gets_a_wide_stream_though_this_draw_passes(tmp_path):
    sample, options = residual_network(1), {"tolerance": 0.03, "seed": 1}
    plain, repaired = converted(sample, **options), convert(sample, **options)
    assert plain.result.error < 0.7 * options["tolerance"]
    assert "may cancel" in plain.result.notes[0]
    assert (repaired.result.verdict, repaired.result.low_flops) == ("passed", 1)
    assert wide(repaired) >= {f"h{at + 1}" for at in range(LAYERS)}
    assert repaired.assessment.comparison.unlucky_error < 0.6 * plain.assessment.comparison.unlucky_error
    rules = rules_file(tmp_path, overrides([repaired.result]))
    assert converted(sample, BF16, rules, **options).files() == repaired.files()


@pytest.mark.parametrize(("features", "rows"), [(64, 1), (1, 256)])
def test_luck_evens_out_over_many_features_or_unlike_rows(features, rows):
    result = convert(residual_network(features, rows), tolerance=0.03).result
    assert (result.verdict, result.casts, result.notes) == ("passed", 0, ())


def test_a_near_tie_is_seen_as_chaos_at_every_seed():
    for seed in range(24):
        conversion = converted(SHARP_ATTENTION, seed=seed)
        assert validate(conversion.files(), SHARP_ATTENTION, seed=seed).verdict == "passed"


def test_an_original_in_bfloat16_is_not_held_to_more_digits_than_it_has():
    sample = files(f"return (x{' @ w' * 12},)", x=tensor(64, 16, dtype=BF16), w=tensor(16, 16, dtype=BF16, std=0.25))
    result = converted(sample, FP16, tolerance=0.003).result
    assert result.error > 0.003
    assert "own error" in result.notes[0]


def test_an_exact_constant_does_not_excuse_drift():
    sample = files("return (x @ w + shift - 199,)", x=X, w=W, shift=tensor(16, mean=199.0, std=0.0))
    assert convert(sample, repair=False).result.code == "inaccurate"


def test_trials_do_not_repeat_a_write():
    sample = files("y = x[:, :2] * 1\nz = y.addmm_(x, few)\nreturn (z,)", x=X, few=tensor(16, 2))
    conversion = converted(sample)
    assert conversion.result.error < 0.01
    assert conversion.result.notes == ()
