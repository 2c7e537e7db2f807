"""What a row keeps of the error and range along its graph."""

import json
from pathlib import Path

import pytest
from builders import FIRST_LINE, FP16, OVERFLOWING, PLAIN, W, convert, converted, edited, files, tensor, validate

from graphnet_cli.diagnostics import UsageError, rounded
from graphnet_cli.pipeline.profile import MOST_STRETCHES
from graphnet_cli.report.json_format import read_report, to_json
from graphnet_cli.results import Report


def test_an_overflow_is_placed_and_stays_out_of_the_json():
    row = convert(OVERFLOWING, FP16, repair=False).result
    profile = row.profile
    assert profile.lines == tuple(range(FIRST_LINE - 1, FIRST_LINE + 4))
    assert (profile.non_finite, profile.errors[3:], profile.lines[profile.blamed]) == ((3, 4), (None, None), row.line)
    assert 0 < profile.errors[1] < profile.tolerance == 0.01
    assert profile.peaks[2] < 65504 < profile.peaks[3]
    Path("report.json").write_text(to_json(Report([row])))
    assert read_report(Path("report.json")).samples == [row]


def test_of_two_calls_on_a_line_the_right_one_is_blamed():
    sample = files("y = F.linear(x, w).relu().mul(1e4).div(1e4)\nreturn (y,)", x=tensor(4, 16, std=8.0), w=W)
    row = convert(sample, FP16, repair=False).result
    assert (row.op, row.profile.blamed, row.profile.non_finite) == ("mul", 3, (3, 4))


def test_a_value_that_stays_float32_has_no_peak():
    row = convert(OVERFLOWING, FP16).result
    assert (row.verdict, row.profile.peaks[3], row.profile.peaks[2] > 0) == ("passed", None, True)


def test_a_long_graph_keeps_its_one_loud_call_in_a_few_lines_of_json():
    calm = "x = x.relu()\n" * 101
    body = f"x = F.linear(x, w)\n{calm}x = x * 4096\nx = x / 4096\n{calm}return (x,)"
    row = converted(files(body, x=tensor(4, 16), w=tensor(16, 16, std=0.25))).result
    profile = row.profile
    assert (profile.calls, len(profile.lines), profile.blamed) == (205, MOST_STRETCHES, None)
    (loud,) = (at for at, peak in enumerate(profile.peaks) if peak > profile.exact_above)
    assert profile.lines[loud] <= FIRST_LINE + 102 < profile.lines[loud + 1]
    assert len(to_json(Report([row])).splitlines()) < 80


@pytest.mark.parametrize(
    ("x", "call", "op"),
    [
        (tensor(4, 16, std=1e5), "x @ w", "argument"),
        (tensor(4, 16, std=4e4), "F.layer_norm(x, (16,)) @ w", "argument"),
        (tensor(4, 16, std=1.2e4), "(x * 9) @ w", "mul"),  # six deviations would overflow, but no element lies so far
    ],
)
def test_an_argument_is_blamed_if_it_is_what_overflows(x, call, op):
    row = convert(files(f"return ({call},)", x=x, w=W), FP16, repair=False).result
    assert (row.code, row.op, row.profile.blamed == 0) == ("non-finite", op, op == "argument")


@pytest.mark.parametrize(
    ("value", "shown"), [(65504, 65504), (65503, 65500), (65505, 66000), (1234, 1200), (0.0104, 0.0104)]
)
def test_a_figure_is_never_rounded_onto_or_across_its_limit(value, shown):
    assert rounded(value, 0.01, 65504) == shown


def test_validate_gives_the_lines_of_the_converted_sample():
    moved = edited(converted(PLAIN).files(), "class GraphModule", "\n" * 20 + "class GraphModule")
    lines = moved["model.py"].decode().splitlines()
    first, second = (lines[line - 1] for line in validate(moved, PLAIN).profile.lines[1:])
    assert ("linear" in first, "relu" in second) == (True, True)


def test_without_a_comparison_there_is_no_profile():
    assert convert(PLAIN, check="static").result.profile is None
    assert validate(PLAIN).profile is None


def test_text_that_looks_like_a_list_of_numbers_is_left_alone():
    warning = "[\n 1, 2 ]"
    assert json.loads(to_json(Report(warnings=[warning])))["warnings"] == [warning]


def test_a_damaged_profile_is_refused():
    report = json.loads(to_json(Report([converted(PLAIN).result])))
    report["samples"][0]["profile"]["peaks"].pop()
    Path("report.json").write_text(json.dumps(report))
    with pytest.raises(UsageError, match="as many lines as errors and peaks"):
        read_report(Path("report.json"))
