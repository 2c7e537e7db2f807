"""What is known of a function comes from torch: for public and ATen spellings, and for the graphs of its tracers."""

import pytest
import torch
from builders import BF16, FP16, FP32, W, X, casts, code_of, convert, converted, dtypes, files, parse, tensor, wide
from torch.fx.experimental.proxy_tensor import make_fx

from graphnet_cli.inputs.typed_sample import prepare_as_recorded
from graphnet_cli.ops import families
from graphnet_cli.precision.plan import unknown_functions
from graphnet_cli.verify.static.accumulation import check_accumulation

GAIN = tensor(16, mean=1.0, std=0.1)
HEADS = tensor(1, 2, 8, 4)


def aten(body, **arguments):
    return files(body.replace("aten.", "torch.ops.aten."), **arguments)


def typed(sample):
    return prepare_as_recorded(parse(sample)).typed


def call_of(sample, name="y"):
    return next(call for node, call in typed(sample).calls.items() if node.name == name)


def planned(sample, dtype=BF16):
    conversion = convert(sample, dtype, check="static")
    assert conversion.result.verdict == "passed", conversion.result
    return conversion


@pytest.mark.parametrize(
    "call",
    [
        "F.threshold(x, 0.1, 2.0)",
        "F.smooth_l1_loss(x, x * 2)",
        "torch.special.i0e(x)",
        "torch.norm(x, p='fro')",
        "aten.silu_backward.default(x, x)",
        "aten.upsample_bilinear2d_backward.default(x[None, None], [4, 16], [1, 1, 2, 8], False)",
        "aten._softmax_backward_data.default(x, x, -1, torch.float32)",
    ],
)
def test_a_function_that_no_table_names_goes_low(call):
    assert wide(converted(aten(f"y = {call}\nreturn (y,)", x=X))) == set()


@pytest.mark.parametrize(
    ("call", "dtype"),
    [
        ("torch.norm(h, p='nuc')", BF16),
        ("F.local_response_norm(h[None, None], 1)", BF16),
        ("aten._linalg_svd.default(h)[1]", BF16),
        ("torch.round(h, decimals=3)", FP16),
    ],
)
def test_a_function_stays_wide_if_a_kernel_that_it_runs_does(call, dtype):
    assert dtypes(planned(aten(f"h = x @ w\ny = {call}\nreturn (y,)"), dtype))["y"] == FP32


def test_a_function_of_which_nothing_is_known_keeps_its_dtypes_and_is_named():
    conversion = planned(files("h = x @ w\ny = torch.histogram(h, 4)\nreturn (y[0], h.erf())"))
    assert casts(conversion) == ["h_f32"]
    assert unknown_functions(conversion.original.typed, conversion.candidate.plan) == ["histogram"]


@pytest.mark.parametrize(
    ("line", "dtype"), [("y = torch.float_power(h, 2)", "float64"), ("y = h.to(torch.float8_e5m2)", "float8_e5m2")]
)
def test_a_call_with_a_dtype_of_its_own_keeps_it(line, dtype):
    found = dtypes(planned(files(f"h = x @ w\n{line}\nz = y.float() @ w\nreturn (z,)")))
    assert (found["y"], found["z"]) == (dtype, BF16)


FLASH = "aten._scaled_dot_product_flash_attention_for_cpu"


@pytest.mark.parametrize(
    ("call", "flops"),
    [
        (f"{FLASH}.default(q, q, q)", 2 * (2 * 2 * 8 * 8 * 4)),
        (f"{FLASH}_backward.default(q, q, q, q, q, q.sum(-1), 0.0, False)", 5 * (2 * 2 * 8 * 8 * 4)),
        (
            "aten.convolution_backward(q, q, k, None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1, [True, True, False])",
            2 * (2 * 2 * 2 * 8 * 4),
        ),
        ("torch.mv(x, x[0])", 2 * 4 * 16),
        ("x.clone().addmm_(x, w)", 2 * 4 * 16 * 16),
    ],
)
def test_flops_are_counted_in_every_spelling(call, flops):
    found = call_of(aten(f"y = {call}\nreturn (y,)", x=X, w=W, q=HEADS, k=tensor(2, 2, 1, 1)))
    assert (found.name in families.HEAVY, found.flops) == (True, flops)


@pytest.mark.parametrize(
    ("call", "is_random"),
    [
        ("F.dropout(x, 0.1, True)", True),
        ("F.dropout(x, 0.1, False)", False),
        ("aten.native_dropout(x, 0.0, True)", False),
        ("F.rrelu(x)", False),
        ("F.gumbel_softmax(x)", True),
        (f"{FLASH}(q, q, q)", False),
        ("F.scaled_dot_product_attention(q, q, q, dropout_p=0.1)", True),
        ("F.multi_head_attention_forward(x, x, x, 16, 2, p, None, None, None, False, 0.1, w, None, False)", False),
    ],
)
def test_dropout_that_is_switched_off_is_no_random_draw(call, is_random):
    assert call_of(aten(f"y = {call}\nreturn (y,)", x=X, w=W, q=HEADS, p=tensor(48, 16))).is_random == is_random


def test_statistics_whose_dtype_depends_on_the_device_are_cast_for_their_users():
    body = "out, mean, rstd = aten.native_layer_norm(x, [16], g, g, 1e-5)\nreturn ((out * rstd) @ w, mean)"
    assert casts(converted(aten(body, x=X, w=W, g=GAIN))) == ["rstd_bf16"]
    body = (
        "out, mean, rstd = aten.native_layer_norm(x, [16], g, g, 1e-5)\nreturn (out @ w, torch.cdist(rstd, rstd * 2))"
    )
    assert casts(converted(aten(body, x=X, w=W, g=GAIN)))[0].startswith("rstd_")


def test_statistics_that_are_returned_keep_their_dtype_on_every_device_when_asked():
    sample = aten("out, mean, rstd = aten.native_layer_norm(x @ w, [16], None, None, 1e-5)\nreturn (mean,)", x=X, w=W)
    assert "mean_f32" in casts(converted(sample, keep_io_types=True))


def test_one_part_of_a_split_can_be_wide():
    conversion = converted(files("a, b = x.chunk(2)\nreturn (a @ w, torch.fft.fft(b).real)"))
    assert casts(conversion) == ["b_f32"]


def test_a_norm_that_updates_its_statistics_still_answers_low():
    body = "y = F.instance_norm(x, m, v)\ny.relu_()\nreturn (y @ w,)"
    conversion = converted(files(body, x=tensor(2, 16, 16), w=W, m=GAIN, v=GAIN), check="static")
    assert (wide(conversion), casts(conversion)) == ({"m", "v"}, [])


def traced(graph, *shapes):
    """A sample of the graph, with fx's own printing."""
    graph.set_codegen(torch.fx.graph.CodeGen())
    header, *body = graph.python_code("self").src.strip().splitlines()
    assert header.startswith("def forward")
    names = [node.name for node in graph.find_nodes(op="placeholder")]
    return files("\n".join(body), **{name: tensor(*shape) for name, shape in zip(names, shapes, strict=True)})


def test_an_exported_graph_asserts_the_new_dtypes():
    class Model(torch.nn.Module):
        def forward(self, x, w):
            h = (x @ w).to(torch.float32)
            return ((h * h.pow(2).mean(-1, keepdim=True).rsqrt()).to(x.dtype) @ w,)

    program = torch.export.export(Model(), (torch.ones(4, 16), torch.ones(16, 16)))
    conversion = converted(traced(program.graph, (4, 16), (16, 16)))
    asserted = [line for line in code_of(conversion).splitlines() if "_assert_tensor_metadata.default" in line]
    assert ["torch.bfloat16" in line for line in asserted] == [True, False]


def test_a_graph_with_its_backward_pass_converts():
    def step(x, k, gain, gradient):
        h = torch.nn.functional.batch_norm(torch.conv2d(x, k.requires_grad_()), None, None, gain, training=True)
        return torch.autograd.grad(h.tanh_(), k, gradient)

    shapes = (2, 3, 6, 6), (4, 3, 1, 1), (4,), (2, 4, 6, 6)
    with torch.enable_grad():
        graph = make_fx(step)(*map(torch.ones, shapes)).graph
    assert converted(traced(graph, *shapes), FP16).result.low_flops == 1


def indices(values):
    return tensor(len(values), dtype="int64", data=values)


SPREAD, HUB = indices([*range(200)] * 2), indices([0] * 400)
SUMS = [
    "x.new_zeros(200, 16).index_add_(0, i, x)",
    "x.new_zeros(200, 16).scatter_add(0, i[:, None].expand(400, 16), x)",
    "x.new_zeros(200, 16).scatter_reduce(0, i[:, None], x, 'mean')",
    "x.new_zeros(200, 16).index_put((i,), x, accumulate=True)",
]


@pytest.mark.parametrize("call", SUMS)
def test_a_sum_into_buckets_is_wide_where_one_of_them_gets_many_terms(call):
    def dtype_with(index, dtype):
        return dtypes(planned(files(f"y = {call}\nreturn (y,)", x=tensor(400, 16), i=index), dtype))["y"]

    assert [dtype_with(SPREAD, BF16), dtype_with(HUB, BF16), dtype_with(HUB, FP16)] == [BF16, FP32, FP16]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("x.cumsum(0)", FP32),
        ("x[:64].cumsum(0)", BF16),
        ("x[:65].cumsum(0)", FP32),
        ("x.new_zeros(400, 16).index_add(0, x.argmax(1), x)", FP32),  # any bucket may get them all
        ("x.new_zeros(200, 16).index_put((i,), x)", BF16),
        ("x.new_zeros(200, 16).scatter_reduce(0, i[:, None], x, 'amax')", BF16),
    ],
)
def test_only_long_sums_are_wide(call, expected):
    assert dtypes(planned(files(f"y = {call}\nreturn (y,)", x=tensor(400, 16), i=HUB)))["y"] == expected


@pytest.mark.parametrize(
    ("call", "dtype", "tolerance", "is_found"),
    [
        ("x.cumsum(0)", BF16, 0.05, True),
        ("x.cumsum(0)", FP16, 0.01, False),
        ("x.cumsum(0, dtype=torch.float32)", BF16, 0.05, False),
        ("x[:200].cumsum(0)", BF16, 0.05, False),
        ("x[:200].cumsum(0)", BF16, 0.01, True),
        (SUMS[0], BF16, 0.05, True),
        ("x.new_zeros(400, 16).index_add(0, x.argmax(1), x)", BF16, 0.05, False),  # they may be spread evenly
        ("x.new_zeros(1, 16).index_add(0, x.argmax(1) * 0, x)", BF16, 0.05, True),
    ],
)
def test_a_half_sum_is_faulted_where_its_rounding_would_pass_the_tolerance(call, dtype, tolerance, is_found):
    finding = check_accumulation(typed(files(f"return ({call},)", x=tensor(400, 16, dtype=dtype), i=HUB)), tolerance)
    assert (finding and finding.code) == ("half-accumulation" if is_found else None)
