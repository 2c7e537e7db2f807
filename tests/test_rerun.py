"""Verdicts from reruns, and repair."""

import json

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
    files,
    parse,
    rules_file,
    tensor,
    validate,
    wide,
)

from graphnet_cli.batch.repairs import overrides
from graphnet_cli.diagnostics import SampleError
from graphnet_cli.run import memory
from graphnet_cli.run.typed_sample import prepare_as_recorded
from graphnet_cli.run.values import Values, find_variances
from graphnet_cli.verify.lockstep import Arguments
from graphnet_cli.verify.signal import Signal

UNDERFLOWING = files("h = x @ w @ w\nfaint = h * 1e-4 * 1e-4\ny = faint * 1e4 * 1e4\nreturn (y @ w,)")
# Rounding `shifted` loses the signal, though it leaves no range and its weights are harmless.
DRIFTING = files("h = x @ w @ w @ w\nshifted = h + 200\ny = shifted - 200\nreturn (y @ w,)")
CHAOTIC = files("h = x @ w\nreturn (torch.topk(h.flatten(), 2000)[1],)", x=tensor(400, 16), w=W)


def test_overflow_is_blamed_on_the_call_that_overflows():
    conversion = convert(OVERFLOWING, FP16, repair=False)
    result = conversion.result
    assert (result.verdict, result.code, result.op, result.line) == ("failed", "non-finite", "linear", FIRST_LINE + 2)
    assert conversion.files() is None


def test_an_overflow_that_the_outputs_hide_is_found():
    sample = files("h = x @ w\nsquare = h * h\nreturn (x + torch.rsqrt(square + 1),)", x=tensor(4, 16, std=500.0), w=W)
    assert convert(sample, FP16, repair=False).result.line == FIRST_LINE + 1


@pytest.mark.parametrize(
    ("sample", "dtype", "needed"),
    [(OVERFLOWING, FP16, "loud"), (UNDERFLOWING, FP16, "faint"), (DRIFTING, BF16, "shifted")],
)
def test_repair_cures_and_its_overrides_reproduce_the_files(sample, dtype, needed, tmp_path):
    assert convert(sample, dtype, repair=False).result.verdict == "failed"
    repaired = convert(sample, dtype)
    assert repaired.result.verdict == "passed"
    assert needed in wide(repaired)
    assert repaired.result.low_flops >= 0.5
    rules = rules_file(tmp_path, overrides([repaired.result]))
    assert converted(sample, dtype, rules).files() == repaired.files()


def test_repair_gives_up_rather_than_widen_most_flops():
    sample = files(
        "loud = x @ w\nreturn (F.layer_norm(loud, (16,)),)", x=tensor(4, 16, std=100.0), w=tensor(16, 16, std=1e3)
    )
    result = convert(sample, FP16).result
    assert (result.verdict, result.line) == ("failed", FIRST_LINE)
    assert "no cure" in result.notes[-1]
    assert "bf16" in result.help


def test_drift_is_shown_where_it_grows():
    result = convert(DRIFTING, repair=False).result
    assert (result.code, result.line) == ("inaccurate", FIRST_LINE + 2)


def test_a_tight_tolerance_fails():
    assert convert(PLAIN, tolerance=1e-6).result.code == "inaccurate"


def test_a_top_k_is_judged_by_each_nodes_own_error():
    result = converted(CHAOTIC).result
    assert result.error > 0.05
    assert "own error" in result.notes[0]


def test_outputs_that_die_out_prove_nothing():
    body = "p = torch.arange(3000.0)\ncode = p.sin()\nreturn (code * 1e-5 * 1e-4,)"
    wrong = files(body.replace("3000.0)", "3000.0).to(torch.bfloat16)"))
    result = validate(wrong, files(body))
    assert (result.code, result.op) == ("inaccurate", "sin")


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
        ("y = h.view(5, 7) + 1", "original-crashes"),
        ("y = F.embedding(torch.tensor([99]), h)", "original-crashes"),
    ],
)
def test_a_bad_original_is_unverified_and_written_with_a_mark(line, code):
    conversion = convert(files(f"h = x @ w\n{line}\nreturn (y,)"))
    assert (conversion.result.verdict, conversion.result.code, conversion.result.line) == (
        "unverified",
        code,
        FIRST_LINE + 1,
    )
    assert json.loads(conversion.files()["graph_net.json"])["dtype_generalization_unverified"] == code


def test_an_original_of_zeros_is_unverified():
    assert convert(files("return (x @ x.t(),)", x=tensor(4, 16, std=0.0))).result.code == "no-signal"


def test_strict_also_tries_graphnets_replay_values():
    # At a fifth of the std, the denominator comes close enough to zero to overflow float16.
    body = "spread = x.std()\ngain = (1 / spread).pow(8)\nreturn (F.layer_norm(x @ w * gain, (16,)),)"
    sample = files(body, x=tensor(64, 16), w=W)
    assert convert(sample, FP16, repair=False).result.verdict == "passed"
    assert "replay values" in convert(sample, FP16, repair=False, strict=True).result.message
    assert convert(sample, FP16, strict=True).result.verdict == "passed"


def test_the_seed_decides_the_values():
    errors = [converted(PLAIN, seed=seed).result.error for seed in (1, 1, 2)]
    assert errors[0] == errors[1] != errors[2]


def test_drawn_values_have_the_recorded_statistics_and_full_rank():
    record = parse(files("return (x,)", x=tensor(1024, 1024, mean=3.0, std=0.5))).records["x"]
    values = Values().draw(record, 0)
    assert (values.mean().item(), values.std().item()) == pytest.approx((3.0, 0.5), abs=0.01)
    assert torch.linalg.matrix_rank(values.double()) == 1024


def test_variances_are_found_from_the_graph():
    body = "y = F.batch_norm(x, a, b) * (c.view(1, 16) + 1e-5).rsqrt()\nreturn (y,)"
    subject = prepare_as_recorded(parse(files(body, x=X, a=tensor(16), b=tensor(16), c=tensor(16))))
    assert find_variances(subject.typed) == {"b", "c"}


@pytest.mark.parametrize(
    ("fill", "error"), [(-32752.0, 0.0), (-torch.inf, 0.0), (0.0, torch.inf), (torch.nan, torch.inf)]
)
def test_mask_fill_is_compared_by_sign(fill, error):
    assert Signal.of(torch.tensor([1.0, -3e38])).error_of(torch.tensor([1.0, fill]).half()) == error


def chain_of_layers(count):
    body = "".join(f"x = x @ w{index}\n" for index in range(count)) + "return (x,)"
    return prepare_as_recorded(parse(files(body, x=X, **{f"w{index}": W for index in range(count)})))


def test_weights_live_from_their_first_use_to_their_last():
    subject = chain_of_layers(20)
    interpreter = Arguments(subject, Values(), torch.device("cpu")).interpreter_for()
    for node in subject.typed.calls:
        interpreter.run_to(node)
        assert len(interpreter.values) <= 3
    assert memory.widest_point(subject.typed)[0] == (16 * 16 + 2 * 4 * 16) * 4


def test_a_sample_that_cannot_fit_is_told_so_before_it_is_tried(monkeypatch):
    monkeypatch.setattr(memory, "capacity", lambda device: 10**9)
    huge = files("return (x @ w,)", x=tensor(1, 100_000), w=tensor(100_000, 100_000))
    with pytest.raises(SampleError, match=r"needs about 100\.0 GB"):
        convert(huge)
    assert convert(huge, check="static").result.verdict == "passed"


@pytest.mark.parametrize("fill", ["-inf", "-1e9"])
def test_a_mask_that_moves_with_rounding_is_no_overflow(fill):
    body = f"h = x @ w\nmask = torch.zeros_like(h).masked_fill_(h.sigmoid() < 0.3, {fill})\n"
    conversion = converted(files(body + "return ((h + mask).softmax(-1),)", x=tensor(2000, 16), w=W))
    assert 0 < {node.name: error for node, error in conversion.assessment.comparison.errors.items()}["mask"] < 0.01


def test_an_error_that_is_mostly_the_rounding_of_weights_is_judged_node_by_node():
    sample = files("return (x @ w @ w,)", x=tensor(64, 16), w=W)
    result = converted(sample, tolerance=0.99 * converted(sample).result.error).result
    assert "own error" in result.notes[0]


@pytest.mark.parametrize("dtype", [BF16, FP16])
def test_a_float_mask_that_is_not_quite_binary_is_no_overflow(dtype):
    body = "bias = (1.0 - keep) * -3.4028234663852886e38\nreturn ((x @ w + bias).softmax(-1),)"
    sample = files(body, x=X, w=W, keep=tensor(16, mean=0.9, std=0.2))
    assert convert(sample, dtype, repair=False).result.verdict == "passed"
