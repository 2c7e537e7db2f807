"""The decision as a table: evidence in, code out. The tolerance is 0.01 throughout."""

import math
from dataclasses import replace

import pytest
import torch

from graphnet_cli.diagnostics import UNVERIFIED, Code
from graphnet_cli.verify.compare import Comparison
from graphnet_cli.verify.decide import Evidence, decide
from graphnet_cli.verify.metric import Deviation, Metric
from graphnet_cli.verify.parts import Part


def result(deviation, **more):
    return Comparison("output 0", deviation, Metric(torch.float16, 0.01).allowed(), **more)


def of(*results, **facts):
    return Evidence(results, **facts)


GOOD, BAD, NAN = result(Deviation(0.005, 0.01)), result(Deviation(0.04, 0.1)), result(None)
RUINED, SILENT = replace(GOOD, part=Part("column 4", share=1.01)), result(Deviation(), is_silent=True)
TIED, SENSITIVE = replace(BAD, excuse=Code.NEAR_TIES), replace(BAD, excuse=Code.CHAOTIC)

TABLE = {
    "all within": (of(GOOD, GOOD), "passed", None),
    "at the tolerance": (of(result(Deviation(0.01, 0.029))), "passed", None),
    "just beyond": (of(result(Deviation(0.0101, 0.0))), "failed", "inaccurate"),
    "one element beyond": (of(result(Deviation(0.001, 0.031))), "failed", "inaccurate"),
    "one integer differs": (of(result(Deviation(0.001, math.inf))), "failed", "inaccurate"),
    "one output of two": (of(GOOD, BAD), "failed", "inaccurate"),
    "a ruined part": (of(GOOD, RUINED), "failed", "inaccurate"),
    "another dtype": (of(replace(TIED, mismatch="is float16")), "failed", "inaccurate"),
    "an overflow": (of(result(Deviation(math.inf, math.inf), excuse=Code.CHAOTIC)), "failed", "non-finite"),
    "a hidden overflow": (of(GOOD, overflowed=True), "failed", "non-finite"),
    "a constant that matters": (of(GOOD, constants_matter=True), "failed", "graph-changed"),
    "a part just short of ruin": (of(replace(GOOD, part=Part(share=1.0, over_floor=900))), "passed", None),
    "a long sum": (of(GOOD, has_long_sum=True), "failed", "half-accumulation"),
    "a crash": (of(crash=""), "failed", "crash"),
    "the original's crash": (of(original_crashed=True), "unverified", "original-crashes"),
    "the original's NaN": (of(GOOD, NAN), "unverified", "original-non-finite"),
    "NaN excuses no other": (of(NAN, BAD), "failed", "inaccurate"),
    "zeros": (of(GOOD, SILENT), "unverified", "no-signal"),
    "zeros that are not kept": (of(replace(BAD, is_silent=True)), "failed", "inaccurate"),
    "what cannot be read": (of(GOOD, replace(GOOD, unread="generator")), "unverified", "not-compared"),
    "near ties": (of(GOOD, TIED), "unverified", "near-ties"),
    "ties excuse no other": (of(TIED, BAD), "failed", "inaccurate"),
    "ties excuse no ruin": (of(TIED, RUINED), "failed", "inaccurate"),
    "chaos": (of(GOOD, SENSITIVE), "unverified", "chaotic"),
    "chaos excuses no other": (of(SENSITIVE, BAD), "failed", "inaccurate"),
    "chaos beside ties": (of(SENSITIVE, TIED), "unverified", "near-ties"),
    "a compiler's miss": (of(RUINED, is_of_a_compiler=True), "failed", "compiler-inaccurate"),
    "a compiler's crash": (of(crash="boom", is_of_a_compiler=True), "failed", "compiler-crash"),
    "a compiler that ran eager": (of(GOOD, is_of_a_compiler=True, ran_eagerly=True), "unverified", "not-compiled"),
    "eager hides no miss": (of(BAD, is_of_a_compiler=True, ran_eagerly=True), "failed", "compiler-inaccurate"),
}


@pytest.mark.parametrize(("evidence", "verdict", "code"), TABLE.values(), ids=TABLE)
def test_the_verdict_of(evidence, verdict, code):
    found = decide(evidence)
    assert (found, found in UNVERIFIED) == (code, verdict == "unverified")


@pytest.mark.parametrize(("tolerance", "element"), [(0.001, 0.15), (0.05, 0.15), (0.1, 0.3)])
def test_the_bound_on_elements_loosens_with_the_tolerance_but_never_tightens(tolerance, element):
    assert Metric(torch.bfloat16, tolerance).worst_element == pytest.approx(element)
