"""`repairs.yaml` below `--out`: it gives the same bytes again, and stays whole."""

import shutil
from pathlib import Path

import pytest
import yaml
from builders import OVERFLOWING, PLAIN, edited, rules_file, save, tree
from processes import invoke

FILE = Path("out/repairs.yaml")
NAMES = [" a [1]*", "b: #é"]


@pytest.fixture(autouse=True)
def samples(tmp_path):
    for name in NAMES:
        save(tmp_path / "in" / name, edited(OVERFLOWING, "linear(h, w)", "linear(h.relu(), w)"))


def convert(*flags, out="out"):
    status, output = invoke("convert", "in", "--dtype", "fp16", "--device", "cpu", "--jobs", 1, "--out", out, *flags)
    assert (status, "warning" in output) == (0, False), output
    return output


def repaired():
    return len(yaml.safe_load(FILE.read_bytes())["overrides"])


def test_it_extends_the_runs_rules_and_gives_the_same_bytes_without_repair(tmp_path):
    rules_file(tmp_path, "fp32_only_functions: [F.relu]")
    output = convert("--rules", "rules.yaml")
    assert ("widened" in output, str(FILE) in output, "precision" in output) == (True, True, False)
    text, written = FILE.read_bytes(), tree(Path("out/float16"))
    assert yaml.safe_load(text)["extends"] == "../rules.yaml"
    rules_file(tmp_path, "", "wrapper.yaml").write_text(f"extends: {FILE}")
    for rules, out in (FILE, "out"), (FILE, "other"), ("wrapper.yaml", "out"):
        convert("--rules", rules, "--no-repair", out=out)
        assert (tree(Path(out, "float16")), FILE.read_bytes()) == (written, text)
    shutil.rmtree(Path("in", NAMES[0]))
    convert("--rules", FILE)
    assert FILE.read_bytes() == text


def test_it_stays_whole_across_shards_and_resumed_runs_until_a_sample_needs_no_repair():
    for shard, entries in ("2/2", 1), ("1/2", 2), ("2/2", 2):
        convert("--shard", shard)
        assert repaired() == entries
    text = FILE.read_bytes()
    FILE.unlink()
    assert "2 samples already done" in convert()
    assert FILE.read_bytes() == text
    shutil.rmtree(Path("in", NAMES[0]))
    save(Path("in", NAMES[0]), PLAIN)
    convert("--shard", "1/2")
    assert repaired() == 1


def test_a_file_of_the_users_under_that_name_is_kept():
    save(Path("out"), {FILE.name: b"mine: 1"})
    status, output = invoke("convert", "in", "--dtype", "fp16", "--device", "cpu", "--jobs", 1, "--out", "out")
    assert (status, f"{FILE} would be overwritten" in output, FILE.read_bytes()) == (2, True, b"mine: 1")
