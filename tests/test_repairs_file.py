"""`repairs.yaml` below `--out`: it gives the same bytes again, and stays whole."""

import shutil
from pathlib import Path

import pytest
import yaml
from builders import OVERFLOWING, PLAIN, W, edited, files, rules_file, save, tensor, tree
from processes import invoke

FILE = Path("out/repairs.yaml")
NAMES = [" a [1]*", "b: #é\x85\n."]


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


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\n"), ("utf-16", "\r\n")])
def test_a_persons_lines_stay_as_they_are_and_in_order(encoding, newline):
    convert("--shard", "2/2")
    *head, ours = FILE.read_text().splitlines()
    head = ["# first", *(line for line in head if not line.startswith("extends")), "  # ours\u2028"]
    theirs = [
        "  - sample: z  # why",
        "    node:   [h]",
        "    precision: low",
        "  - {sample: '[ab]', node: h, precision: fp32}",
    ]
    FILE.write_text("\n".join([*head, f"  {ours}", *theirs, "extends: 'default' # last"]), encoding, newline=newline)
    before = FILE.read_bytes().decode(encoding).split(newline)
    convert()
    after = FILE.read_bytes().decode(encoding).split(newline)
    assert ([line for line in after if line in before], len(after)) == (before, len(before) + 1)
    shutil.rmtree("in")
    for name in NAMES:
        save(Path("in", name), PLAIN)
    convert()
    assert FILE.read_bytes().decode(encoding).split(newline) == [line for line in before if line != f"  {ours}"]


def test_the_order_of_overrides_is_kept_so_a_command_gives_the_same_again():
    convert("--shard", "1/2")
    mine = "- {sample: 'b*', node: '*', precision: low}\n- {sample: '*', node: [loud, y], precision: float32}\n"
    FILE.write_text(FILE.read_text() + mine)
    convert("--rules", FILE, "--no-repair")
    written = tree(Path("out/float16"))
    convert("--rules", FILE)
    assert (FILE.read_text().endswith(mine), tree(Path("out/float16"))) == (True, written)


def test_a_file_of_the_users_under_that_name_is_kept():
    save(Path("out"), {FILE.name: b"mine: 1"})
    status, output = invoke("convert", "in", "--dtype", "fp16", "--device", "cpu", "--jobs", 1, "--out", "out")
    assert (status, f"{FILE} would be overwritten" in output, FILE.read_bytes()) == (2, True, b"mine: 1")


def test_outputs_that_were_cast_back_are_cast_back_again():
    body = "h = x @ w\nreturn (torch.cat([h[:, 1:] * 640, 1 - (h[:, :1] * 0.3 + 7).sigmoid()], 1),)"
    save(Path("in/scores"), files(body, x=tensor(32, 16), w=W))
    convert()
    assert {"sample": "scores", "dtype": "float16", "precision": "low", "node": ["output"]} in yaml.safe_load(
        FILE.read_bytes()
    )["overrides"]
    convert("--rules", FILE, "--no-repair", out="again")
    assert tree(Path("again/float16")) == tree(Path("out/float16"))


@pytest.mark.parametrize("path", ["in", "in/group", "in/group/deep"])
def test_it_applies_whichever_folder_above_the_sample_is_given(path):
    shutil.rmtree("in")
    save(Path("in/group/deep"), OVERFLOWING)
    convert()
    flags = ("--dtype", "fp16", "--device", "cpu", "--no-repair", "--strict", "--rules", FILE, "--out", "again")
    assert invoke("convert", path, *flags)[0] == 0
    (written,) = Path("again/float16").rglob("model.py")
    assert written.read_bytes() == Path("out/float16/group/deep/model.py").read_bytes()


@pytest.mark.parametrize(("pattern", "applies"), [("robert/*", True), ("*bert*/*", False), ("bert/deep", False)])
def test_a_pattern_may_spell_out_the_folders_above_path(pattern, applies, tmp_path):
    save(Path("robert/deep"), PLAIN)
    rules = rules_file(tmp_path, f"overrides: [{{sample: '{pattern}', node: '*', precision: float32}}]")
    _, output = invoke("convert", "robert/deep", "--dtype", "fp16", "--check", "static", "--rules", rules)
    assert ("the rules keep every matmul" in output, "matches no sample" in output) == (applies, not applies)
