"""Every `help:` can be followed, and its flags and rules do what it says."""

import re
import shlex
from pathlib import Path

import pytest
import torch
from builders import (
    BF16,
    FP16,
    OVERFLOWING,
    PLAIN,
    SAMPLES,
    W,
    constraints,
    convert,
    converted,
    deep_network,
    files,
    rows,
    save,
    tensor,
    validate,
)
from processes import invoke_verbatim

from graphnet_cli import api
from graphnet_cli.sample.folder import read_folder

TIED = files("h = x @ w @ w @ w\npicks = h.argmax(-1)\nreturn (picks, w[picks] @ u)", x=tensor(2000, 16), w=W, u=W)
CHAOTIC = deep_network(12, std=0.4, make=tensor)
EXPLODING = deep_network(9, 2.3, "neg")
LOUD = read_folder(SAMPLES / "loud_feed_forward").files
FIXED_SIZE = files("h = x @ w\nreturn (h.view(4, 2, 8),)", constraints({"S0": 4}, x="S0, 16"))
SILENT, NOT_A_NUMBER = (files(f"h = x @ w\nreturn ({y},)") for y in ("h * 0", "torch.log(-h.abs() - 1)"))


def run(command, *flags):
    """The one row, and what was printed."""
    _, output = invoke_verbatim(command, *flags, "--device", "cpu", "--jobs", 1, "--json", "report.json")
    (row,) = rows("report.json")
    return row, output


def following(way, flags, output):
    """The flags of a user who does as one alternative of a help says. None if it names no flag."""
    if "--rules" in way:
        Path("saved.yaml").write_text(re.search(r"(?ms)^ +extends: .*?precision: float32$", output)[0])
        return flags | {"--rules": "saved.yaml"}
    if dropped := re.search(r"drop (--[\w-]+)", way):
        return {flag: value for flag, value in flags.items() if flag != dropped[1]}
    added = re.search(r"(--dtype|--tolerance|--check) ([\w.]+)", way)
    return added and flags | {added[1]: added[2]}


def words(flags):
    return [word for pair in flags.items() for word in pair if word]


@pytest.mark.parametrize(
    ("sample", "given", "code", "cures"),
    [
        (TIED, "--dtype=bf16 --rules=conservative", "near-ties", ["--rules"]),
        (CHAOTIC, "--dtype=bf16", "chaotic", ["--tolerance"]),
        (EXPLODING, "--dtype=fp16", "out-of-range-when-drawn", ["--dtype", "--rules"]),
        (OVERFLOWING, "--dtype=fp16 --no-repair", "non-finite", ["--no-repair", "--dtype"]),
        (LOUD, "--dtype=fp16 --no-repair", "out-of-range-when-drawn", ["--no-repair", "--dtype"]),
        (FIXED_SIZE, "--dtype=bf16 --dim=S0=5", "size-fixed", ["--dim"]),
        (SILENT, "--dtype=bf16", "no-signal", ["--check"]),
        (NOT_A_NUMBER, "--dtype=bf16", "original-non-finite", ["--check"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_flag_and_rule_of_a_help_leads_to_a_pass(sample, given, code, cures):
    path = save(Path("in/it's [a]: name"), sample)
    flags = dict(word.partition("=")[::2] for word in shlex.split(given))
    row, output = run("convert", path, *words(flags))
    assert (row["code"], "trained" in row["help"]) == (code, False)
    ways = list(filter(None, (following(way, flags, output) for way in row["help"].split("; or"))))
    assert [flag for way in ways for flag in way | flags if way.get(flag) != flags.get(flag)] == cures
    for way in ways:
        assert run("convert", path, *words(way))[0]["verdict"] == "passed", way


def test_a_sample_that_is_already_converted_passes_against_its_original():
    half, original = save(Path("half"), converted(PLAIN).files()), save(Path("original"), PLAIN)
    row, _ = run("convert", half, "--dtype", "bf16")
    command = re.search(r"`graphnet (.*?)`", row["help"])[1].split()
    assert (row["code"], run(command[0], half, *command[1:], original)[0]["verdict"]) == ("not-compared", "passed")


def test_the_cost_of_a_rule_is_what_it_takes_and_the_runs_own_rules_stay():
    row = convert(TIED, rules="conservative").result
    assert ("takes 75.0% of the FLOPs" in row.help, row.rule.splitlines()[0]) == (True, "extends: conservative")
    Path("saved.yaml").write_text(row.rule)
    assert converted(TIED, rules="saved.yaml").result.low_flops == pytest.approx(0.25)


def test_a_rule_that_leaves_nothing_low_says_what_validate_makes_of_it():
    sample = files("return ((x @ w @ w @ w).argmax(-1),)", x=tensor(2000, 16), w=W)
    row = convert(sample).result
    assert ("not converted" in row.help, "not converted" in convert(TIED).result.help) == (True, False)
    Path("saved.yaml").write_text(row.rule)
    assert validate(converted(sample, rules="saved.yaml").files(), sample).code == "not-converted"


def test_validate_is_told_of_no_flag_or_rule_that_it_lacks():
    tied = validate(convert(TIED).files(), TIED)
    assert (tied.code, tied.rule, "75.0%" in tied.help, "--rules" in tied.help) == ("near-ties", None, True, False)
    chaotic = convert(CHAOTIC).files()
    tolerance = float(re.search(r"--tolerance ([\d.]+)", validate(chaotic, CHAOTIC).help)[1])
    assert validate(chaotic, CHAOTIC, tolerance=tolerance).verdict == "passed"


def test_no_tolerance_is_offered_that_would_pass_noise_and_no_bfloat16_for_a_lack_of_digits():
    noise = convert(deep_network(60, std=1.0, make=tensor), BF16).result
    assert (noise.code, "--tolerance" in noise.help) == ("chaotic", False)
    rounded_to_zero = convert(files("return (1 / (x @ w + 900 - 900),)"), FP16, repair=False).result
    assert (rounded_to_zero.code, "bf16" in rounded_to_zero.help) == ("non-finite", False)


def test_a_users_model_is_told_a_tolerance_that_passes_and_no_flag():
    model, examples = torch.nn.Linear(16, 16), [torch.randn(8, 16)]
    _, result = api.half(model, examples, "bf16", tolerance=1e-5)
    assert (result.code, "--" in result.help) == ("inaccurate", False)
    tolerance = float(re.search(r"a tolerance of ([\d.]+)", result.help)[1])
    assert api.half(model, examples, "bf16", tolerance=tolerance)[1].verdict == "passed"


EXPANDED = files(
    "size = (p * p).sum(1, keepdim=True)\nnear = (size + size.T - 2 * (p @ p.T)).argsort(-1)[:, :4]\n"
    "return ((x @ w)[near].mean(1),)",
    x=tensor(100, 32),
    w=tensor(32, 32),
    p=tensor(100, 3, mean=20.0),
)
# Each product is below float16's range, and the first that errs by the tolerance is not the last that matters.
FAINT = files("back = g @ w\nreturn (back.relu().T @ x,)", g=tensor(64, 16, std=1e-7), w=W, x=tensor(64, 16))


def test_chaos_without_repair_is_not_said_to_have_no_cure():
    row = convert(EXPANDED, repair=False).result
    assert (row.code, row.help.startswith("drop --no-repair"), "no conversion" in row.help) == ("chaotic", True, False)
    assert convert(EXPANDED).result.verdict == "passed"


def test_a_rule_is_offered_only_once_it_has_cured_the_sample():
    row = convert(FAINT, FP16).result
    assert (row.verdict, "not tried): save" in row.help) == ("failed", False)
    Path("saved.yaml").write_text(row.rule)
    assert convert(FAINT, FP16, rules="saved.yaml").result.verdict == "passed"


def test_a_rule_for_a_large_graph_says_that_it_was_not_tried(monkeypatch):
    monkeypatch.setattr("graphnet_cli.pipeline.advice._ELEMENTS_TO_TRY_A_RULE", 1000)
    assert "(not tried): save" in convert(FAINT, FP16).result.help


def test_a_headline_of_one_draw_names_the_rows_error_too():
    rows = [convert(CHAOTIC, repair=False, seed=seed, tolerance=0.03).result for seed in range(6)]
    rows = [row for row in rows if "relative error" in row.message]
    assert rows
    assert all(f"{row.error:.2g}" in row.message for row in rows)
