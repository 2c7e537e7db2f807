"""Files as people and their editors save them give the same result as clean ones."""

from pathlib import Path

import pytest
from builders import PLAIN, W, X, converted, edited, files, rules_file, save, tensor

from graphnet_cli.options import half_name
from graphnet_cli.sample.discovery import SampleFinder

FORMS = {
    "BOM": lambda text: b"\xef\xbb\xbf" + text,
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "UTF-16": lambda text: text.decode().encode("utf-16"),
    "UTF-16, big-endian": lambda text: ("\ufeff" + text.decode()).encode("utf-16-be"),
    "tabs": lambda text: text.replace(b"    ", b"\t"),
    "trailing spaces": lambda text: text.replace(b"\n", b" \t\n"),
    "no final newline": lambda text: text.rstrip(),
    "blank lines": lambda text: text.replace(b"\n", b"\n\n"),
    "comments": lambda text: b"# mine\n" + text.replace(b"\n", "  # né\n".encode()),
    "other quotes": lambda text: text.translate(bytes.maketrans(b"'\"", b"\"'")),
}
SAMPLE = files(
    "h = F.gelu(x @ w, approximate='tanh').to('cpu')\ny = F.softmax(h, -1) * g\nreturn (y,)", x=X, w=W, g=tensor(16)
)
RULES = """fp32_only_functions:
    - "torch.nn.functional.softmax"
overrides:
    - sample: "*"
      dtype: bfloat16
      node: y
      precision: float32
"""


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("file", ["model.py", "weight_meta.py", "input_meta.py", "graph_net.json"])
def test_a_sample(file, form):
    if file.endswith(".json") and form in ("comments", "other quotes"):
        pytest.skip("not JSON")
    assert converted(SAMPLE | {file: FORMS[form](SAMPLE[file])}).files() == converted(SAMPLE).files()


def test_a_sample_that_imports_functional_as_f():
    short = edited(
        edited(SAMPLE, "torch.nn.functional.softmax", "F.softmax"), "\n", "\nimport torch.nn.functional as F\n"
    )
    assert converted(short).files() == converted(SAMPLE).files()


def respelled(old, new):
    return lambda text: text.replace(old.encode(), new.encode())


RULE_FORMS = FORMS | {
    "tabs": lambda text: text.replace(b"\n    ", b"\n\t").replace(b": ", b":\t"),
    "F.softmax": respelled("torch.nn.functional.", "F."),
    "a bare name": respelled("torch.nn.functional.", ""),
    "a method": respelled("torch.nn.functional.softmax", "x.softmax()"),
    "BF16": respelled("bfloat16", "BF16"),
    "torch.bfloat16": respelled("bfloat16", "torch.bfloat16"),
    "FP32": respelled("float32", "FP32"),
}


@pytest.mark.parametrize("form", RULE_FORMS)
def test_rules(form, tmp_path):
    clean = rules_file(tmp_path, RULES)
    (tmp_path / "saved.yaml").write_bytes(RULE_FORMS[form](clean.read_bytes()))
    assert (
        converted(SAMPLE, rules="saved.yaml").files()
        == converted(SAMPLE, rules=clean).files()
        != converted(SAMPLE).files()
    )


NAMES = ["a group/v1.5 model", "модели/模型#2"]
LIST_FORMS = FORMS | {
    "backslashes": respelled("/", "\\"),
    "samples/": lambda text: b"".join(b"samples/" + line for line in text.splitlines(keepends=True)),
    "./ and a last slash": lambda text: b"".join(b"./" + line + b"/\n" for line in text.splitlines()),
    "quoted": lambda text: b"".join(b'"' + line + b'"\n' for line in text.splitlines()),
    "repeated": lambda text: text * 2,
}


@pytest.mark.parametrize("form", LIST_FORMS)
def test_a_list(form, tmp_path):
    for name in (*NAMES, "unlisted"):
        save(tmp_path / "dataset" / name, PLAIN)
    (tmp_path / "list.txt").write_bytes(LIST_FORMS[form]("".join(f"{name}\n" for name in NAMES).encode()))
    found = SampleFinder().discover([Path("dataset")], Path("list.txt"))
    assert [(entry.name, entry.problem) for entry in found] == [(name, None) for name in NAMES]


@pytest.mark.parametrize("spelling", ["bf16", "BF16", "bfloat16", "torch.bfloat16", " BFloat16 "])
def test_a_dtype(spelling):
    assert half_name(spelling) == "bfloat16"
