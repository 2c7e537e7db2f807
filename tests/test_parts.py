"""The faint parts of a result: which count as ruined, and what a wide tail costs."""

from dataclasses import replace

import pytest
from builders import BF16, FP16, W, convert, converted, edited, files, tensor, validate, weight, wide

from graphnet_cli.blame import checkpoint
from graphnet_cli.inputs.cases import cases_of
from graphnet_cli.repair import search
from graphnet_cli.run import interpreter

ARGUMENTS = {
    "x": tensor(32, 16),
    "w": W,
    "state": tensor(32, 16, mean=3.0),
    "ids": tensor(32, 1, dtype="int64", mean=None, std=None, min_val=3000, max_val=9000),
    "far": tensor(32, 1, data=[3000.5] + [0.5] * 31),
    "anchors": tensor(32, 16, mean=900.0, std=200.0),
}
RUINS = {
    "scores beside boxes": ("y = torch.cat([h[:, 1:] * 640, 1 - (h[:, :1] * 0.3 + 7).sigmoid()], 1)", "column 15"),
    "the same in channels": (
        "y = torch.stack([h * 640, 1 - (h * 0.3 + 7).sigmoid()]).view(2, 256, 2)",
        "slice 1",
    ),
    "confident scores": ("y = (h[:, 0] + 8).sigmoid()", "the whole"),
    "a row far off": ("y = h + far", "row 0"),
    "an offset": ("y = h + 900", "row"),
    "ids beside features": ("y = torch.cat([ids.float(), h * 5000], 1)", "column 0"),
    "ids that are written": ("h[:, :1] = ids\ny = h", "column 0"),
    "a running average": ("state.mul_(0.999).add_(h, alpha=0.001)\ny = h", "the change made to it"),
    "a state that is returned": ("y = state.lerp(h, 0.001)", "the difference from state"),
}


def sample_of(lines):
    return files(f"h = x @ w\n{lines}\nreturn (y,)", **ARGUMENTS)


@pytest.mark.usefixtures("readings")
@pytest.mark.parametrize("dtype", [BF16, FP16])
@pytest.mark.parametrize(("lines", "part"), RUINS.values(), ids=RUINS)
def test_a_ruined_part_is_seen_behind_a_small_norm(lines, part, dtype):
    result = convert(sample_of(lines), dtype, repair=False).result
    assert (result.code, result.error < 0.01, part in result.message) == ("inaccurate", True, True)


@pytest.mark.parametrize(("lines", "_"), RUINS.values(), ids=RUINS)
def test_a_wide_tail_cures_it_for_no_flops(lines, _):
    result = convert(sample_of(lines)).result
    assert (result.verdict, result.low_flops, result.casts <= 3) == ("passed", 1, True)


@pytest.mark.parametrize(
    "line",
    [
        "y = h.relu()",
        "y = (h - 2).relu()",
        "y = h + 3",
        "y = (h + 900) @ w",
        "y = (h + torch.ones(32, 16).triu(1) * -900).softmax(-1)",
        "y = torch.cat([ids.remainder(200), h], 1)",
        "y = (h, torch.full_like(h, 0.1), state)",
        "y = ids.float() @ w[:1]",
    ],
)
def test_what_is_no_ruin_and_needs_no_repair(line):
    result = convert(sample_of(line)).result
    assert (result.verdict, result.repairs) == ("passed", ())


def test_a_result_is_cast_back_where_that_loses_nothing():
    assert convert(sample_of(RUINS["scores beside boxes"][0])).result.float32_outputs == 0
    assert convert(sample_of(RUINS["confident scores"][0])).result.float32_outputs == 1


def test_a_result_that_was_wrongly_expected_to_survive_its_cast_stays_float32(monkeypatch):
    cures = search.tail_cures
    monkeypatch.setattr(search, "tail_cures", lambda *given: [replace(cure, casts_back=True) for cure in cures(*given)])
    result = convert(sample_of(RUINS["confident scores"][0])).result
    assert (result.verdict, result.float32_outputs) == ("passed", 1)


def test_a_cast_back_is_undone_if_a_fresh_draw_does_not_survive_it(monkeypatch):
    monkeypatch.setattr(search, "with_a_fresh_draw", lambda cases: [*cases, cases[0].varied(0.001, len(cases))])
    body = "h = x @ w\nreturn (torch.cat([h[:, 1:] * 640, 1 - (h[:, :1] * 0.3 + 7).sigmoid()], 1),)"
    result = convert(files(body, x=ARGUMENTS["x"], w=weight(16, 16, std=0.25))).result
    assert (result.verdict, result.float32_outputs) == ("passed", 1)


def test_a_tail_far_above_the_floor_fails_nothing_but_is_worth_a_few_casts():
    sample = sample_of("y = anchors * 1.5 + h")
    assert convert(sample, repair=False).result.verdict == "passed"
    assert "anchors" in wide(convert(sample))


def test_a_tail_stops_at_a_large_argument():
    body = "h = F.embedding(ids, table)\nreturn (h + h @ w + 900,)"
    repaired = convert(files(body, ids=ARGUMENTS["ids"], table=tensor(100_000, 16), w=W))
    assert (repaired.result.verdict, repaired.result.float32_outputs, "table" in wide(repaired)) == ("passed", 1, False)


def test_without_a_matmul_only_whole_outputs_and_writes_are_judged():
    assert converted(files("return ((x + 8).sigmoid(),)", x=tensor(32, 16))).result.low_values == 1
    step = files("state.add_(x, alpha=0.001)\nreturn (x,)", **ARGUMENTS)
    assert "the change made to it" in convert(step, repair=False).result.message


def test_an_index_that_is_rounded_in_the_middle_of_a_graph_is_no_near_tie():
    places = tensor(32, data=[float(257 + 2 * at) for at in range(32)])
    sample = files("rows = table[places.long()]\nreturn (rows @ w,)", places=places, table=tensor(400, 16), w=W)
    rounded = edited(converted(sample).files(), "places.long()", "places.bfloat16().long()")
    assert validate(rounded, sample).code == "inaccurate"


def test_an_output_of_few_elements_gets_several_draws_however_large_the_graph():
    counts = [
        len(cases_of(convert(files(body, x=tensor(2048, 2048)), check="static").original, 0))
        for body in ("return (x @ x,)", "return (x @ x, x[0] @ x[1])")
    ]
    assert counts == [1, 5]


def sums_near_6000(count):
    """The sample makes them in float32, and their differences are what matters."""
    body = "return ((x @ w).float().log_softmax(-1)[..., 0].sum(-1),)"
    return files(body, x=tensor(count, 1850, 16), w=W)


@pytest.mark.usefixtures("readings")
@pytest.mark.parametrize("count", [2, 6, 7])
def test_a_result_of_a_few_elements_is_judged_by_its_spread_over_all_draws(count):
    plain, repaired = (convert(sums_near_6000(count), repair=repair).result for repair in (False, True))
    assert (plain.code, plain.error < 0.005, "the whole" in plain.message) == ("inaccurate", True, True)
    assert (repaired.verdict, repaired.float32_outputs, repaired.low_flops) == ("passed", 1, 1)


@pytest.mark.parametrize("count", [2, 6])
def test_a_few_logits_need_no_repair(count):
    result = convert(files("return (x @ w,)", x=tensor(1, 16), w=tensor(16, count))).result
    assert (result.verdict, result.repairs) == ("passed", ())


@pytest.mark.parametrize("dtype", [BF16, FP16])
def test_a_cured_graph_may_return_only_indices(dtype):
    body = "h = F.linear(x, w) + 300\nd = (h[:, None] - table).square().sum(-1)\nreturn (d.argmin(-1),)"
    result = convert(files(body, x=tensor(8, 16), w=W, table=tensor(12, 16, mean=300.0)), dtype).result
    assert (result.verdict.is_written, bool(result.repairs)) == (True, True)


@pytest.mark.parametrize(("lines", "_"), RUINS.values(), ids=RUINS)
def test_a_trial_that_starts_after_the_last_matmul_measures_what_a_whole_one_does(lines, _, monkeypatch):
    resumed = convert(sample_of(lines))
    monkeypatch.setattr(checkpoint, "_MOST_ELEMENTS", 0)
    whole = convert(sample_of(lines))
    assert (resumed.result, resumed.result.profile, resumed.files()) == (
        whole.result,
        whole.result.profile,
        whole.files(),
    )


@pytest.mark.parametrize(
    ("results", "draws"),
    [("y", 5), ("y, h.tanh()", 6), ("(h + 8).sigmoid().log()", 6)],
    ids=["the whole tail", "a part of it", "cast back"],
)
def test_a_cure_for_the_tail_runs_matmuls_again_only_on_a_fresh_draw_if_it_may_be_luck(results, draws, monkeypatch):
    ran, invoke = [], interpreter.invoke
    monkeypatch.setattr(interpreter, "invoke", lambda node, *rest: ran.append(node.name) or invoke(node, *rest))
    sample = files(f"h = x @ w\ny = (h[:, 0] + 8).sigmoid()\nreturn ({results},)", **ARGUMENTS)
    result = convert(sample).result
    assert (result.verdict, bool(result.repairs)) == ("passed", True)
    assert ran.count("h") == 2 * draws
