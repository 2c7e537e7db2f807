"""A later run on the same `--out` loses neither a person's edit nor a better output."""

import os
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
from builders import OVERFLOWING, PLAIN, edited, files, rows, rules_file, save, tree
from processes import STATIC, invoke

from graphnet_cli.sample.folder import VALUES

OUTPUT = Path("out/float16/model")
TIMEOUT = ("--seed", 1, "--timeout", 1e-6)


def convert(*flags, path="a/model"):
    return invoke("convert", path, "--dtype", "fp16", "--device", "cpu", "--out", "out", "--json", "r.json", *flags)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        save(Path("a/model"), OVERFLOWING)
        assert "repaired: " in convert()[1]
    return folder


@pytest.fixture(autouse=True)
def repaired(made, tmp_path):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)


def edit(file, line=b"# mine\n"):
    file.write_bytes(file.read_bytes() + line)
    return file.read_bytes()


def test_each_edit_is_kept_aside_and_named():
    written = tree(OUTPUT)
    versions = []
    for number in (1, 2):
        versions.append(edit(OUTPUT / "model.py", b"# mine\n" * number))
        status, output = convert()
        assert (status, f"that version is now out/edited/float16/model/model.py.{number}" in output) == (0, True)
        assert tree(OUTPUT) == written
    assert tree(Path("out/edited/float16/model")) == {"model.py.1": versions[0], "model.py.2": versions[1]}


@pytest.mark.parametrize("has_receipt", [True, False])
def test_an_edit_outlives_the_output_of_a_sample_that_now_fails(has_receipt):
    mine = edit(OUTPUT / "weight_meta.py")
    if not has_receipt:
        shutil.rmtree("out/.graphnet")
    Path("a/model/model.py").write_text("import os")
    assert (convert()[0], OUTPUT.exists()) == (1, False)
    assert Path("out/edited/float16/model/weight_meta.py.1").read_bytes() == mine


def test_another_model_of_the_same_name_needs_force():
    save(Path("b/model"), PLAIN)
    before = tree(Path("out"))
    status, output = convert(*STATIC, path="b/model")
    assert (status, "is the conversion of a/model, not of b/model" in output, tree(Path("out"))) == (2, True, before)
    status, output = convert(*STATIC, "--force", path="b/model")
    assert (status, "takes its place" in output, b"relu" in (OUTPUT / "model.py").read_bytes()) == (0, True, True)


def test_a_copy_of_the_same_model_is_no_other():
    shutil.copytree("a", "b")
    status, output = convert(*STATIC, path="b/model")
    assert (status, "warning" in output) == (0, False)


@pytest.mark.parametrize(
    ("flags", "verdict"), [(TIMEOUT, "error"), (STATIC, "passed"), (("--no-repair",), "failed")], ids=str
)
def test_a_run_that_knows_less_leaves_the_output_and_its_repairs_alone(flags, verdict):
    before = tree(Path("out"))
    _, output = convert(*flags)
    (row,) = rows("r.json")
    assert (row["verdict"], tree(Path("out"))) == (verdict, before)
    assert f"{OUTPUT} is an earlier run's" in row["notes"][-1]
    assert "1 output of an earlier run left alone" in output


def test_the_repaired_output_is_known_after_its_repairs_were_repeated_and_under_rules_for_others(tmp_path):
    written = tree(OUTPUT)
    assert convert("--no-repair", "--rules", "out/repairs.yaml")[0] == 0
    rules = rules_file(tmp_path, "overrides: [{sample: another, node: h, precision: float32}]")
    assert (convert(*STATIC, "--rules", rules)[0], tree(OUTPUT)) == (0, written)


@pytest.mark.parametrize("flags", [("--force",), ("--keep-io-types",)])
def test_force_or_another_request_replaces_it(flags):
    written = tree(OUTPUT)
    assert convert(*STATIC, *flags)[0] == 0
    assert written != tree(OUTPUT) != {}


def test_the_output_of_a_sample_that_has_changed_does_not_outlive_a_timeout():
    Path("a/model/model.py").write_bytes(edited(OVERFLOWING, "linear(h, w)", "linear(-h, w)")["model.py"])
    assert (convert(*TIMEOUT)[0], OUTPUT.exists()) == (1, False)


def test_values_that_change_while_they_are_copied_are_an_error(monkeypatch):
    content, other = (safetensors.torch.save({"x": torch.randn(4, 16), "w": torch.randn(16, 16)}) for _ in "ab")
    source = save(Path("real"), files("return (x @ w,)") | {VALUES: content}) / VALUES
    really_open = Path.open

    def open_and_change(path, mode="r", *more, **settings):
        """At the last moment, and with the same size and time, as `cp -p` may leave them."""
        if path == source.absolute() and mode == "rb" and Path("out/.graphnet/scratch/new", VALUES).exists():
            status = source.stat()
            source.write_bytes(other)
            os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
        return really_open(path, mode, *more, **settings)

    monkeypatch.setattr(Path, "open", open_and_change)
    status, output = invoke("convert", "real", "--dtype", "fp32", "--out", "out", *STATIC)
    assert (status, "error[mismatched-values]" in output, Path("out/float32/real").exists()) == (1, True, False)
