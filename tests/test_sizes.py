"""Size arguments and --dim."""

import pytest
from builders import FIRST_LINE, FP16, W, constraints, convert, converted, files, parse, size, tensor

from graphnet_cli.diagnostics import SampleError
from graphnet_cli.inputs.typed_sample import prepare_as_recorded, resize

IMAGE = files(
    "last = torch.sym_sum([-1, s1])\ny = x.reshape(-1, 3, s1 * s1)[:, :, :last] * layers\nreturn (y,)",
    constraints({"S0": 1, "S1": 24}, x="S0, 3, S1, S1"),
    s1=size(4),
    x=tensor(1, 3, 24, 24),
    layers=size(2),
)


def test_a_size_is_bound_from_its_tensor_and_follows_dim():
    assert converted(IMAGE).original.inputs.sizes == {"s1": 24, "layers": 2}
    resized = converted(IMAGE, dims={"S1": 32, "S7": 2})
    assert {rerun.case.sizes["s1"] for rerun in resized.check.reruns} == {24, 32}
    assert resize(resized.original, {"S1": 32})[0].describe_sizes() == (
        "s1 = 32, dimension 2 of x",
        "layers = 2, as recorded: it stands for no dimension",
    )
    assert resized.files() == converted(IMAGE).files()


def test_a_true_recorded_value_settles_the_binding():
    sized = prepare_as_recorded(parse(files("return (x * s0,)", s0=size(8), x=tensor(2, 8, 16))))
    assert (sized.binding, sized.notes) == ({"s0": ("x", 1)}, ())


def test_an_ambiguous_binding_is_tried_against_the_graph_and_mentioned():
    conversion = converted(files("return (x.view(2 * s0, 16) @ w,)", s0=size(4), x=tensor(2, 7, 16), w=W))
    assert conversion.original.inputs.sizes == {"s0": 7}
    assert "more than one dimension" in conversion.result.notes[0]
    assert converted(files("return (x @ w,)", s0=size(4), x=tensor(2, 7, 16), w=W)).result.notes == ()


def test_only_sizes_that_lead_to_the_failure_are_bound_anew():
    others = {
        name: fields for at in range(1, 40) for name, fields in ((f"s{at}", size(4)), (f"a{at}", tensor(at + 20)))
    }
    body = "".join(f"a{at} = a{at} * s{at}\n" for at in range(1, 40)) + "return (x.view(2 * s0, 16),)"
    sized = prepare_as_recorded(parse(files(body, s0=size(4), x=tensor(2, 7, 16), **others)))
    assert (sized.typed.failure, sized.inputs.sizes["s0"], sized.inputs.sizes["s39"]) == (None, 7, 59)


def test_data_and_ranges_are_extended():
    sample = files(
        "return (x[picks] * keep[0] * positions[0],)",
        constraints({"S0": 4}, x="2 * S0, S0", positions="1, S0", keep="1, S0", picks="2 * S0"),
        x=tensor(8, 4),
        positions=tensor(1, 4, dtype="int64", data=[0, 1, 2, 3]),
        keep=tensor(1, 4, dtype="int64", data=[1, 1, 1, 0]),
        picks=tensor(8, dtype="int64", min_val=0, max_val=7),
    )
    inputs = resize(converted(sample, dims={"S0": 6}).original, {"S0": 6})[0].inputs
    records = {name: inputs.resized(name) for name in inputs.records}
    assert records["x"].shape == (12, 6)
    assert records["positions"].data == [0, 1, 2, 3, 4, 5]
    assert records["keep"].data == [1, 1, 1, 0, 1, 1]
    assert records["picks"].number("max_val") == 11


def test_a_size_written_into_the_graph_is_unverified_with_its_line():
    sample = files("h = x @ w\nreturn (h.view(4, 2, 8),)", constraints({"S0": 4}, x="S0, 16"))
    result = convert(sample, dims={"S0": 5}).result
    assert (result.verdict, result.code, result.line) == ("unverified", "size-fixed", FIRST_LINE + 1)


@pytest.mark.parametrize(("rows", "verdict"), [(6, "passed"), (5, "unverified")])
def test_relations_are_kept(rows, verdict):
    sample = files("return (x @ w,)", constraints({"S0": 4}, "Eq(S0 % 2, 0), S0 >= 2", x="S0, 16"))
    assert convert(sample, dims={"S0": rows}).result.verdict == verdict


def test_repair_works_at_the_size_asked_for():
    sample = files("h = x @ w\nreturn (h / (h.abs().sum() / 1000),)", constraints({"S0": 4}, x="S0, 16"))
    assert convert(sample, FP16).result.repairs == ()
    assert convert(sample, FP16, dims={"S0": 8000}).result.repairs


def test_a_smaller_size_does_not_hide_what_overflows_at_the_recorded_one():
    body = "total = (x @ w).abs().sum(0)\nreturn (F.layer_norm(total, (16,)) @ w,)"
    sample = files(body, constraints({"S0": 2048}, x="S0, 16"), x=tensor(2048, 16, std=60.0), w=W)
    assert convert(sample, FP16, dims={"S0": 4}, repair=False).result.code == "non-finite"
    assert convert(sample, FP16, dims={"S0": 4}).files() == convert(sample, FP16).files()


def test_a_broken_relation_is_located_below_rows_of_fixed_shapes():
    shapes = 'input_shapes = [\n    ([16, 16], "w"),\n    (\n        [16],\n        "b",\n    ),\n]\n'
    text = f"dynamic_dim_constraint_{shapes}" + constraints({"S0": 4}, "Eq(S0 % 2, 0)", x="S0, 16")
    result = convert(files("return (x @ w,)", text), dims={"S0": 3}).result
    assert "Eq(S0 % 2, 0)" in text.splitlines()[result.line - 1]


def test_a_size_that_cannot_fit_is_refused_with_what_it_would_need_before_any_data_is_extended():
    sample = files(
        "return (x @ w * keep,)",
        constraints({"S0": 4}, x="S0, 16", keep="S0, 1"),
        x=tensor(4, 16),
        w=W,
        keep=tensor(4, 1, data=[1.0, 1.0, 0.0, 1.0]),
    )
    with pytest.raises(SampleError, match=r"needs about [\d,]+\.\d GB"):
        convert(sample, dims={"S0": 10**13})
