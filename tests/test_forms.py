"""Reading a file form by form must give the graph, or the refusal, that its whole syntax tree gives."""

import textwrap
from unittest.mock import patch

import pytest
from builders import SAMPLES
from hypothesis import given
from hypothesis import strategies as st
from test_format import CONSTRUCTS

from graphnet_cli.diagnostics import SampleError
from graphnet_cli.sample import constraints, model_forms
from graphnet_cli.sample.model_reader import read_graph

LINES = [
    *("h = x + w", "h = x + x", "h = w @ x;  x = w = None", "h = g = x", "x = None", "g = h.relu()", "x = 3"),
    *("h = (\n    x\n) = w = (None)", "h = torch.cat(\n    [x, w],\n    dim=1,\n)", "h = x[w:, slice(None, x)]"),
    *("h = x.sum(dim = 1)", "dim = x", "h = x . add(w)", "add = x", "h = x.view(w.size(0), -1)", "x[0] = w", "h += x"),
    *("h = x.to(device('cpu'))", "device = x.device", "torch = x", "slice = x", "inf = w", "h = x * inf", "h = (x, w)"),
    *("h = F.relu(x)", "F = x", "h = math.sqrt(x)", "h = x.to('meta')", "h = torch.load(x)", "h = unknown + x"),
    *("h = torch.einsum('a, x, w', x)", "h = x  # w", "# h = x", "", "pass", "'prose'", "h = not x", "h = not -x"),
    *("_1 = x", "h = _1==2  # w", "if = x", "h = x;  for = None", "sum = x + 1", "sum_1 = x + 1", "output = x + w"),
    *("h = (x +", "w)", "h = '''", "'''", "if x:", "    h = w", "else:", "@x", "h = x + \\", "return (x,)", "é = x"),
]
# These start further left than the lines of `forward`.
OUTDENTED = ["h = w", "pass", "'prose'", "else:", "if x:", "import os", "    def other(self): pass", "# prose"]


def model(body, imports="import torch.nn.functional as F"):
    return (
        f"import torch\n{imports}\n\n\nclass GraphModule(torch.nn.Module):\n    def forward(\n        self,\n"
        f"        x: torch.Tensor,\n        w,\n    ):\n{body}\n"
    )


def indented(text):
    return textwrap.indent(text, " " * 8)


def outcome(text):
    try:
        graph = read_graph(text, "model.py")
    except SampleError as problem:
        return problem.finding
    return [(node.name, node.op, node.target, repr(node.args), repr(node.kwargs), node.meta) for node in graph.nodes]


def assert_read_alike(text):
    with patch.object(model_forms, "cut", return_value=None):
        expected = outcome(text)
    assert outcome(text) == expected


@pytest.mark.parametrize("body", CONSTRUCTS.values(), ids=CONSTRUCTS)
def test_every_construct_is_read_alike(body):
    assert model_forms.cut(model(indented(body)), "model.py")
    assert_read_alike(model(indented(body)))


def test_the_shipped_samples_are_read_alike():
    texts = [path.read_text() for path in SAMPLES.glob("*/model.py")]
    assert any(model_forms.cut(text, "model.py") for text in texts)
    for text in texts:
        assert_read_alike(text)


ANY_LINE = [*map(indented, LINES), *OUTDENTED]


@pytest.mark.parametrize("first", ANY_LINE)
def test_any_two_lines_are_read_alike(first):
    for second in ANY_LINE:
        assert_read_alike(model(f"        h = x\n{first}\n{second}\n        return (h, x)"))


@given(st.lists(st.sampled_from(ANY_LINE), max_size=6))
def test_any_lines_are_read_alike(lines):
    assert_read_alike(model("\n".join([*lines, "        return (h,)"])))


@pytest.mark.parametrize("argument", ["x", "self", "if", "torch", "v: torch.", "v: torch.load", "v: torchy", "v=1"])
def test_a_bad_argument_is_refused_alike(argument):
    text = model("        return (x,)").replace("        w,", f"        {argument},")
    assert outcome(text).code
    assert_read_alike(text)


def test_a_form_is_read_anew_under_other_imports():
    for imports in ("", "from torch import inf as device", ""):
        assert_read_alike(model(indented("h = x.to(device('cpu'))\nreturn (h,)"), imports))


def test_statements_that_differ_only_in_their_variables_share_a_form():
    first, second, third, _ = model_forms.cut(model(indented("a = x + w\nb = a + a\nc = a + 1\nreturn (c,)")), "").body
    assert first.form is second.form is not third.form
    assert second.variables == ["b", "a", "a"]


@pytest.mark.parametrize(
    "row",
    [
        *('([S0, 2], "b"),', '(\n        [3, S0],\n        "b",\n    ),', '([], "b"),', '([S1], "b"),'),
        *('([01], "b"),', '([1], "b")', '([\n    ([1], "b"),\n    ], "c"),', "print(1),", "]\nprint(1)\n["),
    ],
)
def test_rows_of_fixed_shapes_are_skipped_and_nothing_else(row):
    text = constraints.print_constraints({"S0": 4}, {"a": [2, 3], "z": [5]}).replace('"a"),', f'"a"),\n    {row}')

    def shapes():
        try:
            read = constraints.read_constraints(text, "")
        except SampleError as problem:
            return problem.finding
        return {name: (read.shape_at(name, {"S0": 7}), axes[0].lineno) for name, axes in read.shapes.items()}

    with patch.object(constraints, "_without_fixed_shapes", str):
        expected = shapes()
    assert shapes() == expected
