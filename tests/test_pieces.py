"""Pieces: single operations and short ranges that GraphNet has cut out of a model."""

import pytest
import torch
from builders import BF16, FP32, W, X, casts, convert, converted, dtypes, files, parse, rules_file, tensor, wide

from graphnet_cli.inputs.typed_sample import prepare_as_recorded

GAIN = tensor(16, mean=1.0, std=0.1)


@pytest.mark.parametrize(
    ("body", "argument"),
    [
        ("y = in_0.cos()", X),
        ("y = in_0.float().pow(2)", X),
        ("y = (torch.arange(4.0)[:, None] @ in_0[:1, :2]).sin()", tensor(4, 16, std=0.2)),
        ("y = F.dropout(in_0, 0.5, True)", X),
        ("y = in_0.sqrt()", tensor(data=[2.0])),
        ("y = torch.full((4,), in_0)", tensor(data=[8.0])),
    ],
)
def test_a_guess_does_not_keep_a_whole_piece_wide(body, argument):
    assert wide(converted(files(f"{body}\nreturn (y,)", in_0=argument))) == set()


def test_an_override_does_not_make_the_plan_drop_its_guesses(tmp_path):
    rules = rules_file(tmp_path, "overrides: [{node: h, precision: float32}]")
    sample = files("h = x @ w\ny = torch.arange(3000.0).sin()\nreturn (h, y)")
    assert wide(converted(sample, rules=rules)) >= {"h", "y"}


def test_a_number_that_leaves_its_tensor_keeps_its_digits():
    conversion = convert(files("return (w_0.item(),)", w_0=tensor(dtype="float64", data=[1e-12])), check="static")
    assert dtypes(conversion) == {"w_0": "float64"}


@pytest.mark.parametrize("cast", ["in_0.float()", "in_0.to(torch.float32)"])
def test_a_piece_that_is_only_an_upcast_stays_one(cast):
    assert dtypes(converted(files(f"y = {cast}\nreturn (y,)", in_0=X))) == {"in_0": BF16, "y": FP32}


def test_kept_upcasts_last_until_the_cast_back():
    body = "h = x @ w\nup = h.float()\ngated = up.sigmoid() * h\ndown = gated.to(torch.float32)\n"
    sample = files(body + "p = (down @ w).softmax(-1, dtype=torch.float32)\nreturn (p.type_as(x),)")
    assert wide(converted(sample)) == set()
    conversion = converted(sample, rules="subgraphs")
    assert (wide(conversion), casts(conversion)) == ({"up", "sigmoid", "gated", "p"}, [])


def test_the_subgraphs_preset_stores_every_parameter_low():
    sample = files(
        "h = F.batch_norm(in_0, w_0, w_0)\nup = h.float()\ny = up * w_1\nreturn (y,)", in_0=X, w_0=GAIN, w_1=GAIN
    )
    assert wide(converted(sample, rules="subgraphs")) == {"up", "y"}


def test_w_marks_a_weight():
    conversion = converted(files("y = in_0 @ w_0\nreturn (y,)", in_0=X, w_0=W), keep_io_types=True)
    assert (dtypes(conversion)["in_0"], dtypes(conversion)["w_0"]) == (FP32, BF16)


@pytest.mark.parametrize(
    "rule",
    ["preserved_parameters: [{name: '*pos_embed*'}]", "overrides: [{node: L_self_pos_embed_, precision: float32}]"],
)
def test_a_rule_matches_the_name_that_an_argument_had_in_its_model(rule, tmp_path):
    sample = files("return (in_0 @ w_0 + w_1,)", in_0=X, w_0=W, w_1=GAIN | {"original_name": "L_self_pos_embed_"})
    found = dtypes(converted(sample, rules=rules_file(tmp_path, rule)))
    assert (found["w_0"], found["w_1"]) == (BF16, FP32)


def test_the_share_of_low_values_counts_what_calls_other_than_casts_read():
    body = "a, b = x.chunk(2)\nreturn (a.float().exp(), b)"
    typed = prepare_as_recorded(parse(files(body, x=tensor(4, 16, dtype=BF16)))).typed
    assert (typed.values_share(torch.bfloat16), typed.flops, typed.argument_bytes) == (64 / 96, 0, 128)
    assert prepare_as_recorded(parse(files("return (x.half(),)"))).typed.values_share(torch.float16) is None
