"""Every row of the contract table, tried on real kernels.

For each row: a call that keeps it must run on this device, and one that breaks it must be flagged by the table,
and refused by the kernels of the devices named here.
"""

from dataclasses import dataclass

import pytest
import torch
from builders import BF16, FP16, FP32, files, parse, run_with_python, tensor

from graphnet_cli.inputs.typed_sample import prepare_as_recorded
from graphnet_cli.ops.contracts import CONTRACTS, first_breach

BOTH, CUDA, CPU, NEITHER = {"cpu", "cuda"}, {"cuda"}, {"cpu"}, set()
HALF = "half"


@dataclass
class Case:
    """`a`, `b` and `c` have the dtypes of `keeps` or `breaks`. N is a scalar, which fits where `keeps`."""

    contract: str
    call: str
    shapes: list
    refused_on: set
    keeps: tuple = (HALF, HALF, HALF)
    breaks: tuple = (HALF, FP32, FP32)


def wide_only(contract, call, shapes, refused_on):
    return Case(contract, call, shapes, refused_on, keeps=(FP32,) * 3, breaks=(HALF,) * 3)


def scalar(contract, call, refused_on):
    return Case(contract, call, [(4,)], refused_on, breaks=(HALF,))


HEADS, SQUARE, INDEX = (1, 2, 16, 16), (4, 4), "torch.zeros(4, dtype=torch.int64, device=a.device)"
LAYER_NORM_BACKWARD = "torch.ops.aten.native_layer_norm_backward(a, a, [4], b, b, c, c, [True, True, True])"
CASES = [
    # cuDNN's backend takes a float32 mask and misreads it, so whether CUDA raises depends on the card: see below.
    Case("attention mask", "F.scaled_dot_product_attention(a, a, a, attn_mask=b)", [HEADS, HEADS], NEITHER),
    Case("attention", "F.scaled_dot_product_attention(a, b, b)", [HEADS, HEADS], BOTH),
    Case("norm parameters", "F.layer_norm(a, (4,), b, c)", [SQUARE, (4,), (4,)], CUDA),
    Case("norm parameters", "F.layer_norm(a, (4,), b, c)", [SQUARE, (4,), (4,)], BOTH, breaks=(FP32, HALF, HALF)),
    Case("norm parameters", "F.group_norm(a, 2, b, c)", [(2, 4, 4), (4,), (4,)], CUDA),
    Case(
        "norm statistics",
        "F.batch_norm(a, b, b, c, c)",
        [SQUARE, (4,), (4,)],
        CPU,
        (HALF, FP32, FP32),
        (HALF, FP32, HALF),
    ),
    Case("norm statistics", "F.batch_norm(a, b, b, c, c)", [SQUARE, (4,), (4,)], BOTH, breaks=(FP32, HALF, HALF)),
    Case("convolution", "torch.conv2d(a, b)", [(1, 2, 4, 4), (2, 2, 1, 1)], BOTH),
    Case("convolution", "torch.conv_transpose2d(a, a, b)", [(2, 2, 2, 2), (2,)], CUDA),
    Case("matmul", "F.linear(a, b)", [SQUARE, SQUARE], BOTH),
    Case("matmul", "torch.bmm(a[None], b[None])", [SQUARE, SQUARE], BOTH),
    Case("einsum", "torch.einsum('ij,jk->ik', a, b)", [SQUARE, SQUARE], BOTH),
    Case("no promotion", "torch.lerp(a, b, 0.5)", [SQUARE, SQUARE], BOTH),
    Case("no promotion", "torch.prelu(a, b)", [SQUARE, (4,)], BOTH),
    Case("scatter", f"a.scatter_add(0, {INDEX}, b)", [(4,), (4,)], BOTH),
    Case("scatter", f"a.index_add(0, {INDEX}, b)", [(4,), (4,)], BOTH),
    Case("indexed write", f"a[{INDEX}] = b", [(4,), (4,)], BOTH),
    scalar("fill value", "a.masked_fill(a > 0, N)", BOTH),
    scalar("fill value", "torch.where(a > 0, a, N)", CUDA),
    scalar("bound", "a.clamp(min=N)", CPU),
    wide_only("Fourier transform", "torch.fft.rfft(a)", [(6,)], CPU),
    wide_only("linear algebra", "torch.linalg.solve_triangular(a, a, upper=True)", [SQUARE], BOTH),
    wide_only("linear algebra", "torch.norm(a, p='nuc')", [SQUARE], BOTH),
    wide_only("special function", "torch.special.bessel_j0(a)", [(4,)], BOTH),
    wide_only("norm gradient", LAYER_NORM_BACKWARD, [SQUARE, (4, 1), (4,)], CUDA),
    Case(
        "saved statistics",
        "torch.ops.aten.native_batch_norm_backward(a, a, b, b, b, b, b, True, 1e-5, [True, True, True])",
        [SQUARE, (4,)],
        NEITHER,  # how CUDA fails depends on the release
        keeps=(HALF, FP32),
        breaks=(HALF, HALF),
    ),
    wide_only("distance or quantile", "torch.cdist(a, a)", [SQUARE], BOTH),
    # Whether these kernels raise depends on the release and on the half type.
    wide_only("complex", "torch.polar(a, a)", [(4,)], NEITHER),
    wide_only("CPU-only half", "torch.histc(a, 4, -1, 1)", [(4,)], CUDA),
    wide_only("CUDA-only half", "F.avg_pool3d(a, 2)", [(1, 1, 2, 2, 2)], CPU),
    wide_only("CUDA-only half", "F.interpolate(a, (2, 2), mode='bilinear', antialias=True)", [(1, 1, 4, 4)], CPU),
    # The kernels run; the row is about their values.
    wide_only("sampling grid", "F.grid_sample(a, b, align_corners=False)", [(1, 1, 4, 4), (1, 2, 2, 2)], NEITHER),
]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def sample_of(case, dtypes, half, number):
    named = zip("abc", case.shapes, dtypes, strict=False)
    arguments = {name: tensor(*shape, dtype=half if dtype == HALF else dtype) for name, shape, dtype in named}
    return files(case.call.replace("N)", f"{number})") + "\nreturn (a,)", **arguments)


def breached(sample):
    breaches = map(first_breach, prepare_as_recorded(parse(sample)).typed.calls.values())
    return next((breach.contract.name for breach in breaches if breach), None)


def run(sample, device):
    records = parse(sample).records
    return run_with_python(sample, {name: torch.rand(r.shape).to(r.dtype).to(device) for name, r in records.items()})


def test_every_row_has_a_case():
    assert {case.contract for case in CASES} == {contract.name for contract in CONTRACTS}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("half", [BF16, FP16])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.call[:24])
def test_the_table_agrees_with_the_kernels(case, half, device, record_property):
    record_property("contract", case.contract)  # for the table of `make test-gpu`
    keeping, breaking = sample_of(case, case.keeps, half, "-3e4"), sample_of(case, case.breaks, half, "-3.4e38")
    assert breached(keeping) is None
    run(keeping, device)
    assert breached(breaking) == case.contract
    if device in case.refused_on:
        with pytest.raises(RuntimeError):
            run(breaking, device)


@pytest.mark.cuda
def test_the_efficient_attention_kernel_refuses_a_float32_mask():
    with (
        torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.EFFICIENT_ATTENTION),
        pytest.raises(RuntimeError, match="bias"),
    ):
        run(sample_of(CASES[0], CASES[0].breaks, FP16, ""), "cuda")
