"""A case on either side of each threshold that decides which values a sample is checked on."""

import math

import pytest
from builders import FP16, convert, deep_network, files, parse, tensor

from graphnet_cli.inputs.cases import cases_of
from graphnet_cli.inputs.typed_sample import prepare_as_recorded
from graphnet_cli.options import Options
from graphnet_cli.pipeline.cases import with_the_benchmark


@pytest.mark.parametrize(
    ("result", "elements", "draws"),
    [("x.relu()", 2**22, 1), ("x.relu()", 2**19, 4), ("x.relu()", 8, 5), ("x.sum()", 2**22, 5)],
)
def test_a_small_graph_or_a_small_result_gets_more_draws(result, elements, draws):
    sample = prepare_as_recorded(parse(files(f"return ({result},)", x=tensor(elements))))
    assert len(cases_of(sample, 0)) == draws


@pytest.mark.parametrize(
    ("scale", "is_tried"), [(0.1, False), (0.2, True), (0.5, True), (2, True), (4, True), (8, False)]
)
def test_weights_that_leave_the_range_are_tried_at_four_other_scales(scale, is_tried):
    """Over 20 layers, weights twice or half as large as those that keep the signal at 1 move it a millionfold."""
    result = convert(deep_network(20, 1 / (scale * math.sqrt(32)), "neg"), FP16, repair=False).result
    assert (result.code == "out-of-range-when-drawn", result.verdict == "failed") == (is_tried, not is_tried)


@pytest.mark.parametrize(("parameters", "is_tried"), [(10**9, True), (10**9 + 1, False)])
def test_a_sample_too_large_for_the_benchmarks_values_says_so(parameters, is_tried):
    sample = parse(files("return (x.relu(),)", x=tensor(parameters)))
    cases, notes = with_the_benchmark(cases_of(prepare_as_recorded(sample), 0), sample, FP16, Options())
    assert (cases[-1].kind == "benchmark", not notes) == (is_tried, is_tried)
