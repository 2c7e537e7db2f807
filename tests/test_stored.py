"""What earlier releases wrote still opens, and what they offered is still there."""

import inspect
import shutil
from functools import reduce
from operator import attrgetter
from pathlib import Path

import pytest
import torch
from builders import PLAIN, ROOT, SAMPLES, edited, save, tree
from processes import STATIC, invoke, load, names

from graphnet_cli import api
from graphnet_cli.cli.main import main

STORED = ROOT / "tests/stored/0.1.0"
NAMES = ["graph_convolution", "loud_feed_forward"]


@pytest.fixture(autouse=True)
def stored(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)


def convert(*flags):
    return invoke("convert", "samples", "--dtype", "fp16", "--out", "out", "--device", "cpu", "--jobs", 1, *flags)


def is_within(old, new):
    """Later releases may add keys, at any depth."""
    if isinstance(old, dict):
        return all(is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def test_its_shards_merge_with_every_field_as_it_was():
    assert (
        invoke("report", "shard-2.json", "shard-1.json", "--json", "merged.json", "--baseline", "report.json")[0] == 0
    )
    old, new = load("report.json"), load("merged.json")
    assert all(new[key] == old[key] for key in old.keys() - {"version", "samples"})
    assert is_within(old["samples"], new["samples"])
    assert invoke("report", "merged.json")[0] == 0


def test_its_report_is_a_baseline_and_its_shards_merge_with_new_ones():
    assert convert("--shard", "1/2", "--baseline", "report.json", "--json", "new.json", "--check", "static")[0] == 0
    assert invoke("report", "new.json", "shard-2.json", "--json", "merged.json")[0] == 0
    assert names("merged.json") == NAMES
    assert invoke("report", "new.json", "shard-1.json")[0] == 1


def test_its_samples_pass_against_their_originals():
    assert (
        invoke("validate", "out", "--against", "samples", "--device", "cpu", "--jobs", 1, "--json", "now.json")[0] == 0
    )
    assert [row["verdict"] for row in load("now.json")["samples"]] == ["passed", "passed"]


@pytest.mark.parametrize("has_receipts", [True, False])
def test_its_outputs_are_replaced_or_removed_and_the_users_files_kept(has_receipts):
    if not has_receipts:
        shutil.rmtree("out/.graphnet")
    replaced, removed = (Path("out/float16", name) for name in NAMES)
    (removed / "notes.txt").write_bytes(b"mine")
    shutil.rmtree("samples")
    save(Path("samples", replaced.name), PLAIN)
    save(Path("samples", removed.name), edited(PLAIN, "import torch", "import os"))
    status, output = convert(*STATIC)
    assert (status, "may have been edited" in output, "was edited" in output) == (1, not has_receipts, False)
    assert b"linear(x, w)" in (replaced / "model.py").read_bytes()
    assert tree(removed) == {"notes.txt": b"mine"}


@pytest.fixture
def last_release(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored/41bc858", tmp_path / "last"))


def test_the_last_releases_report_samples_values_and_reduction_open_whole(last_release):
    assert invoke("report", "report.json", "--json", "again.json")[0] == 0
    assert is_within(load("report.json")["samples"], load("again.json")["samples"])
    assert invoke("validate", "out", "--against", "samples", "--strict", "--device", "cpu", "--jobs", 1)[0] == 0
    x = 100 * torch.randn(8, 8)
    original, half = (api.load(path).module()(x) for path in ("samples/real", "out/float16/real"))
    torch.testing.assert_close(half.float(), original, atol=0.02, rtol=0)
    flags = ("--dtype", "fp16", "--device", "cpu", "--rules")
    assert "non-finite" in invoke("convert", "small", "--no-repair", *flags, "small/rules.yaml")[1]
    assert invoke("reduce", "samples/real", "--out", "small", *flags, "rules.yaml")[0] == 0


def test_the_last_releases_receipts_and_repairs_still_count(last_release):
    before, repairs = tree(Path("out")), Path("out/repairs.yaml").read_text()
    for flags in (STATIC, ("--timeout", 1e-6)):
        assert "2 outputs of an earlier run left alone" in convert("--rules", "rules.yaml", *flags)[1]
    assert tree(Path("out")) == before
    assert convert("--rules", "out/repairs.yaml", "--no-repair", "--strict", "--out", "other")[0] == 0
    status, output = convert("--rules", "rules.yaml", "--baseline", "report.json")
    assert (status, "edited" in output) == (0, False)
    assert set(repairs.splitlines()) <= set(Path("out/repairs.yaml").read_text().splitlines())


def test_its_commands_flags_and_python_names_are_all_there():
    interface = load("interface.json")
    for words, flags in interface["commands"].items():
        command = reduce(lambda group, word: group.commands[word], words.split()[1:], main)
        assert set(flags) <= {flag for parameter in command.params for flag in parameter.opts}
    assert set(interface["api"]) <= set(api.__all__)
    assert interface["verdicts"] == list(api.Verdict)
    for name, parameters in interface["parameters"].items():
        now = list(inspect.signature(attrgetter(name)(api)).parameters.values())
        assert [parameter.name for parameter in now[: len(parameters)]] == parameters
        assert all(added.default is not added.empty for added in now[len(parameters) :])


def test_a_script_with_its_flags_still_runs():
    Path("list.txt").write_text(NAMES[0])
    checks = ("--check", "static", "--device", "cpu", "--tolerance", 0.1, "--seed", 1, "--strict")
    passes = ("--dtype", "bf16", "--rules", "conservative", "--no-repair", "--keep-io-types", *checks)
    formats = ("--json", "r.json", "--junit", "r.xml", "--markdown", "r.md", "--baseline", "shard-1.json")
    batch = ("--list", "list.txt", "--jobs", 1, "--timeout", 600, "--shard", "1/1", *formats)
    for arguments in [
        ("convert", "samples", "--out", "new", "--force", *passes, *batch),
        ("validate", "new/bfloat16", "--against", "samples", *checks, *batch),
        ("report", "r.json", "--all", *formats),
        ("explain", SAMPLES / "dynamic_decoder", "--dim", "S0=3", "--all", *passes),
        ("rules", "check", ROOT / "tests/stored/rules-1.yaml"),
        ("rules", "show", "autocast"),
    ]:
        status, output = invoke(*arguments)
        assert status == 0, output


@pytest.fixture
def with_compilers(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored/124887b", tmp_path / "compilers"))


def test_stored_reports_on_two_compilers_merge_whole_and_serve_as_a_baseline(with_compilers):
    status, output = invoke("report", "broken.json", "aot_eager.json", "--json", "both.json")
    assert (status, "compiler-crash in backend.py:broken: 1 failed" in output) == (1, True)
    assert is_within(load("aot_eager.json")["samples"] + load("broken.json")["samples"], load("both.json")["samples"])
    assert invoke("report", "both.json", "--baseline", "broken.json", "--strict")[0] == 0


def test_a_stored_benchmark_list_keeps_its_line_and_its_report_its_census(with_compilers):
    save(Path("more/other"), PLAIN)
    flags = ("--dtype", "bf16", "--out", "out", "--benchmark-list", "fit.txt", "--device", "cpu", "--jobs", 1)
    assert (invoke("convert", "more", *flags)[0], Path("fit.txt").read_text()) == (0, "bfloat16/loud\nbfloat16/other\n")
    assert invoke("report", "report.json", "--json", "again.json")[0] == 0
    assert is_within(load("report.json") | {"version": load("again.json")["version"]}, load("again.json"))


def test_a_stored_reproducer_is_replaced_unless_it_was_edited_and_a_captured_sample_never(with_compilers):
    again = ("reduce", ROOT / "tests/stored/41bc858/samples/real", "--dtype", "fp16", "--device", "cpu", "--out")
    shutil.copytree("small", "edited")
    Path("edited/repro.py").write_text("# mine")
    assert [invoke(*again, out)[0] for out in ("edited", "samples/loud", "small")] == [2, 2, 0]
    assert not any(Path("small", name).exists() for name in ("repro.py", "original"))
    api.load("small").save("samples/loud", replace=True)
