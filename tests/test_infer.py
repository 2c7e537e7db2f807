"""Inference takes shortcuts past the meta kernels. Each must find what a real run does."""

import pytest
import torch
from builders import files, parse, run_with_python, tensor
from torch.utils.flop_counter import FlopCounterMode

from graphnet_cli.inputs.typed_sample import prepare_as_recorded
from graphnet_cli.ops.calls import TensorType

UNARY = "neg abs square sqrt rsqrt reciprocal exp log sin cos erf relu sigmoid tanh".split()
ACTIVATIONS = "relu6 leaky_relu elu gelu silu mish softplus hardtanh hardswish hardsigmoid dropout".split()
BINARY = "add sub rsub mul div pow maximum minimum eq ne lt le gt ge".split()
CASES = [
    *((name, f"torch.{name}(a)", [(7, 1, 7, 9)]) for name in UNARY),
    *((name, f"F.{name}(a)", [(7, 1, 7, 9)]) for name in ACTIVATIONS),
    *((name, f"torch.{name}(a, b)", [(5, 1, 9), (11, 1)]) for name in BINARY),
    ("add", "a + b", [(0, 9), (9,)]),
    ("clamp", "a.clamp(2, 3)", [(9, 2, 7)]),
    ("masked_fill", "a.masked_fill(b > 0, 3)", [(9, 7), (7,)]),
    ("softmax", "a.softmax(2)", [(9, 7, 5)]),
    ("log_softmax", "a.log_softmax(-1)", [(9, 7, 5)]),
    ("batch_norm", "F.batch_norm(a, b, b)", [(2, 9, 7, 7), (9,)]),
    ("layer_norm", "F.layer_norm(a, (3, 9), b)", [(8, 7, 3, 9), (3, 9)]),
    ("layer_norm", "F.layer_norm(a, (a.size(1),))", [(8, 3)]),
    ("linear", "F.linear(a, b)", [(6, 7, 9), (11, 9)]),
    ("linear", "F.linear(input=a, weight=b)", [(9, 9), (9, 9)]),
    ("linear", "F.linear(weight=b, input=a)", [(5, 9), (7, 9)]),
    ("matmul", "a @ b", [(6, 1, 7, 9), (5, 9, 11)]),
    ("matmul", "a @ b", [(9,), (5, 9, 11)]),
    ("matmul", "torch.matmul(other=b, input=a)", [(5, 9), (9, 11)]),
    ("bmm", "torch.bmm(a, b)", [(5, 7, 9), (5, 9, 7)]),
    ("interpolate", "F.interpolate(a, scale_factor=1.5, mode='bilinear')", [(2, 3, 7, 9)]),
    ("interpolate", "F.interpolate(a, size=(4, 5))", [(1, 3, 7, 9)]),
    ("grid_sample", "F.grid_sample(a, b, align_corners=False)", [(2, 3, 7, 9), (2, 4, 5, 2)]),
]


def sample_of(expression, shapes):
    return files(f"return ({expression},)", **{name: tensor(*shape) for name, shape in zip("ab", shapes, strict=False)})


@pytest.mark.parametrize(("name", "expression", "shapes"), CASES)
def test_types_and_flops_are_those_of_a_real_run(name, expression, shapes):
    sample = sample_of(expression, shapes)
    with FlopCounterMode(display=False) as counter:
        (real,) = run_with_python(sample, dict(zip("ab", map(torch.ones, shapes), strict=False)))
    *_, call, _ = prepare_as_recorded(parse(sample)).typed.calls.values()
    assert call.name == name
    assert (call.result, call.flops) == (TensorType(tuple(real.shape), real.dtype), counter.get_total_flops())


@pytest.mark.parametrize(
    ("expression", "shapes"),
    [
        ("a + b", [(5, 37), (41,)]),
        ("a @ b", [(5, 37), (41, 5)]),
        ("F.layer_norm(a, (2,))", [(37,)]),
        ("F.grid_sample(a, b, align_corners=False)", [(37, 3, 7, 9), (41, 4, 5, 2)]),
    ],
)
def test_sizes_that_do_not_fit_fail_under_their_true_values(expression, shapes):
    _, message = prepare_as_recorded(parse(sample_of(expression, shapes))).typed.failure
    assert "37" in message


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_grouped_matmul_too_large_for_stand_ins_has_a_type_and_flops(dtype):
    arguments = {"x": tensor(6, 4096, dtype=dtype), "w": tensor(8, 4096, 4096, dtype=dtype)}
    sample = files("return (torch._grouped_mm(x, w, offs=ends),)", ends=tensor(8, dtype="int32"), **arguments)
    (call, _) = prepare_as_recorded(parse(sample)).typed.float_operations
    assert (call.result.shape, call.dtype, call.flops) == ((6, 4096), getattr(torch, dtype), 2 * 6 * 4096**2)
