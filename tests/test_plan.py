"""The dtype pass on tiny graphs. Every conversion here must pass its rerun with no repair."""

import re

import pytest
from builders import (
    BF16,
    FP16,
    FP32,
    PLAIN,
    SAMPLES,
    W,
    X,
    casts,
    code_of,
    convert,
    converted,
    dtypes,
    files,
    parse,
    rules_file,
    tensor,
    wide,
)

from graphnet_cli.sample.folder import read_folder

GAIN = tensor(16, mean=1.0, std=0.1)
KEEP = tensor(4, dtype="int64", data=[1, 1, 1, 0])
LOWEST = -3.4028234663852886e38


@pytest.mark.parametrize("dtype", [BF16, FP16])
def test_a_plain_graph_changes_only_in_its_meta_file(dtype):
    conversion = converted(PLAIN, dtype)
    assert set(dtypes(conversion).values()) == {dtype}
    assert casts(conversion) == []


def test_keep_io_types_changes_only_weights():
    sample = files("y = x @ L_self_w + b\nreturn (y,)", x=X, L_self_w=W, b=GAIN | {"annotation": "torch.nn.Parameter"})
    conversion = converted(sample, keep_io_types=True)
    stored = {name: str(record.dtype) for name, record in parse(conversion.files()).records.items()}
    assert stored == {"x": "torch.float32", "L_self_w": "torch.bfloat16", "b": "torch.bfloat16"}
    assert casts(conversion) == ["x_bf16", "y_f32"]


def test_one_cast_serves_keywords_lists_and_later_users():
    body = (
        "h = x @ w\nf = torch.fft.fft(h).real\na = torch.cat([f, h])\nb = torch.matmul(input=f, other=w)\nreturn (a, b)"
    )
    assert casts(converted(files(body))) == ["h_f32", "f_bf16"]


def test_a_write_makes_an_earlier_cast_stale():
    body = "h = x @ w\na = torch.fft.fft(h)\nh[0].add_(x[0])\nb = torch.fft.fft(h)\nreturn (b - a,)"
    assert casts(converted(files(body))) == ["h_f32", "h_f32_"]


def test_an_argument_that_is_only_used_wide_stays_wide():
    conversion = converted(files("f = torch.fft.fft(x.t()).real\nreturn (w @ f,)"))
    assert (dtypes(conversion)["x"], casts(conversion)) == (FP32, ["f_bf16"])


def test_views_of_a_wide_value_share_one_cast():
    body = "f = torch.fft.fft(x).abs()\na = f[:2] @ w\nb = f[2:] @ w\nreturn (a, b)"
    assert casts(converted(files(body))) == ["f_bf16"]


def test_a_write_through_a_view_reaches_its_base():
    body = "h = x @ w\npart = h[:, :8]\ndone = part.exp_()\ny = h @ w\nreturn (y,)"
    conversion = converted(files(body), rules="conservative")
    assert wide(conversion) == {"h_f32", "part", "done"}
    assert conversion.result.low_flops == 1


def test_a_cast_that_copied_still_copies():
    conversion = converted(files("h = x @ w\nc = h.half()\nc += 5\nreturn (h, c)"))
    assert "copy=True" in code_of(conversion)


def test_a_cast_that_aliased_still_aliases():
    conversion = converted(files("h = x @ w\nc = h.float()\nc += 5\nreturn (h, c.pow(2))"))
    assert dtypes(conversion)["h"] == dtypes(conversion)["c"]


def test_factories_are_retargeted_but_for_random_ones():
    body = "a = torch.ones(16)\nb = torch.zeros_like(x, dtype=torch.float32)\nc = torch.rand(16)\n"
    conversion = converted(files(body + "d = torch.randn_like(x)\nreturn ((x + a + b + c + d) @ w,)"))
    assert wide(conversion) == {"c", "d"}


def test_a_scalar_argument_keeps_its_precision():
    sample = files(
        "y = F.layer_norm(x, (16,), eps=e.item()) * s\nreturn (y,)",
        x=X,
        e=tensor(dtype="float64", data=[1e-12]),
        s=tensor(data=[0.3]),
    )
    conversion = converted(sample, FP16)
    assert (dtypes(conversion)["e"], dtypes(conversion)["s"], casts(conversion)) == ("float64", FP32, [])


@pytest.mark.parametrize(("saved", "target"), [(FP16, BF16), (BF16, FP16)])
def test_the_other_half_type_is_retargeted(saved, target):
    body = f"h = (x @ w).softmax(-1, dtype=torch.float32)\ng = h.to(torch.{saved})\nreturn (g.type_as(x) @ w,)"
    sample = files(body, x=X | {"dtype": f"torch.{saved}"}, w=W | {"dtype": f"torch.{saved}"})
    assert dtypes(converted(sample, target, tolerance=0.05)) == dict.fromkeys(
        ["x", "w", "matmul", "g", "type_as", "matmul_1"], target
    ) | {"h": FP32}


@pytest.mark.parametrize("dtype", [BF16, FP16])
def test_converting_a_sample_to_its_own_dtype_does_not_move_its_outputs(dtype):
    body = "h = (x @ w).float() * (1.0 + g.float())\nturned = h.type_as(x).sin() + (g * 3).cos()\nreturn (turned @ w,)"
    half = {"dtype": f"torch.{dtype}"}
    assert converted(files(body, x=X | half, w=W | half, g=GAIN | half), dtype).result.error == 0


@pytest.mark.parametrize(("dtype", "limit"), [(FP16, "-32752.0"), (BF16, "-1.6947656946257677e+38")])
@pytest.mark.parametrize(
    "masking",
    [
        f"scores + (1.0 - keep.float()) * {LOWEST}",
        f"scores.masked_fill(keep == 0, value={LOWEST})",
        f"scores + torch.where(keep > 0, 0.0, {LOWEST})",
        f"scores + torch.full((4, 4), {LOWEST}).triu(1)",
    ],
)
def test_masks_stay_finite_with_headroom(masking, dtype, limit):
    body = f"scores = x @ x.t() / 16 - 20\nmasked = {masking}\nreturn (masked.softmax(-1) @ x, masked)"
    assert limit in code_of(converted(files(body, x=X, keep=KEEP), dtype, tolerance=0.1))


def test_a_mask_in_literal_data_stays_finite():
    sample = files("return ((x @ x.t() + m).softmax(-1),)", x=X, m=tensor(4, data=[0.0, 0.0, 0.0, LOWEST]))
    assert parse(converted(sample, FP16).files()).records["m"].data == [0, 0, 0, -32752]


@pytest.mark.parametrize("line", ["y = (x @ w / 100) * -70000.0", "y = torch.full((16,), 1e5) / 1e4 * (x @ w)"])
def test_a_large_number_that_is_no_mask_is_kept(line):
    model = code_of(converted(files(f"{line}\nreturn (y,)"), FP16))
    assert "32752" not in model


HIDDEN = "hidden = torch.arange(4) > 2\nscores = x @ x.t() / 16\n"


@pytest.mark.parametrize(
    "lines",
    [
        "y = scores.masked_fill(hidden, -1e5).softmax(-1)",
        "scores += hidden.float() * -1e9\ny = (scores - scores.amax(-1, keepdim=True)).exp()",
        "mask = torch.where(hidden, -1e9, 0.0)\ny = F.scaled_dot_product_attention(x, x, x, mask.expand(4, 4))",
    ],
)
def test_a_constant_that_ends_in_a_softmax_is_a_mask(lines):
    conversion = converted(files(f"{HIDDEN}{lines}\nreturn (y,)"), FP16)
    assert ("-32752.0" in code_of(conversion), dtypes(conversion)["y"]) == (True, FP16)


@pytest.mark.parametrize(
    "lines",
    [
        "y = torch.where(hidden, -1e5, scores)",
        "y = torch.arange(2.0) * 1e9",
        "y = scores.masked_fill(hidden, -1e9).log_softmax(-1)",
        "y = (scores * -1e9).softmax(-1)",
        "masked = scores.masked_fill(hidden, -1e9)\ny = masked.softmax(-1) + (masked < -1e8)",
        "y = scores * 2\ny[:, 3].fill_(-1e9)",
    ],
)
def test_a_constant_whose_size_shows_is_a_value(lines):
    conversion = convert(files(f"{HIDDEN}{lines}\nreturn (y,)"), FP16, check="static")
    assert conversion.result.verdict == "passed"
    assert "32752" not in code_of(conversion)


def test_the_bits_that_are_read_are_those_of_a_float32():
    body = "h = x @ w\nbits = h.abs().view(torch.int32) & 0x7F800000\nscale = bits.view(torch.float32)\n"
    conversion = converted(files(body + "return ((h / scale * scale) @ w,)"))
    assert (dtypes(conversion)["scale"], conversion.result.low_flops) == (FP32, 1)


@pytest.mark.parametrize(("enabled", "expected"), [(False, FP32), (True, BF16)])
def test_a_region_that_switches_autocast_off_stays_wide(enabled, expected):
    body = f"scope = torch.amp.autocast_mode._enter_autocast('cpu', None, {enabled}, None)\ninside = x @ w\n"
    body += "torch.amp.autocast_mode._exit_autocast(scope)\nmixed = inside + x @ w\nafter = mixed @ w\n"
    found = dtypes(convert(files(body + "y = torch.cat([inside, after])\nreturn (y,)"), check="static"))
    assert [found[name] for name in ("inside", "mixed", "after", "y")] == [expected, BF16, BF16, expected]


@pytest.mark.parametrize(
    "call",
    [
        "F.layer_norm(x, (16,), None, None, n)",
        "torch.ops.aten.native_layer_norm.default(x, [16], None, None, n)[0]",
        "F.scaled_dot_product_attention(x, x, x, scale=n)",
        "F.dropout(x, n, False)",
    ],
)
def test_a_tensor_that_is_read_as_a_number_is_never_cast(call):
    conversion = converted(files(f"y = {call}\nreturn (y,)", x=X, n=tensor(data=[1e-9])), FP16)
    assert (wide(conversion), casts(conversion)) == ({"n"}, [])


POSITIONS = {
    "arange": "p = torch.arange(3000).float()[:, None] @ f[None]\ncode = p.cos()",
    "cumsum": "p = torch.ones(3000, 16).cumsum(0)\ncode = torch.sin(p)",
    "linspace": "p = torch.outer(torch.linspace(0, 3000, 3000), f)\ncode = p.sin()",
    "integers": "p = torch.arange(3000)[:, None] * f\ncode = p.sin()",
    "difference": "p = torch.arange(3000, dtype=torch.float32)[:, None]\ncode = (p - p[2990:2991]).clamp(-1, 1)",
    "index": "p = torch.linspace(0, 2999, 3000) * 0.999\ncode = x[p.long()]",
    "through a write": "p = torch.zeros(3000, 16)\np[:] = torch.arange(3000.0)[:, None] * f\ncode = p.sin()",
}


@pytest.mark.parametrize("lines", POSITIONS.values(), ids=POSITIONS)
def test_position_arithmetic_stays_wide(lines):
    frequencies = tensor(16, data=[0.9**power for power in range(16)])
    conversion = converted(files(f"{lines}\ny = (x * code) @ w\nreturn (y,)", x=tensor(3000, 16), w=W, f=frequencies))
    assert (dtypes(conversion)["p"], dtypes(conversion)["y"]) == (FP32, BF16)


def test_a_position_path_does_not_swallow_the_network():
    body = "h = (x + torch.arange(16) / 16) @ w\ng = h @ w\nreturn (torch.sin(g),)"
    assert converted(files(body)).result.low_flops == 1


@pytest.mark.parametrize(
    "line",
    [
        "y = torch.log((6 * h).softmax(-1) + 1e-10)",
        "y = F.normalize(h * keep[:, None], dim=-1)",
        "g = h * keep[:, None]\ny = g * torch.rsqrt(g.pow(2).mean(-1, keepdim=True) + 1e-12)",
        "g = h * keep[:, None]\ny = g / g.norm(dim=-1, keepdim=True).clamp(min=1e-9)",
    ],
)
def test_a_path_is_wide_only_where_the_target_loses_its_eps(line):
    sample = files(f"h = x @ w\n{line}\nreturn (y,)", x=X, w=W, keep=KEEP)
    assert dtypes(converted(sample, FP16))["y"] == FP32
    assert dtypes(converted(sample, BF16))["y"] == BF16


def test_the_upcast_of_an_rms_norm_stays():
    body = "h = x @ w\nup = h.to(torch.float32)\nscale = up.pow(2).mean(-1, keepdim=True).rsqrt()\n"
    body += "down = (up * scale).to(torch.float32)\nreturn (down @ w,)"
    conversion = converted(files(body, x=tensor(4, 16, std=400.0), w=W), FP16)
    assert (dtypes(conversion)["scale"], dtypes(conversion)["down"], casts(conversion)) == (FP32, FP16, [])


@pytest.mark.parametrize(
    "call", ["F.batch_norm(h, a, b.view(16), weight=c)", "torch.batch_norm(h, c, None, a, b, False, 0.1, 1e-5, False)"]
)
def test_batch_norm_parameters_are_found_by_argument_and_cost_no_cast(call):
    conversion = converted(files(f"h = x @ w\ny = {call}\nreturn (y,)", x=X, w=W, a=GAIN, b=GAIN, c=GAIN))
    assert wide(conversion) >= {"a", "b", "c"}
    assert (dtypes(conversion)["y"], casts(conversion)) == (BF16, [])


def test_conservative_keeps_layer_norm_weights_untouched():
    sample = files("h = x @ w\ny = F.layer_norm(h, (16,), a, bias=b)\nreturn (y @ w,)", x=X, w=W, a=GAIN, b=GAIN)
    conversion = converted(sample, rules="conservative")
    records = parse(conversion.files()).records
    assert records["a"].fields["dtype"] == records["b"].fields["dtype"] == "torch.float32"
    assert casts(conversion) == ["h_f32", "y_bf16"]


def test_preserving_a_weight_widens_the_call_whose_kernel_needs_it(tmp_path):
    rules = rules_file(tmp_path, "preserved_parameters: [{function: F.layer_norm, arguments: [weight]}]")
    sample = files("y = F.layer_norm(x @ w, (16,), a, b)\nreturn (y,)", x=X, w=W, a=GAIN, b=GAIN)
    assert wide(converted(sample, rules=rules)) >= {"a", "b", "y"}


def test_a_parameter_can_be_preserved_by_name(tmp_path):
    rules = rules_file(tmp_path, "preserved_parameters: [{name: '*pos_embed*'}]")
    conversion = converted(files("y = x @ w + my_pos_embed_\nreturn (y,)", x=X, w=W, my_pos_embed_=GAIN), rules=rules)
    assert (wide(conversion), casts(conversion)) == ({"my_pos_embed_", "y"}, [])


@pytest.mark.parametrize("call", ["torch.exp(h)", "h.exp()", "h.exp_()", "torch.ops.aten.exp.default(h)"])
def test_one_rule_covers_every_spelling(call, tmp_path):
    rules = rules_file(tmp_path, "fp32_only_functions: [torch.exp]")
    assert dtypes(converted(files(f"h = x @ w\ny = {call}\nreturn (y,)"), rules=rules))["y"] == FP32


def test_no_rule_breaks_a_contract(tmp_path):
    rules = rules_file(tmp_path, "low_precision_functions: [torch.cdist]\noverrides: [{node: y, precision: low}]")
    assert dtypes(converted(files("y = torch.cdist(x, w)\nreturn (y,)"), rules=rules))["y"] == FP32


@pytest.mark.parametrize(
    ("scope", "expected"), [("sample: 's*', dtype: bf16", FP32), ("sample: other", BF16), ("dtype: fp16", BF16)]
)
def test_an_override_applies_to_its_sample_and_dtype(scope, expected, tmp_path):
    rules = rules_file(tmp_path, f"overrides: [{{{scope}, node: h, precision: float32}}]")
    assert dtypes(converted(PLAIN, rules=rules))["h"] == expected


@pytest.mark.parametrize("rules", ["default", "conservative", "autocast"])
@pytest.mark.parametrize("path", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
def test_renaming_every_tensor_changes_no_decision(path, rules):
    sample = read_folder(path).files
    names = {name: f"running_var_norm_{at}" for at, name in enumerate(parse(sample).records) if name.startswith("L_")}
    pattern = re.compile(rf"\b({'|'.join(names)})\b")
    renamed = {file: pattern.sub(lambda old: names[old[0]], text.decode()).encode() for file, text in sample.items()}
    first, second = (convert(version, FP16, rules) for version in (sample, renamed))
    assert first.result.verdict == "passed"
    assert list(dtypes(first).values()) == list(dtypes(second).values())
    assert first.result.error == second.result.error


def test_a_residual_stream_that_is_upcast_in_every_layer_stays_wide():
    layer = (
        "up{0} = x.float()\nscale{0} = up{0}.pow(2).mean(-1, keepdim=True).rsqrt()\nx = x + (g * (x * scale{0})) @ w\n"
    )
    three, four = (files("".join(map(layer.format, range(n))) + "return (x,)", x=X, w=W, g=GAIN) for n in (3, 4))
    assert len(casts(converted(four))) == len(casts(converted(three))) + 1
    assert "add" in wide(converted(files("x = x @ w\nadd = x + x\nreturn (add.float().pow(2),)")))


@pytest.mark.parametrize("number", [-1e5, -1e9, LOWEST])
def test_a_fill_value_held_in_a_tensor_fits_or_widens_its_call(number):
    body = f"h = x @ w\nreturn (h.masked_fill(torch.arange(16) > 7, torch.tensor({number})).softmax(-1),)"
    assert converted(files(body), FP16).result.error < 0.01


def test_an_override_that_names_no_node_is_mentioned(tmp_path):
    rules = rules_file(tmp_path, "overrides: [{sample: sample, node: [h, typo], precision: float32}]")
    assert (
        converted(PLAIN, rules=rules).result.notes[0] == f"no node is named typo, as the override at {rules}:3 has it"
    )
