"""The verdict as a table: evidence in, code out. The tolerance is 0.01 throughout."""

import math

import pytest
import torch

from graphnet_cli.diagnostics import UNVERIFIED
from graphnet_cli.verify.decide import Evidence, OutputEvidence, Part, decide
from graphnet_cli.verify.metric import Deviation, Metric

CLOSE, OFF = Deviation(0.005, 0.01), Deviation(0.04, 0.1)
GOOD, BAD = OutputEvidence(CLOSE), OutputEvidence(OFF)
RUINED = OutputEvidence(CLOSE, Part("column 4", share=1.01))
NAN, SILENT = OutputEvidence(None), OutputEvidence(Deviation(), is_silent=True)
TIED, SENSITIVE = OutputEvidence(OFF, given_choices=CLOSE), OutputEvidence(OFF, by_weights=Deviation(0.02, 0.05))


def of(*outputs, **facts):
    return Evidence(outputs, **{"nodes_are_accurate": True} | facts)


TABLE = {
    "all within": (of(GOOD, GOOD), "passed", None),
    "at the tolerance": (of(OutputEvidence(Deviation(0.01, 0.029))), "passed", None),
    "just beyond": (of(OutputEvidence(Deviation(0.0101, 0.0))), "failed", "inaccurate"),
    "one element beyond": (of(OutputEvidence(Deviation(0.001, 0.031))), "failed", "inaccurate"),
    "one integer differs": (of(OutputEvidence(Deviation(0.001, math.inf))), "failed", "inaccurate"),
    "one output of two": (of(GOOD, BAD), "failed", "inaccurate"),
    "a ruined part": (of(GOOD, RUINED), "failed", "inaccurate"),
    "a hidden overflow": (of(GOOD, overflowed=True), "failed", "non-finite"),
    "a constant that matters": (of(GOOD, constants_matter=True), "failed", "graph-changed"),
    "a part just short of ruin": (of(OutputEvidence(CLOSE, Part(share=1.0, over_floor=900))), "passed", None),
    "a long sum": (of(GOOD, has_long_sum=True), "failed", "half-accumulation"),
    "a crash": (of(crashed=True), "failed", "crash"),
    "the original's crash": (of(original_crashed=True), "unverified", "original-crashes"),
    "the original's NaN": (of(GOOD, NAN), "unverified", "original-non-finite"),
    "NaN excuses no other": (of(NAN, BAD), "failed", "inaccurate"),
    "zeros": (of(GOOD, SILENT), "unverified", "no-signal"),
    "zeros that are not kept": (of(OutputEvidence(OFF, is_silent=True)), "failed", "inaccurate"),
    "near ties": (of(GOOD, TIED), "unverified", "near-ties"),
    "off even given the choices": (of(OutputEvidence(OFF, given_choices=OFF)), "failed", "inaccurate"),
    "ties excuse no other": (of(TIED, BAD), "failed", "inaccurate"),
    "ties excuse no ruin": (of(TIED, RUINED), "failed", "inaccurate"),
    "chaos": (of(GOOD, SENSITIVE), "unverified", "chaotic"),
    "chaos excuses no other": (of(SENSITIVE, BAD), "failed", "inaccurate"),
    "chaos excuses no node": (of(SENSITIVE, nodes_are_accurate=False), "failed", "inaccurate"),
    "weights take half": (of(OutputEvidence(Deviation(0.012), by_weights=Deviation(0.006))), "unverified", "chaotic"),
    "weights take less": (of(OutputEvidence(Deviation(0.012), by_weights=Deviation(0.004))), "failed", "inaccurate"),
    "more than chaos": (of(OutputEvidence(Deviation(0.11), by_weights=Deviation(0.02))), "failed", "inaccurate"),
    "pure noise": (of(OutputEvidence(Deviation(3000.0), by_weights=Deviation(1.4))), "unverified", "chaotic"),
    "chaos beside ties": (of(SENSITIVE, TIED), "unverified", "near-ties"),
}


@pytest.mark.parametrize(("evidence", "verdict", "code"), TABLE.values(), ids=TABLE)
def test_the_verdict_of(evidence, verdict, code):
    found = decide(evidence, Metric(torch.float16, 0.01))
    assert (found, found in UNVERIFIED) == (code, verdict == "unverified")


@pytest.mark.parametrize(("tolerance", "element"), [(0.001, 0.15), (0.05, 0.15), (0.1, 0.3)])
def test_the_bound_on_elements_loosens_with_the_tolerance_but_never_tightens(tolerance, element):
    assert Metric(torch.bfloat16, tolerance).worst_element == pytest.approx(element)
