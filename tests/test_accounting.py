"""Exit status 0 accounts for every sample: shards, baselines, merges and patterns."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from builders import PLAIN, W, X, edited, files, rules_file, save
from processes import STATIC, invoke, load, names

CONVERT = ("convert", "in", "--dtype", "bf16", "--out", "out", *STATIC)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Four samples, converted whole and in three shards."""
    folder = tmp_path_factory.mktemp("made")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name in "abcd":
            save(Path("in", name), PLAIN)
        assert invoke(*CONVERT, "--json", "whole.json")[0] == 0
        for index in (1, 2, 3):
            assert invoke(*CONVERT, "--shard", f"{index}/3", "--json", f"{index}.json")[0] == 0
    return folder


@pytest.fixture(autouse=True)
def reports(made, tmp_path):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)


def failures(junit="junit.xml"):
    return [failure.get("message") for failure in ElementTree.parse(junit).iter("failure")]


def test_a_merge_that_lacks_a_shard_is_partial_until_it_is_merged_with_it():
    status, output = invoke("report", "1.json", "3.json", "--json", "m.json", "--junit", "junit.xml", "--markdown", "m")
    message = "Shards are absent (2/3), so this report is partial."
    assert (status, load("m.json")["complete"], failures()) == (1, False, [message])
    assert message in output
    assert message in Path("m").read_text()
    assert invoke("report", "m.json")[0] == 1
    assert invoke("report", "m.json", "2.json", "--baseline", "whole.json", "--strict", "--json", "m.json")[0] == 0
    assert (load("m.json")["complete"], names("m.json")) == (True, list("abcd"))


def test_shards_add_up_only_in_one_dtype_and_over_the_same_samples():
    invoke("convert", "in", "--dtype", "fp16", *STATIC, "--shard", "3/3", "--json", "fp16.json")
    assert invoke("report", "1.json", "2.json", "fp16.json")[0] == 1
    save(Path("in/e"), PLAIN)  # which is for shard 2
    invoke(*CONVERT, "--shard", "3/3", "--json", "3.json")
    status, output = invoke("report", "1.json", "2.json", "3.json")
    assert (status, "in none of the shards, so this report is partial. e" in output) == (1, True)


def test_a_lone_shard_says_so_and_fails_only_against_the_samples_of_others():
    status, output = invoke("report", "1.json")
    assert (status, "This is shard 1/3 alone" in output) == (0, True)
    assert invoke("report", "1.json", "--baseline", "1.json", "--strict")[0] == 0
    status, output = invoke("report", "1.json", "--baseline", "whole.json")
    assert (status, "shards that are absent: 2 b (bfloat16) c (bfloat16)" in output) == (1, True)


def test_samples_that_only_the_baseline_has_are_listed_by_the_run_that_would_select_them():
    shutil.rmtree("in/b")
    Path("list.txt").write_text("a\n")
    missing = "missing from this run: 1 b (bfloat16)"
    status, output = invoke(*CONVERT, "--baseline", "whole.json", "--json", "now.json")
    assert (status, missing in output) == (0, True)
    assert invoke("report", "now.json", "--baseline", "whole.json", "--strict", "--junit", "junit.xml")[0] == 1
    assert len(failures()) == 1
    for flags, is_missed in [
        (("--baseline", "whole.json", "--shard", "1/3"), False),
        (("--baseline", "whole.json", "--shard", "2/3"), True),
        (("--baseline", "whole.json", "--list", "list.txt"), False),
        (("--baseline", "1.json", "--shard", "1/3"), False),  # d has moved to another shard
        (("--baseline", "2.json", "--shard", "2/3"), True),
    ]:
        status, output = invoke(*CONVERT, "--strict", *flags)
        assert (status, missing in output) == (int(is_missed), is_missed), flags


def test_a_report_with_no_samples_fails_unless_it_is_a_shard():
    Path("empty.json").write_text(json.dumps(load("whole.json") | {"samples": []}))
    assert invoke("report", "empty.json", "--junit", "junit.xml")[0] == 1
    assert failures() == ["This report has no samples."]
    assert invoke(*CONVERT, "--shard", "5/5", "--json", "5.json")[0] == 0
    assert invoke("report", "5.json")[0] == 0


def test_reports_that_disagree_or_were_made_otherwise_say_so():
    Path("in/a/model.py").write_bytes(edited(PLAIN, "import torch", "import os")["model.py"])
    assert invoke(*CONVERT, "--rules", "conservative", "--seed", 7, "--json", "failed.json")[0] == 1
    status, output = invoke("report", "failed.json", "whole.json", "--json", "merged.json")
    assert status == 0
    assert "disagree on a (bfloat16): error in failed.json, passed in whole.json" in output
    assert "made with different rules, options (seed: 7, 0)" in output
    assert len(load("merged.json")["warnings"]) == 2
    assert "made with different rules" in invoke("report", "whole.json", "--baseline", "failed.json")[1]
    assert "warning" not in invoke("report", "whole.json", "1.json", "--baseline", "whole.json")[1]


def test_validate_lists_the_originals_that_have_no_conversion():
    assert invoke(*CONVERT, "--dtype", "fp16")[0] == 0
    shutil.rmtree("out/bfloat16/c")
    for path, expected in ("out", ["c (bfloat16)"]), ("out/bfloat16", ["c"]), ("out/bfloat16/a", []):
        status, output = invoke("validate", path, "--against", "in", *STATIC, "--json", "report.json")
        assert (status, "Originals with no conversion: 1 c" in output) == (0, bool(expected))
        assert load("report.json")["unconverted"] == expected
    shutil.copytree("out", "in", dirs_exist_ok=True)
    assert invoke("validate", "in/bfloat16", "--against", "in", *STATIC, "--json", "report.json")[0] == 0
    assert load("report.json")["unconverted"] == ["c"]


def test_junit_has_each_rows_time_and_fails_a_partial_run():
    Path("cut.json").write_text(json.dumps(load("whole.json") | {"complete": False}))
    assert invoke("report", "cut.json", "--junit", "junit.xml")[0] == 1
    assert len(failures()) == 1
    times = [float(case.get("time")) for case in ElementTree.parse("junit.xml").getroot()[0]]
    assert times == pytest.approx([row["seconds"] for row in load("whole.json")["samples"]], abs=1e-3)
    assert sum(times) > 0


def test_a_pattern_that_matches_in_no_shard_is_warned_of_with_its_line(tmp_path):
    save(Path("in/e"), files("return (x @ table,)", x=X, table=W))
    text = """\
        preserved_parameters:
          - name: tab*
          - name: tabel
        overrides:
          - {sample: a, node: y, precision: float32}
          - {sample: z*, node: y, precision: float32}
          - {node: [h, hh], precision: low}
        """
    convert = (*CONVERT, "--rules", rules_file(tmp_path, text).name)
    expected = ["rules.yaml:5: name 'tabel'", "rules.yaml:8: sample 'z*'", "rules.yaml:9: node 'hh'"]
    outputs = [invoke(*convert)[1] for _ in ("fresh", "resumed")]
    for index in (1, 2):
        assert "name '" not in invoke(*convert, "--shard", f"{index}/2", "--json", f"{index}.json")[1]
    for output in (*outputs, invoke("report", "1.json", "2.json")[1]):
        assert output.count("warning:") == len(expected)
        assert all(warning in output for warning in expected)
    assert "warning" not in invoke(*CONVERT, "--rules", "conservative")[1]
