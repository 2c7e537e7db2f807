"""However a call is spelled, every reader of its arguments sees the same call."""

import pytest
from builders import FP16, convert, dtypes, files, parse, tensor, validate

from graphnet_cli.inputs.typed_sample import prepare_as_recorded

# 600 terms are too many to add in float16, so the plan shows whether the right axis was read.
ARGUMENTS = {
    "x": tensor(600, 4),
    "w": tensor(4, 4, std=0.5),
    "i": tensor(600, 4, dtype="int64", min_val=0, max_val=1),
}
SPELLINGS = [
    ("torch.cumsum(h, 0)", "torch.cumsum(h, axis=0)"),
    ("torch.cumsum(h, 1)", "torch.cumsum(axis=1, a=h)"),
    ("h.sum(1, True)", "h.sum(keepdims=True, axis=1)"),
    ("torch.scatter_add(h, 0, i, x)", "torch.scatter_add(src=x, index=i, axis=0, x=h)"),
    ("torch.add(h.sigmoid(), 1e-9)", "torch.add(x2=1e-9, x1=h.sigmoid())"),
    ("torch.where(h > -9, h, -1e9).softmax(1)", "torch.where(h > -9, x1=h, x2=-1e9).softmax(axis=1)"),
    ("torch.where(h > -9, h, x)", "h.where(h > -9, x)"),
    ("torch.matmul(h, w)", "torch.matmul(x2=w, x=h)"),
    ("torch.cdist(h, w)", "torch.cdist(x2=w, x1=h)"),
    ("torch.ops.aten.view_as(h, x)", "torch.ops.aten.view_as(other=x, self=h)"),
]


def sample_with(call):
    return files(f"h = x @ w\ny = {call}\nreturn (y,)", **ARGUMENTS)


def arguments_of_y(sample):
    (call,) = (call for node, call in prepare_as_recorded(parse(sample)).typed.calls.items() if node.name == "y")
    return call.types


@pytest.mark.parametrize(("plain", "respelled"), SPELLINGS)
def test_two_spellings_are_one_call(plain, respelled):
    plain, respelled = sample_with(plain), sample_with(respelled)
    assert arguments_of_y(respelled) == arguments_of_y(plain)
    expected, found = convert(plain, FP16), convert(respelled, FP16)
    assert found.result.verdict == "passed"
    assert (dtypes(found), found.result.error) == (dtypes(expected), expected.result.error)
    assert validate(found.files(), against=plain).verdict == "passed"


def test_keywords_come_in_the_order_of_the_parameters():
    arguments = arguments_of_y(sample_with("torch.addmm(alpha=2, mat2=w, mat1=h, x=x)"))
    assert list(arguments) == ["input", "mat1", "mat2", "alpha"]


def test_a_tensor_may_give_the_axis_of_a_running_sum():
    conversion = convert(sample_with("h.cumsum(torch.tensor(0))"), FP16)
    assert (conversion.result.verdict, dtypes(conversion)["y"]) == ("passed", "float32")
