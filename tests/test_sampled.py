"""What makes a rerun fast must not change what it sees."""

import math

import pytest
import torch
from builders import BF16, convert, edited, files, tensor, validate

from graphnet_cli.blame.sampled import sampled_error
from graphnet_cli.run import arithmetic
from graphnet_cli.run.readings import Readings
from graphnet_cli.verify.expected import Expected

READINGS = Readings(torch.device("cpu"))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("layout", [lambda x: x, lambda x: x.T.contiguous().T])
def test_a_sample_gives_the_error_to_a_few_percent_whatever_the_layout(dtype, layout):
    exact = torch.randn(512, 512).abs() * torch.linspace(1, 4, 512)
    expected, rounded = Expected.of(exact, READINGS), layout(exact.to(dtype))
    assert sampled_error(expected, rounded, 0.01) == pytest.approx(expected.error_of(rounded, READINGS)(), rel=0.05)


@pytest.mark.parametrize("fault", [math.inf, -math.inf, math.nan])
def test_one_element_that_is_not_finite_is_never_missed(fault):
    exact = torch.randn(512, 512)
    rounded = exact.half()
    rounded[3, 5] = fault
    assert sampled_error(Expected.of(exact, READINGS), rounded, 0.01) is None


def test_outliers_and_large_errors_are_measured_in_full():
    exact = torch.randn(512, 512)
    assert sampled_error(Expected.of(exact, READINGS), exact * 1.01, 0.01) is None
    exact[3, 5] = 1e4
    assert sampled_error(Expected.of(exact, READINGS), exact.half(), 0.01) is None


def test_a_miss_that_no_sample_shows_is_still_blamed_on_its_line():
    """The second element has an offset that half precision cannot carry. No stride picks it."""
    lines = "h = x * 1.0\nhead = h[0, 1:2]\nhead += 3000.0\nhead -= 3000.0\ny = h * 2.0\nreturn (y,)"
    sample = files(lines, x=tensor(512, 512, mean=2.0, std=0.1))
    wrong = edited(sample, "x * 1.0", "x.bfloat16() * 1.0")
    row = validate(wrong, sample)
    assert row.code == "inaccurate"
    assert row.profile.errors[-1] == pytest.approx(row.error, rel=0.03)


@pytest.mark.parametrize(
    "line", ["y = F.linear(x.flatten(2), w.view(256, 144)[:, :100], b)", "y = F.conv2d(x, w.view(16, 256, 3, 3))"]
)
def test_a_cpus_own_bfloat16_kernels_give_the_error_of_the_emulation(line, monkeypatch):
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("oneDNN has no bfloat16 on this CPU")
    sample = files(f"{line}\nreturn (y,)", x=tensor(4, 256, 10, 10, mean=1.0), w=tensor(256, 144), b=tensor(256))
    monkeypatch.setattr(arithmetic, "cpu_multiplies_bfloat16", lambda: False)
    emulated = convert(sample, BF16).result.error
    monkeypatch.setattr(arithmetic, "cpu_multiplies_bfloat16", lambda: True)
    monkeypatch.setattr(arithmetic.WideAccumulation, "run", None)
    assert convert(sample, BF16).result.error == pytest.approx(emulated, rel=0.02)
