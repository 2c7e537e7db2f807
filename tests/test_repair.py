"""Repair: each kind of cure, what it may cost, and that its overrides give the same files again."""

from dataclasses import replace

import pytest
from builders import (
    BF16,
    FIRST_LINE,
    FP16,
    OVERFLOWING,
    PLAIN,
    W,
    X,
    convert,
    deep_network,
    edited,
    files,
    rules_file,
    tensor,
    weight,
    wide,
)

from graphnet_cli.check import runner
from graphnet_cli.repair import search, trials
from graphnet_cli.run import interpreter

LAYERS = 40
PADDED = tensor(4, 1, dtype="bool", mean=None, std=None, data=[True, False, False, False])
CURES = {
    "overflow": (OVERFLOWING, FP16, "loud"),
    "underflow": (
        files("h = x @ w @ w\nfaint = h * 1e-4 * 1e-4\ny = faint * 1e4 * 1e4\nreturn (y @ w,)"),
        FP16,
        "faint",
    ),
    "cancellation": (files("h = x @ w @ w\nshifted = h + 200\ny = shifted - 200\nreturn (y @ w,)"), BF16, "shifted"),
    "lost addend": (files("y = a + x @ w\nreturn (y,)", x=X, w=W, a=tensor(4, 16, mean=900.0, std=200.0)), BF16, "a"),
    "whole numbers": (
        files("y = torch.cat([i, x @ w], 1)\nreturn (y,)", x=X, w=W, i=tensor(4, 1, data=[1.0, 257.0, 3001.0, 7.0])),
        BF16,
        "i",
    ),
    "a bound below one": (
        files("p = (x @ w * 9).sigmoid().clamp(max=0.9999)\nreturn ((1 - p).log() @ w,)"),
        FP16,
        "p",
    ),
    "a root of what cancels": (
        files(
            "size = (p * p).sum(1, keepdim=True)\ninner = p @ p.T\n"
            "return (x @ w, (size + size.T - 2 * inner + 0.1).sqrt())",
            x=tensor(256, 16),
            w=W,
            p=tensor(32, 3, mean=20.0),
        ),
        FP16,
        "inner",
    ),
    "a pole at one": (files("p = (x @ w * 2).tanh().clamp(-0.9999, 0.9999)\nreturn (p.atanh(),)"), BF16, "p"),
    "a row masked throughout": (
        files(
            "mask = torch.zeros(4, 4).masked_fill(pad, -3.4e38)\nq = (x @ w)[None]\n"
            "return (F.scaled_dot_product_attention(q, q, q, attn_mask=mask),)",
            x=X,
            w=W,
            pad=PADDED,
        ),
        FP16,
        "mask",
    ),
    "a constant that matters": (
        files(
            "mask = torch.zeros(4, 16).masked_fill(pad, -1e9)\nreturn ((x @ w + mask).softmax(-1),)",
            x=X,
            w=W,
            pad=PADDED,
        ),
        FP16,
        "mask",
    ),
    "a cheap matmul": (
        files(
            "size = (p * p).sum(1, keepdim=True)\ninner = p @ p.T\nreturn (x @ w, size + size.T - 2 * inner)",
            x=tensor(256, 16),
            w=W,
            p=tensor(32, 3, mean=20.0),
        ),
        BF16,
        "inner",
    ),
}


def residual_network():
    layers = "".join(f"h{at + 1} = h{at} + F.linear(h{at}, w{at})\n" for at in range(LAYERS))
    weights = {f"w{at}": tensor(64, 64, std=0.005) for at in range(LAYERS)}
    return files(f"{layers}return (F.linear(h{LAYERS}, head),)", h0=tensor(8, 64), head=tensor(64, 64), **weights)


def widened(result):
    return [node for step in result.repairs for node in step.nodes]


@pytest.mark.parametrize(("sample", "dtype", "needed"), CURES.values(), ids=CURES)
def test_a_cure_is_a_few_nodes_and_its_overrides_reproduce_the_files(sample, dtype, needed, tmp_path):
    assert convert(sample, dtype, repair=False).result.verdict != "passed"
    repaired = convert(sample, dtype)
    assert repaired.result.verdict == "passed"
    assert needed in wide(repaired)
    assert repaired.result.low_flops >= 0.5
    assert len(widened(repaired.result)) <= 10
    entries = [f"{{node: {list(step.nodes)}, precision: {step.precision}}}" for step in repaired.result.repairs]
    rules = rules_file(tmp_path, f"overrides: [{', '.join(entries)}]")
    assert convert(sample, dtype, rules, repair=False).files() == repaired.files()


def test_what_costs_no_flops_comes_first_and_is_narrowed():
    body = "h = x @ w\na = h.tanh()\nb = a.neg()\nshifted = b + 200\ny = shifted - 200\nc = y.relu()\nd = c.tanh()"
    result = convert(files(f"{body}\nreturn (d @ w,)")).result
    assert result.low_flops == 1
    assert "shifted" in widened(result)
    assert len(widened(result)) <= 3


NEAR_MISSES = {
    "a peak near the end": (
        files("y = x @ w * 8000\nreturn ((y / 8000) @ w,)", x=tensor(4, 16, mean=1.0, std=0.1), w=W),
        FP16,
    ),
    "an error near the tolerance": (files("y = x @ w + 20\nreturn ((y - 20) @ w,)", x=tensor(64, 16), w=W), BF16),
}


@pytest.mark.parametrize(("sample", "dtype"), NEAR_MISSES.values(), ids=NEAR_MISSES)
def test_a_near_miss_is_repaired_though_it_passes(sample, dtype):
    assert convert(sample, dtype, repair=False).result.verdict == "passed"
    repaired = convert(sample, dtype)
    assert (repaired.result.verdict, repaired.result.low_flops) == ("passed", 1)
    assert "y" in wide(repaired)


def test_drift_along_a_residual_stream_is_cured_for_no_flops_within_the_reruns(monkeypatch):
    reruns, measure = set(), runner.measure
    monkeypatch.setattr(runner, "measure", lambda *given: reruns.add(next(iter(given[1])).converted) or measure(*given))
    result = convert(residual_network(), tolerance=0.008).result
    assert (result.verdict, result.low_flops) == ("passed", 1)
    assert 2 < len(reruns) <= 1 + 12


def test_a_large_graph_is_not_narrowed(monkeypatch):
    narrowed = convert(residual_network(), tolerance=0.01).result
    monkeypatch.setattr(trials, "_SPARE_ELEMENTS", 1000)
    assert len(widened(convert(residual_network(), tolerance=0.01).result)) > len(widened(narrowed))


def test_a_crash_is_cured_by_widening_the_call_that_raised(monkeypatch):
    def without_a_half_erf(node, args, kwargs, device):
        if node.target == "erf" and args[0].dtype.itemsize == 2:
            raise RuntimeError("not implemented for 'BFloat16'")
        return invoke(node, args, kwargs, device)

    invoke, sample = interpreter.invoke, files("y = (x @ w).erf()\nreturn (y @ w,)")
    monkeypatch.setattr(interpreter, "invoke", without_a_half_erf)
    assert convert(sample, repair=False).result.code == "crash"
    result = convert(sample).result
    assert (result.verdict, widened(result)) == ("passed", ["y"])


def test_repair_gives_up_rather_than_widen_most_flops_and_the_help_fits():
    body = "loud = x @ w\nreturn (F.layer_norm(loud, (16,)),)"
    sample = files(body, x=tensor(4, 16, std=100.0), w=tensor(16, 16, std=1e3))
    result = convert(sample, FP16).result
    assert (result.verdict, result.line, result.repairs) == ("failed", FIRST_LINE, ())
    assert "no cure" in result.notes[-1]
    assert "bf16" in result.help
    assert "repair" not in result.help
    assert "--no-repair" in convert(sample, FP16, repair=False).result.help


def test_a_bfloat16_run_is_not_told_to_use_bfloat16():
    result = convert(files("return (1 / (x @ w + 900 - 900),)"), repair=False).result
    assert result.code == "non-finite"
    assert "bf16" not in result.help


def test_a_vocabulary_is_not_widened_with_the_calls_after_it():
    ids = tensor(64, dtype="int64", mean=None, std=None, max_val=999)
    body = "shifted = F.embedding(ids, table) + 200\nreturn ((shifted - 200) @ w,)"
    repaired = convert(files(body, ids=ids, table=tensor(100_000, 16), w=W))
    assert repaired.result.verdict == "passed"
    assert "table" not in wide(repaired)


def test_a_piece_goes_wholly_wide_only_rather_than_fail():
    assert convert(files("return (x.argsort(),)", x=tensor(2000))).result.code == "near-ties"
    result = convert(files("return (x * x,)", x=tensor(64, std=1e5)), FP16).result
    assert (result.verdict, result.low_values) == ("passed", 0)
    assert "wholly wide" in result.notes[0]


def test_a_sample_that_stays_near_ties_is_written_plain():
    tied = "h = x @ w\nreturn (w[(h.tanh(){}).argmax(-1)],)"
    result = convert(files(tied.format(""), x=tensor(4000, 16, std=0.2), w=W)).result
    assert (result.code, result.repairs, result.casts) == ("near-ties", (), 0)
    offset = files(tied.format(" + 9"), x=tensor(4000, 16, std=0.2), w=W)
    assert "the values that this line chooses from" in convert(offset, repair=False).result.notes[0]
    assert convert(offset).result.code == "near-ties"


def test_a_chaotic_sample_keeps_only_what_keeps_it_finite():
    sample = edited(
        deep_network(30, std=0.4, make=tensor), "return (x,)", "loud = x * 3e4 * 9\n        return (loud / 9e4,)"
    )
    result = convert(sample, FP16).result
    assert (result.code, len(result.repairs), "loud" in widened(result)) == ("chaotic", 1, True)


def test_a_cure_is_confirmed_on_a_draw_that_the_search_has_not_seen():
    assert [rerun.case.number for rerun in convert(PLAIN).check.reruns] == [0, 1, 2, 3, 4]
    assert [rerun.case.number for rerun in convert(OVERFLOWING).check.reruns] == [0, 1, 2, 3, 4]
    assert [rerun.case.number for rerun in convert(CURES["cancellation"][0]).check.reruns] == [0, 1, 2, 3, 4, 5]


def test_a_large_value_that_stays_float32_anyway_needs_no_repair():
    sample = files("return (F.batch_norm(x @ w, m, v),)", x=X, w=W, m=tensor(16), v=tensor(16, mean=7e5))
    assert convert(sample, FP16).result.repairs == ()


def test_a_short_sum_is_widened_if_cuda_would_round_it_beyond_a_tight_tolerance():
    sample = files("y = (x @ w).relu().cumsum(0)\nreturn (y,)", x=tensor(60, 16), w=W)
    assert convert(sample).result.repairs == ()
    assert "y" in wide(convert(sample, tolerance=0.008))


def test_short_of_a_cure_flops_are_not_spent_on_a_small_gain():
    sample = files("return (x @ w * (y @ u),)", x=tensor(64, 16), y=tensor(64, 16), w=W, u=W)
    result = convert(sample, tolerance=0.0025).result
    assert (result.code, result.low_flops) == ("chaotic", 1)


def test_even_with_no_narrowing_the_search_starts_small(monkeypatch):
    monkeypatch.setattr(trials, "_SPARE_ELEMENTS", 0)
    free = files("other = (x @ w).tanh()\ny = other @ w + 200 - 200\nreturn (y @ w,)")
    assert "other" not in wide(convert(free))
    body = "size = (p * p).sum(1, keepdim=True)\nreturn (x @ w @ w @ w, size + size.T - 2 * (p @ p.T))"
    result = convert(files(body, x=tensor(256, 16), w=W, p=tensor(32, 3, mean=20.0))).result
    assert (result.verdict, result.low_flops > 0.97) == ("passed", True)


@pytest.mark.parametrize("width", [16, 1024], ids=["in a small sample", "beside large weights"])
def test_a_table_may_be_widened(width):
    body = "return (x @ w * (1 - level[:4, None]).sqrt(),)"
    level = tensor(1000, mean=0.998, std=0.0002)
    repaired = convert(files(body, x=tensor(4, width), w=tensor(width, width), level=level))
    assert (repaired.result.verdict, "level" in wide(repaired)) == ("passed", True)


def test_the_matmuls_nearest_to_a_node_that_magnifies_are_widened_first(monkeypatch):
    monkeypatch.setattr(trials, "_SPARE_ELEMENTS", 0)
    body = "early = x @ w @ w @ w @ w\nnear = (early + 30) @ u\nlast = near @ u\nreturn (last - last.mean(0),)"
    result = convert(files(body, x=tensor(256, 16), w=W, u=tensor(16, 16, std=0.25))).result
    assert result.verdict == "passed"
    assert {"near", "last"} <= set(widened(result))


def test_once_a_cure_passes_a_margin_is_not_worth_many_flops():
    sample = files("h = x @ w + 8 - 8\nreturn (h @ u,)", x=tensor(64, 16), w=W, u=W)
    result = convert(sample, tolerance=0.005).result
    assert (result.verdict, result.low_flops) == ("passed", 1)
    assert result.error > 0.7 * 0.005


def test_a_cure_that_holds_only_on_the_values_it_was_found_on_is_searched_further(monkeypatch):
    def with_a_loud_draw(cases):
        return [*cases, replace(cases[0], number=len(cases), scale=1e4)]

    sample = files("shifted = x @ w + 200\nreturn ((shifted - 200) @ w,)", x=X, w=weight(16, 16, std=0.25))
    assert convert(sample, FP16).result.low_flops == 1
    monkeypatch.setattr(search, "with_a_fresh_draw", with_a_loud_draw)
    result = convert(sample, FP16).result
    assert (result.verdict, result.low_flops) == ("passed", 0.5)
