"""Judging other converters' output: contracts without a GPU, and planted faults."""

import pytest
from builders import (
    BF16,
    FIRST_LINE,
    FP16,
    FP32,
    OVERFLOWING,
    PLAIN,
    W,
    X,
    converted,
    edited,
    files,
    save,
    tensor,
    validate,
    wide,
)

from graphnet_cli import api

ATTENTION = "y = F.scaled_dot_product_attention(q, q, q, attn_mask=mask)\nreturn (y,)"


@pytest.mark.parametrize("check", ["static", "run"])
@pytest.mark.parametrize("half", [BF16, FP16])
def test_a_float32_mask_with_a_half_query_fails(half, check):
    sample = files(
        "full = torch.full((4, 4), -1.0)\nmask = full.triu(1)\n" + ATTENTION, q=tensor(1, 2, 4, 8, dtype=half)
    )
    result = validate(sample, check=check)
    assert (result.verdict, result.code, result.dtype) == ("failed", "attention-bias-dtype", half)
    assert (result.op, result.line) == ("scaled_dot_product_attention", FIRST_LINE + 2)
    assert result.message == f"attn_mask is float32 but query is {half}"
    assert result.notes[0] == f"mask is float32 since line {FIRST_LINE} (torch.full)"


def test_a_bool_mask_is_fine():
    sample = files("mask = torch.ones(4, 4, dtype=torch.bool)\n" + ATTENTION, q=tensor(1, 2, 4, 8, dtype=BF16))
    assert validate(sample).verdict == "passed"


@pytest.mark.parametrize(("given", "weight"), [(BF16, FP32), (FP32, BF16), (FP16, FP32), (FP32, FP16)])
def test_a_layer_norm_of_two_dtypes_fails(given, weight):
    result = validate(
        files("return (F.layer_norm(x, (16,), g),)", x=tensor(4, 16, dtype=given), g=tensor(16, dtype=weight))
    )
    assert (result.code, result.op, result.line) == ("norm-parameter-dtype", "layer_norm", FIRST_LINE)
    assert result.message == f"weight is {weight} but input is {given}"


def test_without_an_original_an_overflow_still_fails():
    half = {name: text.replace(b"float32", b"float16") for name, text in OVERFLOWING.items()}
    result = validate(edited(half, "std = 100.0", "std = 9000.0", "weight_meta.py"))
    assert (result.verdict, result.code) == ("failed", "non-finite")


ORIGINAL = files(
    """
    h = F.linear(x, w)
    a = F.relu(h)
    d = a - h
    s = 10000 ** (d * 0.125)
    h += 1
    q = (s / 100).view(1, 1, 4, 16)
    mask = torch.full((4, 4), -1e9).triu(1)
    y = F.scaled_dot_product_attention(q, q, q, attn_mask=mask)
    return (y, h)
    """
)
FAULTS = {
    "changed activation": ("functional.relu(h)", "functional.silu(h)", "silu"),
    "swapped operands": ("a - h", "h - a", "sub"),
    "changed constant": ("0.125", "0.126", "mul"),
    "changed large constant": ("10000 **", "20000 **", "pow"),
    "dropped keyword": (", attn_mask=mask", "", "scaled_dot_product_attention"),
    "dropped call": ("torch.nn.functional.relu(h)", "h", "sub"),
    "mask of the other sign": ("-32752.0", "32752.0", "full"),
    "write made a copy": ("iadd = h;  iadd += 1", "iadd = h;  other = h + 1", "return"),
    "call made in place": ("functional.relu(h)", "functional.relu(h, inplace=True)", "sub"),
    "swapped outputs": ("return (y, iadd)", "return (iadd, y)", "return"),
}


@pytest.mark.parametrize("check", ["static", "run"])
@pytest.mark.parametrize(("old", "new", "op"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_caught_at_its_line(old, new, op, check):
    faulty = edited(converted(ORIGINAL, FP16).files(), old, new)
    result = validate(faulty, ORIGINAL, check=check)
    assert (result.verdict, result.code, result.op) == ("failed", "graph-changed", op)
    assert result.source.split()[0] in faulty["model.py"].decode().splitlines()[result.line - 1]


@pytest.mark.parametrize(("old", "new"), [("shape = [4, 16]", "shape = [2, 16]"), ("std = 1.0", "std = 2.0")])
def test_a_changed_record_is_caught(old, new):
    assert validate(edited(converted(PLAIN).files(), old, new, "weight_meta.py"), PLAIN).code == "graph-changed"


def test_names_spellings_order_casts_and_dead_code_are_free():
    original = files(
        """
        dead = x.exp()
        h = torch._C._nn.linear(x, w, None)
        g = torch._C._nn.pad(x, (0, 0), "constant", None)
        s = torch.nn.functional.softmax(h + g, dim=-1)
        return (s.view((2, 32)),)
        """
    )
    theirs = files(
        """
        padded = F.pad(x.to(torch.bfloat16), [0, 0])
        projected = F.linear(x.bfloat16(), weight=w.type(torch.bfloat16))
        out = torch.add(projected, padded).float().softmax(-1)
        return (out.view(2, 32),)
        """
    )
    result = validate(theirs, original)
    assert (result.verdict, result.dtype) == ("passed", BF16)
    assert 0 < result.error < 0.02


def test_a_cast_that_loses_a_write_is_caught():
    body = "h = x @ w\npart = h[:, :8]\npart.exp_()\nreturn (h,)"
    half = {"x": X | {"dtype": "torch.bfloat16"}, "w": W | {"dtype": "torch.bfloat16"}}
    assert validate(files(body.replace("part.exp_", "part.float().exp_"), **half), files(body)).code == "graph-changed"


def in_half(sample, dtype=BF16, marked=BF16):
    """As `model.half()` would: every argument retyped, and nothing else."""
    mark = f', "dtype_generalization_generated": true, "dtype_generalization_target_dtype": "{marked}"}}'
    retyped = sample | {"weight_meta.py": sample["weight_meta.py"].replace(b"float32", dtype.encode())}
    return edited(retyped, "}", mark, "graph_net.json")


@pytest.mark.parametrize("check", ["static", "run"])
@pytest.mark.parametrize("against", [None, PLAIN])
@pytest.mark.parametrize("dtype", [FP32, FP16])
def test_a_sample_must_be_in_the_dtype_that_it_is_marked_with(dtype, against, check):
    assert validate(in_half(PLAIN, dtype), against, check=check).code == "not-converted"


def test_without_a_matmul_a_sample_may_be_wholly_wide_but_not_in_the_other_half_type():
    piece = files("return (x.relu(),)", x=X)
    assert "wholly wide" in validate(in_half(piece, FP32), piece).notes[0]
    assert validate(in_half(piece, FP16), piece).code == "not-converted"


@pytest.mark.parametrize("check", ["static", "run"])
@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("c.copy_(h)", "pass", "is gone"),
        ("c[:2].mul_(2)", "c.float()[:2].mul_(2)", "is gone"),
        ("c.add_(h)", "c.add(h)", "is gone"),
        ("c.add(h)", "c.add_(h)", "leaves alone"),
    ],
)
def test_a_write_to_an_argument_is_no_dead_code(before, after, message, check):
    original, theirs = (files(f"h = x @ w\n{line}\nreturn (h,)", x=X, w=W, c=X) for line in (before, after))
    assert validate(in_half(original), original, check=check).verdict == "passed"
    assert message in validate(in_half(theirs), original, check=check).message


@pytest.mark.parametrize(
    "norm",
    [
        "F.batch_norm(h, m, v, training=True)",
        "F.instance_norm(h.t()[None], m, v)",
        "torch.ops.aten._native_batch_norm_legit.default(h, None, None, m, v, True, 0.1, 1e-5)[0]",
    ],
)
def test_a_norm_in_training_writes_to_its_statistics(norm, tmp_path):
    arguments = {"x": X, "w": W, "m": tensor(16, std=0.1), "v": tensor(16, mean=1.0, std=0.01)}
    original = files(f"h = x @ w\ny = {norm}\nreturn (y,)", **arguments)
    (tmp_path / "none.yaml").write_text("version: 1")
    conversion = converted(original, rules=tmp_path / "none.yaml")
    assert {"m", "v"} <= wide(conversion)
    dropped = files(f"h = x @ w\ny = {norm.replace('m, v', 'm.float(), v.float()')}\nreturn (y,)", **arguments)
    assert "a write to the argument m is gone" in validate(in_half(dropped), original).message


@pytest.mark.parametrize(("flat", "verdict"), [("a[0], a[-1], x", "passed"), ("a[1], a[0], x", "failed")])
def test_outputs_may_be_flattened(flat, verdict):
    original, theirs = (files(f"a = (x @ w).split(8, -1)\nreturn ({outputs})") for outputs in ("a, [x]", flat))
    assert validate(in_half(theirs), original).verdict == verdict


@pytest.mark.parametrize(
    ("line", "old", "new", "static", "rerun"),
    [
        ("F.layer_norm(h, (16,), eps={})", 1e-12, 9e-7, "failed", "failed"),
        ("h.abs().add(1).clamp(min={})", 1e-12, 6e-5, "failed", "passed"),
        ("h.masked_fill(torch.eye(4, 16) > 0, {}).softmax(-1)", -1e9, -1e4, "failed", "passed"),
        ("h.masked_fill(torch.eye(4, 16) > 0, {}).softmax(-1)", -1e9, "-inf", "failed", "passed"),
        ("h.masked_fill(torch.eye(4, 16) > 0, {})", -1e5, -32752.0, "failed", "failed"),
        ("h * {}", 50000.0, 10000.0, "failed", "failed"),
        ("h.masked_fill(torch.eye(4, 16) > 0, {})", -3e38, -32752.0, "passed", "passed"),
        ("h.masked_fill(torch.eye(4, 16) > 0, {})", -3e38, -9000.0, "failed", "failed"),
        ("h * {}", 20000.0, 20001.0, "failed", "failed"),
    ],
)
def test_a_finite_constant_may_change_only_if_no_bit_of_the_original_does(line, old, new, static, rerun):
    original, theirs = (files(f"h = x @ w\nreturn ({line.format(number)},)") for number in (old, new))
    assert [validate(in_half(theirs), original, check=check).verdict for check in ("static", "run")] == [static, rerun]


@pytest.mark.parametrize(
    ("data", "code"),
    [
        ([0.10009765625, -1e9], None),
        ([0.1, -3e4], None),
        ([0.2, -1e9], "graph-changed"),
        ([0.1, -9.0], "graph-changed"),
    ],
)
def test_literal_data_may_be_rounded_and_holds_constants_like_the_code(data, code):
    body = "return ((x @ w[:, :2] + bias).softmax(-1), x)"
    original, theirs = (files(body, x=X, w=W, bias=tensor(2, data=values)) for values in ([0.1, -1e9], data))
    assert validate(in_half(theirs), original).code == code


def test_a_long_half_sum_fails_though_a_cpu_gets_it_right():
    original = files("return ((x @ w).relu().cumsum(0),)", x=tensor(4096, 16), w=W)
    assert validate(in_half(original), original).code == "half-accumulation"


@pytest.mark.parametrize(
    ("old", "new", "verdict"), [(-1e9, -1e4, "passed"), (-5e4, -32752.0, "passed"), (-5e4, -1e4, "failed")]
)
def test_with_no_rerun_a_constant_may_change_only_to_fit_float16(old, new, verdict):
    line = "return ((x @ w).masked_fill(torch.eye(4, 16) > 0, {}).softmax(-1),)"
    theirs = in_half(files(line.format(new)), FP16, FP16)
    assert validate(theirs, files(line.format(old)), check="static").verdict == verdict


@pytest.mark.parametrize(("highest", "code"), [(1, "half-accumulation"), (4095, None)])
def test_the_terms_of_a_scatter_are_counted_from_the_index_of_the_rerun(highest, code):
    body = "h = (x @ w).relu()[:, 0]\nreturn (h.new_zeros(4096).scatter_add(0, i, h),)"
    index = tensor(8192, dtype="int64", mean=None, std=None, min_val=0, max_val=highest)
    original = files(body, x=tensor(8192, 16), w=W, i=index)
    assert validate(in_half(original), original).code == code


@pytest.mark.parametrize("check", ["static", "run"])
@pytest.mark.parametrize(("rows", "code"), [(1, "not-converted"), (8, None)])
def test_a_token_of_low_flops_is_no_conversion(rows, code, check):
    arguments = {"x": tensor(100, 16), "w": W, "s": tensor(rows, 16)}
    original = files("return (x @ w, s @ w)", **arguments)
    theirs = in_half(files("return (x @ w, s.bfloat16() @ w.bfloat16())", **arguments), FP32)
    assert validate(theirs, original, check=check).code == code


@pytest.mark.parametrize("dtype", [BF16, FP16])
def test_convert_cannot_vouch_for_a_sample_that_is_already_converted(dtype, tmp_path):
    wrong = api.load(save(tmp_path / "wrong", edited(converted(PLAIN).files(), "relu", "silu")))
    copy, result = api.convert(wrong, dtype, device="cpu")
    assert (result.verdict, result.code, result.error) == ("unverified", "not-compared", None)
    copy.save("copy")
    assert '"dtype_generalization_unverified": "not-compared"' in (tmp_path / "copy/graph_net.json").read_text()
    assert api.convert(wrong, dtype, check="static")[1].verdict == "passed"
    assert api.convert(wrong, "fp32", device="cpu")[1].verdict == api.validate(wrong, device="cpu").verdict == "passed"
