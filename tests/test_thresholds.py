"""Each threshold has a case on either side, near enough that doubling or halving it changes the outcome.

The numbers are written out, so that a test cannot move with the table. Those of compilers are tested with them.
"""

import re
from dataclasses import replace

import pytest
import torch
from builders import BF16, FP16, ROOT, W, X, convert, edited, files, tensor, validate, wide
from torch.utils._pytree import tree_leaves

from graphnet_cli import thresholds
from graphnet_cli.blame.excuses import is_chaotic
from graphnet_cli.blame.probes import moves_beyond_jitter
from graphnet_cli.verify.compare import compare_all
from graphnet_cli.verify.metric import AUTOCAST, EAGER, FLOOR, Deviation, Metric
from graphnet_cli.verify.parts import Part

SIGNS = torch.tensor([1.0, -1.0]).repeat(512)


def compared(exact, actual, yardstick=None, kind=FLOOR, tolerance=0.01):
    other = None if yardstick is None else {"y": yardstick}
    (found,) = compare_all({"y": exact}, {"y": actual}, Metric(torch.float16, tolerance, yardstick=kind), other)
    return found


@pytest.mark.parametrize(("dtype", "tolerance"), [(BF16, 0.05), (FP16, 0.01)])
@pytest.mark.parametrize(("share", "verdict"), [(0.8, "passed"), (1.2, "failed")])
def test_the_default_tolerance(dtype, tolerance, share, verdict):
    # The half type has numbers 1 apart at `offset`, so adding it errs by 1 / sqrt(12) in each element.
    offset, std = 1.5 / torch.finfo(getattr(torch, dtype)).eps, 12**-0.5 / (share * tolerance)
    wide_one = files(f"return (x + {offset} - {offset},)", x=tensor(4096, std=std))
    half = files(f"return ((x + {offset}).to(torch.{dtype}).float() - {offset},)", x=tensor(4096, std=std))
    result = validate(half | {"graph_net.json": marked(dtype)}, wide_one)
    assert (result.verdict == "passed", result.error < tolerance) == (verdict == "passed",) * 2


def marked(dtype):
    keys = f'"dtype_generalization_target_dtype": "{dtype}", "dtype_generalization_generated": true'
    return f'{{"framework": "torch", {keys}}}'.encode()


@pytest.mark.parametrize(("tolerances", "misses"), [(2.9, False), (3.1, True)])
def test_one_element(tolerances, misses):
    actual = SIGNS.clone()
    actual[0] += 2 * 0.01 * tolerances  # its own size plus the root mean square is 2
    assert compared(SIGNS, actual).is_miss == misses


@pytest.mark.parametrize(("times", "misses"), [(4.8, False), (5.2, True)])
def test_a_part_beside_the_floor(times, misses):
    exact = 100 + SIGNS
    assert compared(exact, exact + times * 0.01 * SIGNS, exact + 0.01 * SIGNS).is_miss == misses


@pytest.mark.parametrize(("kind", "limit"), [(EAGER, 3), (AUTOCAST, 1.1)])
@pytest.mark.parametrize(("share", "misses"), [(0.95, False), (1.05, True)])
def test_a_whole_result_beside_a_rival(kind, limit, share, misses):
    found = compared(SIGNS, SIGNS * (1 + 0.002 * limit * share), SIGNS * 1.002, kind, tolerance=1e-4)
    assert found.is_miss == misses


@pytest.mark.parametrize(("times", "misses"), [(2.9, False), (3.1, True)])
def test_the_worst_element_beside_autocasts(times, misses):
    actual, autocast = SIGNS.clone(), SIGNS * 1.02
    actual[0], autocast[1] = 1 + 0.1 * times, -1.1
    assert compared(SIGNS, actual, autocast, AUTOCAST, tolerance=1e-4).is_miss == misses


@pytest.mark.parametrize(("length", "misses"), [(7, False), (8, True)])
def test_the_fewest_elements_of_a_part(length, misses):
    exact = 100 + SIGNS[:length]
    assert compared(exact, torch.full_like(exact, 100.0)).is_miss == misses


@pytest.mark.parametrize(("spread", "misses"), [(0.7 * 2**-21, False), (1.4 * 2**-21, True)])
def test_the_spread_of_a_constant(spread, misses):
    exact = 1.5 * (1 + spread * SIGNS[:16].double())
    assert compared(exact, torch.full_like(exact, 1.5)).is_miss == misses


@pytest.mark.parametrize(
    ("error", "by_weights", "expected"),
    [
        (0.012, 0.0055, True),  # the weights take over half of the tolerance
        (0.012, 0.0045, False),
        (0.095, 0.02, True),  # the error is under five times theirs
        (0.105, 0.02, False),
        (3000.0, 0.55, True),  # they move the result by over half of itself
        (3000.0, 0.45, False),
    ],
)
def test_chaos(error, by_weights, expected):
    found = replace(compared(SIGNS, SIGNS), deviation=Deviation(error))
    assert is_chaotic(found, Deviation(by_weights)) == expected


@pytest.mark.parametrize(("size", "misses"), [(1.2e30, False), (0.8e30, True)])
def test_what_stands_for_infinity(size, misses):
    assert compared(torch.tensor([1.0, -size]), torch.tensor([1.0, -32752.0])).is_miss == misses


@pytest.mark.parametrize(
    ("old", "new", "may_change"),
    [(1e9, 1.2e4, True), (1e9, 0.8e4, False), (1e-12, 0.8e-4, True), (1e-12, 1.2e-4, False)],
)
def test_the_constants_that_may_change(old, new, may_change):
    bound = "max" if old > 1 else "min"
    sample = files(f"return ((x.abs() + 1).clamp({bound}={old}),)")
    assert (validate(edited(sample, str(old), str(new)), sample).code is None) == may_change


@pytest.mark.parametrize(("times", "moves"), [(3.9, False), (4.1, True)])
def test_a_changed_constant_beside_the_jitter_of_kernels(times, moves):
    assert moves_beyond_jitter(lambda: times * 1e-7, lambda: 1e-7) == moves


@pytest.mark.parametrize(("wide_rows", "code"), [(18, None), (20, "not-converted")])
def test_the_fewest_flops_of_a_conversion(wide_rows, code):
    sample = files("return (a @ w, b @ w)", a=tensor(1, 16), b=tensor(wide_rows, 16), w=W)
    half = edited(sample, "a @ w", "a.bfloat16() @ w.bfloat16()") | {"graph_net.json": marked(BF16)}
    assert validate(half, sample, check="static").code == code


@pytest.mark.parametrize(("other_rows", "is_cured"), [(240, True), (150, False)])
def test_the_flops_that_repair_leaves_low(other_rows, is_cured):
    body = "size = (p * p).sum(1, keepdim=True)\nreturn (x @ w, size + size.T - 2 * (p @ p.T))"
    sample = files(body, x=tensor(other_rows, 4), w=tensor(4, 4), p=tensor(32, 3, mean=20.0))
    assert (convert(sample).result.verdict == "passed") == is_cured


@pytest.mark.parametrize(
    ("part", "is_near"),
    [(Part(share=0.65), False), (Part(share=0.75), True), (Part(over_floor=14), False), (Part(over_floor=16), True)],
)
def test_the_parts_that_repair_acts_on(part, is_near):
    assert part.is_near_ruin == is_near


@pytest.mark.parametrize(("peak", "is_widened"), [(65504 / 4.5, False), (65504 / 3.5, True)])
def test_the_peaks_that_repair_acts_on(peak, is_widened):
    body = f"y = (x @ w * 9).tanh() * 100 * {peak / 100}\nreturn ((y / 1000) @ w,)"
    assert ("y" in wide(convert(files(body, x=X, w=W), FP16))) == is_widened


def test_the_manual_has_each_threshold_with_its_value():
    page = (ROOT / "docs/verdicts.md").read_text()
    listed = dict(re.findall(r"(?m)^\| `([A-Z_]+)` \| ([^|]+) \|", page))
    table = {name: value for name, value in vars(thresholds).items() if name.isupper()}
    assert listed.keys() == table.keys()
    for name, value in table.items():
        numbers = [float(number) for number in re.findall(r"(?<![\w.])\d[\d.]*(?:e-?\d+)?", listed[name])]
        assert numbers == pytest.approx(tree_leaves(value), rel=0.01)
