"""Samples are data: hostile and damaged ones get an error row, and nothing else happens."""

import os
import resource
import subprocess
import sys

import pytest
from builders import (
    FIRST_LINE,
    PLAIN,
    W,
    constraints,
    convert,
    edited,
    files,
    graphnet,
    parse,
    rows,
    save,
    tensor,
    tree,
)
from hypothesis import given
from hypothesis import strategies as st

from graphnet_cli.diagnostics import SampleError, UsageError
from graphnet_cli.rules.loader import load_rules
from graphnet_cli.rules.resolved import check_rules
from graphnet_cli.sample import callables, limits
from graphnet_cli.sample.model_reader import read_graph
from graphnet_cli.sample.records import read_records

MARK = "open('touched', 'w')"
REFUSED_LINES = [
    MARK,
    "torch.save(x, 'touched')",
    "torch.load('touched')",
    "torch.from_file('touched', True, 4)",
    "torch.ops.aten.from_file('touched', True, 4)",
    "torch.ops.aten.save(x, 'touched')",
    "torch._C._VariableFunctions.from_file('touched', True, 4)",
    "torch.hub.list('.', source='local')",
    "torch.ops.load_library('touched')",
    "torch.os.mkdir('touched')",
    "torch.nn.functional.torch.save(x, 'touched')",
    "torch.set_default_dtype(torch.float64)",
    "torch.manual_seed(1)",
    "x.numpy().tofile('touched')",
    "x.untyped_storage()",
    "x.__class__.__base__.__subclasses__()",
    "torch.relu.__self__",
    "x.__reduce_ex__(2)",
    "x.apply_(torch.save)",
    "torch.relu(x, out=torch.save)",
    "torch._check(False, lambda: 1)",
    "getattr(x, 'numpy')()",
    "__import__('os')",
    "'{0.__class__}'.format(x)",
    "[x for x in w]",
    "import os",
    "x.data = w",
    "if x: pass",
    "x.to('meta')",
    "x.to(device(type='meta'), torch.float32)",
    "torch.zeros(4, device='meta')",
]


def with_line(line):
    return files(f"{line}\nreturn (x @ w,)")


BAD = {f"call {at}": (with_line(line), "refused") for at, line in enumerate(REFUSED_LINES)} | {
    "module statement": (edited(PLAIN, "import torch", f"import torch; {MARK}"), "refused"),
    "module import": (edited(PLAIN, "import torch", "import torch, os"), "refused"),
    "import from torch": (edited(PLAIN, "import device", "import save as device"), "refused"),
    "decorator": (edited(PLAIN, "class G", "@print\nclass G"), "refused"),
    "annotation": (edited(PLAIN, "x: torch.Tensor", f"x: {MARK}"), "refused"),
    "default": (edited(PLAIN, "w: torch.Tensor", f"w={MARK}"), "refused"),
    "call in meta": (edited(PLAIN, "std = 1.0", f"std = {MARK}", "weight_meta.py"), "refused"),
    "statement in meta": (PLAIN | {"input_meta.py": MARK.encode()}, "refused"),
    "call in constraints": (files("return (x @ w,)", constraints({"S0": 4}, x=f"{MARK}, 16")), "refused"),
    "call among fixed shapes": (
        files(
            "return (x @ w,)", f'dynamic_dim_constraint_input_shapes = [\n    ([4], "x"),{MARK},\n    ([4], "w"),\n]'
        ),
        "refused",
    ),
    **{
        f"call spelled as a fixed shape{comment}": (
            files("return (x @ w,)", f'dynamic_dim_constraint_symbols = [\n    exit{comment}\n    ([4], "x"),\n]'),
            "refused",
        )
        for comment in ("", " #,")
    },
    "other encoding": (PLAIN | {"input_tensor_constraints.py": b"# coding: utf-7\n#+AAo-exit()"}, "refused"),
    "no model": ({name: text for name, text in PLAIN.items() if name != "model.py"}, "missing-file"),
    "no weights": ({name: text for name, text in PLAIN.items() if name != "weight_meta.py"}, "missing-file"),
    "cut model": (PLAIN | {"model.py": PLAIN["model.py"].partition(b"        return")[0]}, "malformed"),
    "cut meta": (PLAIN | {"weight_meta.py": PLAIN["weight_meta.py"][:45]}, "malformed"),
    "cut json": (PLAIN | {"graph_net.json": b'{"frame'}, "malformed"),
    "duplicate json key": (PLAIN | {"graph_net.json": b'{"a": 1, "a": 2}'}, "malformed"),
    "binary": (PLAIN | {"model.py": b"\x80\x00"}, "malformed"),
    "syntax": (with_line("y = (x"), "malformed"),
    "no record": (edited(PLAIN, "name = 'w'", "name = 'v'", "weight_meta.py"), "malformed"),
    "data length": (files("return (x,)", x=tensor(4, data=[1.0])), "malformed"),
    "data overflow": (files("return (x,)", x=tensor(1, dtype="int64", data=[2**80])), "malformed"),
    "paddle": (PLAIN | {"graph_net.json": b'{"framework": "paddle"}'}, "unsupported-framework"),
    "newer function": (with_line("torch.nn.functional.next_year(x)"), "unknown-function"),
    "newer method": (with_line("x.next_year()"), "unknown-function"),
    "huge argument": (files("return (x,)", x=tensor(10**6, 10**6)), "limit-exceeded"),
    "huge result": (with_line("torch.zeros(1000000, 1000000)"), "limit-exceeded"),
    "huge power": (with_line("n = 9 ** 9 ** 9"), "limit-exceeded"),
    "huge list": (with_line("n = [0] * 10000000000"), "limit-exceeded"),
    "deep expression": (with_line("y = " + "x + " * 100 + "x"), "limit-exceeded"),
    "deeper expression": (with_line("y = " + "x + " * 100_000 + "x"), "limit-exceeded"),
    "deep brackets": (with_line("y = " + "[" * 5000 + "]" * 5000), "limit-exceeded"),
    "deep json": (PLAIN | {"graph_net.json": b"[" * 100_000}, "limit-exceeded"),
    "many values": (PLAIN | {"input_meta.py": b"x = [" + b"0," * (limits.PUNCTUATION + 1) + b"]"}, "limit-exceeded"),
    "long list": (with_line(f"y = torch.tensor([{'1, ' * limits.IN_LONG_LISTS}])"), "limit-exceeded"),
    "large file": (PLAIN | {"input_meta.py": b" " * (limits.FILE_BYTES + 1)}, "limit-exceeded"),
}


@pytest.mark.parametrize("line", REFUSED_LINES)
def test_what_is_no_tensor_operation_is_refused_with_its_line(line):
    with pytest.raises(SampleError) as caught:
        parse(with_line(line))
    assert (caught.value.finding.code, caught.value.finding.location.line) == ("refused", FIRST_LINE)


def test_functions_that_no_list_names_are_admitted_for_what_they_are():
    for path in (
        "torch.special.airy_ai",
        "torch.linalg.matrix_exp",
        "torch.nn.functional.pixel_unshuffle",
        "torch.kron",
    ):
        assert callables.tensor_function(path)


def cap_memory_and_time():
    resource.setrlimit(resource.RLIMIT_DATA, (4 * 2**30, 4 * 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))


def test_a_batch_of_every_bad_kind_converts_the_good_sample_and_does_nothing_else(tmp_path):
    for name, (sample, _) in BAD.items():
        save(tmp_path / "in" / name, sample)
    save(tmp_path / "in/good", PLAIN)
    before = tree(tmp_path)
    arguments = ("convert", "in", "--dtype", "bf16", "--device", "cpu", "--out", "out", "--json", "out/report.json")
    done = graphnet(*arguments, preexec_fn=cap_memory_and_time)
    assert done.returncode == 1
    assert "Traceback" not in done.stdout + done.stderr
    found = {row["sample"]: row for row in rows("out/report.json")}
    assert found.pop("good")["verdict"] == "passed"
    assert {name: (row["verdict"], row["code"]) for name, row in found.items()} == {
        name: ("error", code) for name, (_, code) in BAD.items()
    }
    assert all(row["file"].startswith(f"in/{name}/") for name, row in found.items())
    assert [path.name for path in (tmp_path / "out/bfloat16").iterdir()] == ["good"]
    assert {name: text for name, text in tree(tmp_path).items() if not name.startswith("out/")} == before


def test_too_many_operations_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "OPERATIONS", 50)
    with pytest.raises(SampleError, match="limit of 50 operations"):
        parse(files("x = x + 1\n" * 60 + "return (x,)"))


def test_text_from_a_sample_stays_text_in_generated_code(tmp_path):
    hostile = f"\"'\n{MARK} #\\"
    sample = files(
        f"torch._C._log_api_usage_once({hostile!r})\nreturn (x @ w,)", x=tensor(4, 16, original_name=hostile), w=W
    )
    written = convert(sample).files()
    assert parse(written).records["x"].fields["original_name"] == hostile
    save(tmp_path / "written", written)
    assert subprocess.run([sys.executable, "written/weight_meta.py"], check=False).returncode == 0
    assert not (tmp_path / "touched").exists()


def test_links_and_list_entries_lead_nowhere_outside(tmp_path):
    save(tmp_path / "elsewhere/victim", PLAIN)
    save(tmp_path / "in/good", PLAIN)
    (save(tmp_path / "in/leaky", PLAIN) / "extra.txt").symlink_to(tmp_path / "elsewhere/victim/model.py")
    os.mkfifo(save(tmp_path / "in/pipe", PLAIN) / "extra.txt")
    (tmp_path / "out/bfloat16").mkdir(parents=True)
    (tmp_path / "out/bfloat16/good").symlink_to(tmp_path / "elsewhere/victim")
    (tmp_path / "list.txt").write_text(f"good\nleaky\npipe\n../elsewhere/victim\n{tmp_path}/elsewhere/victim\n")
    before = tree(tmp_path / "elsewhere")
    done = graphnet("convert", "in", "--dtype", "bf16", "--out", "out", "--list", "list.txt", "--json", "report.json")
    assert done.returncode == 1
    assert sorted(row["code"] or "" for row in rows("report.json")) == ["", *["refused"] * 4]
    assert tree(tmp_path / "elsewhere") == before
    assert not (tmp_path / "out/bfloat16/good").is_symlink()


def test_a_linked_folder_in_out_is_not_written_through(tmp_path):
    save(tmp_path / "in/group/good", PLAIN)
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "out/bfloat16").mkdir(parents=True)
    (tmp_path / "out/bfloat16/group").symlink_to(tmp_path / "elsewhere")
    done = graphnet("convert", "in", "--dtype", "bf16", "--out", "out")
    assert (done.returncode, list((tmp_path / "elsewhere").iterdir())) == (2, [])
    assert "symbolic link" in done.stderr


PIECES = [
    *"()[]{},:=.*-+@#'\"\\\n\t \0é", "None", "torch", "x", "inf", "1e999", "-1", "0", "[]", "True", "...",
    "1j", "S0", "'a'",
    "slice(", "device(", "lambda: ", "**", "return ", "class ", "float(", "&a ", "*a", "- ", "? ", "!!set ",
]  # fmt: skip


@st.composite
def mutated(draw, text):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(st.sampled_from(["", *PIECES])) + text[start + draw(st.integers(0, 6)) :]
    return text


RICH = files(
    "h = F.linear(x[slice(None, 2, None)], w, bias=None)\nh += -1.5\nh[0] = 2\n"
    "z = torch.full((16,), -1e9, device=device(type='cpu'), dtype=torch.float32)\n"
    "return (torch.cat([h.T.t(), z[None]]),)",
    constraints({"S0": 4}, "Eq(S0 % 2, 0)", x="S0, 16"),
    x=tensor(4, 16, min_val=-2),
    w=W,
    n=tensor(2, dtype="int64", data=[1, 2]),
)


@pytest.mark.parametrize("file", ["model.py", "weight_meta.py", "input_tensor_constraints.py", "graph_net.json"])
@given(data=st.data())
def test_a_mutated_sample_gets_a_verdict_or_a_clear_error(file, data):
    sample = RICH | {file: data.draw(mutated(RICH[file].decode())).encode()}
    try:
        conversion = convert(sample, dims={"S0": 2})
    except SampleError as problem:
        assert problem.finding.message
    else:
        assert conversion.files() is None or parse(conversion.files()).converted_to == "bfloat16"


RULES = """version: 1
extends: default
fp32_only_functions: [torch.exp]
preserved_parameters:
  - {function: F.layer_norm, arguments: [weight]}
overrides:
  - {sample: "*", dtype: fp16, node: [a], precision: float32}
"""


@given(text=mutated(RULES))
def test_mutated_rules_load_or_name_their_file(text, tmp_path):
    (tmp_path / "rules.yaml").write_text(text)
    try:
        rules = load_rules("rules.yaml")
        check_rules(rules)
    except UsageError as problem:
        assert "rules.yaml" in str(problem)
    else:
        assert all(rule.origin.line for rule in rules.functions)


RECORDS = """class A:
    name = "a"
    shape = [2, 1]
    dtype = "torch.float32"
    mean = -0.010
    std = 1e-05
    data = [
        0.5,
        -2,
    ]


class B:
    name = (
        "b"
    )
    shape = []
    dtype = "torch.int64"
    data = None
"""


@given(text=st.just(RECORDS) | mutated(RECORDS))
def test_the_quick_reader_of_meta_files_agrees_with_the_full_one(text):
    def read(source):
        try:
            return repr(read_records(source, "weight_meta.py"))
        except SampleError as problem:
            return problem.finding.code

    # A comment sends a file to the full parser.
    assert read(text + "\n\n") == read(text + "\n\n#")


@pytest.mark.parametrize("item", ["1", "-1.5", "[0]", "x"])
def test_a_long_list_is_refused_before_its_tree_is_built(item, monkeypatch):
    literal = f"[{', '.join([item] * (9_000_000 // 10))}]"
    monkeypatch.setattr("ast.parse", None)
    with pytest.raises(SampleError, match="limit of 400,000 items and operators in the long lists") as caught:
        read_graph(with_line(f"y = torch.tensor({literal})")["model.py"].decode(), "model.py")
    assert caught.value.finding.code == "limit-exceeded"


def test_the_operators_of_many_short_lines_are_no_long_list(monkeypatch):
    monkeypatch.setattr(limits, "IN_LONG_LISTS", 600)
    parse(files("x = x.view([4, 16]) + 1\n" * 400 + f"return (torch.tensor([{'1, ' * 500}]),)"))
    with pytest.raises(SampleError, match="limit of 600 items"):
        parse(files(f"y = torch.tensor([{'1, ' * 500}])\n" * 2 + "return (y,)"))


def test_a_long_list_counts_at_each_use_of_its_name(monkeypatch):
    monkeypatch.setattr(limits, "IN_LONG_LISTS", 600)
    named = f"items = [{'1, ' * 100}]\n"
    parse(files(named + "y = torch.tensor(items)\n" * 6 + "return (y,)"))
    with pytest.raises(SampleError, match="limit of 600 items") as caught:
        parse(files(named + "y = torch.tensor(items)\n" * 7 + "return (y,)"))
    assert caught.value.finding.location.line == FIRST_LINE + 7
