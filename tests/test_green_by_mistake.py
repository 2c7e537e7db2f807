"""No flag destroys a file, and no gate is green while something is unchecked."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from builders import OVERFLOWING, PLAIN, command, edited, rules_file, save, tree
from processes import ENDLESS, STATIC, invoke, invoke_verbatim, load, names

BROKEN = edited(PLAIN, "import torch", "import os")
CONVERT = ("convert", "in", "--dtype", "bf16", "--out", "half", *STATIC)
VALIDATE = ("validate", "half", "--against", "in", "--json", "now.json", *STATIC)
SINCE = ("--changed-since", "HEAD")


def git(*arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def commit():
    git("add", "--all")
    git("commit", "--message", "Change")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name in "ab":
            save(Path("in", name), PLAIN | {"README.md": b"of the sample"})
        assert invoke(*CONVERT, "--dtype", "fp16")[0] == invoke(*CONVERT, "--json", "r.json")[0] == 0
        assert invoke(*CONVERT, "--shard", "1/2", "--json", "shard.json")[0] == 0
        rules_file(folder, "", "base.yaml")
        Path("rules.yaml").write_text("extends: base.yaml")
        Path("list.txt").write_text("a\n")
        save(Path("ours"), {"backend.py": b"from passes import run\n", "passes.py": b"run = lambda graph, _: graph\n"})
        Path("link.json").symlink_to("r.json")
        git("init")
        commit()
    return folder


@pytest.fixture(autouse=True)
def project(made, tmp_path):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True, symlinks=True)


@pytest.mark.parametrize(("name", "redirection"), [("/dev/stdout", ">>"), ("/dev/fd/3", "3>>"), ("ci.log", "2>>")])
def test_a_report_is_added_to_a_log(name, redirection):
    Path("ci.log").write_text("earlier\n")
    line = shlex.join(command("report", "r.json", "--markdown", name))
    subprocess.run(f"{line} {redirection} ci.log", shell=True, check=True)
    log = Path("ci.log").read_text()
    assert (log.startswith("earlier\n## graphnet"), "low FLOPs  casts" in log) == (True, redirection == ">>")


@pytest.mark.parametrize(
    "arguments",
    [
        ("report", "r.json", "--html", "r.json"),
        ("report", "r.json", "--junit", "link.json"),
        ("report", "shard.json", "--baseline", "r.json", "--markdown", "in/../r.json"),
        ("report", "r.json", "--json", "new", "--html", "new"),
        (*CONVERT, "--list", "list.txt", "--json", "list.txt"),
        (*CONVERT, "--rules", "rules.yaml", "--junit", "base.yaml"),
        (*CONVERT, "--json", "in/a/graph_net.json"),
        (*CONVERT, "--markdown", "in/a/README.md"),
        (*CONVERT, "--json", "half/bfloat16/a/model.py"),
        (*CONVERT, "--json", "half/repairs.yaml"),
        (*CONVERT, "--json", "half/.graphnet/lock"),
        (*VALIDATE, "--markdown", "in/b/README.md"),
        (
            *VALIDATE,
            "--check",
            "run",
            "--compiler",
            "ours/backend.py:run",
            "--list",
            "list.txt",
            "--html",
            "ours/backend.py",
        ),
    ],
    ids=lambda arguments: " ".join(arguments[-2:]),
)
def test_an_output_may_name_no_input_and_no_other_output(arguments):
    before = tree(Path())
    status, output = invoke(*arguments)
    assert (status, "name another file" in output, tree(Path())) == (2, True, before)


def test_a_report_may_be_written_into_a_sample_again():
    flags = [word for kind in ("json", "junit", "markdown", "html") for word in (f"--{kind}", f"in/a/report.{kind}")]
    assert [invoke("validate", "in/a", *STATIC, *flags)[0] for _ in range(2)] == [0, 0]


def test_only_a_whole_run_that_passes_refreshes_its_baseline():
    refresh, before = ("--baseline", "r.json", "--json", "link.json"), Path("r.json").read_bytes()
    status, output = invoke(*CONVERT, *refresh, "--list", "list.txt")
    assert (status, "is left as it was" in output, Path("r.json").read_bytes()) == (0, True, before)
    save(Path("in/c"), BROKEN)
    assert [invoke(*CONVERT, *refresh)[0] for _ in range(2)] == [1, 1]
    assert Path("r.json").read_bytes() == before
    Path("in/c/model.py").write_bytes(PLAIN["model.py"])
    shutil.rmtree("in/b")
    assert (invoke(*CONVERT, *refresh)[0], names("r.json")) == (0, ["a", "c"])


def test_the_only_shard_that_survived_fails_a_strict_report():
    status, output = invoke("report", "shard.json", "--strict", "--json", "again.json", "--junit", "junit.xml")
    assert (status, "Shards are absent (2/2)" in output) == (1, True)
    assert "<failure" in Path("junit.xml").read_text()
    assert invoke(*CONVERT, "--shard", "2/2", "--strict", "--json", "other.json")[0] == 0
    assert invoke("report", "again.json", "other.json")[0] == 0


@pytest.mark.parametrize("paths", [("half",), ("half/bfloat16", "half/float16")])
def test_a_listed_name_stands_for_its_sample_in_each_dtype(paths):
    listed = ("validate", *paths, *VALIDATE[2:], "--list", "list.txt")
    assert (invoke(*listed)[0], names("now.json")) == (0, ["bfloat16/a", "float16/a"])
    shutil.rmtree("half/float16/a")
    status, output = invoke(*listed)
    assert (status, "float16/a is listed, but is no sample" in output) == (1, True)
    Path("list.txt").write_text("half/bfloat16/a/model.py\n")
    assert (invoke(*listed)[0], names("now.json")) == (0, ["bfloat16/a"])


def test_a_listed_name_that_two_other_paths_have_is_refused():
    shutil.copytree("in", "copy")
    status, output = invoke("validate", "in", "copy", "--list", "list.txt", *STATIC)
    assert (status, "both named a" in output) == (2, True)


def test_an_original_that_was_added_with_no_conversion_is_a_change():
    save(Path("in/earlier"), PLAIN)
    commit()
    save(Path("in/c"), PLAIN)
    _, output = invoke(*VALIDATE, *SINCE)
    assert ("No sample has changed" in output, load("now.json")["unconverted"]) == (
        False,
        ["c (bfloat16)", "c (float16)"],
    )


def test_an_original_that_was_deleted_is_a_change():
    shutil.rmtree("in/b")
    assert (invoke(*VALIDATE, *SINCE)[0], names("now.json")) == (1, ["bfloat16/b", "float16/b"])


@pytest.mark.parametrize("file", ["ours/backend.py", "ours/passes.py", "list.txt"])
def test_a_change_to_the_compiler_or_the_list_takes_every_sample(file):
    Path("in/a/model.py").write_bytes(BROKEN["model.py"])  # so that nothing need be compiled
    commit()
    Path(file).write_text(Path(file).read_text() + "\n")
    flags = ("--against", "in", "--compiler", "ours/backend.py:run", "--list", "list.txt", "--device", "cpu")
    status, output = invoke("validate", "half/float16", *flags, *SINCE)
    assert (status, f"{file} has changed since HEAD, so every sample is taken" in output) == (1, True)


def test_where_git_ignores_all_of_path_every_sample_is_taken():
    Path(".gitignore").write_text("/hidden/*/\n")
    save(Path("hidden"), {"README.md": b"tracked"})
    save(Path("hidden/a"), BROKEN)
    commit()
    status, output = invoke("validate", "hidden", *STATIC, *SINCE)
    assert (status, "git ignores the samples in hidden" in output) == (1, True)


def test_a_changed_sample_outside_a_sparse_checkout_is_neither_deleted_nor_checked():
    Path("in/b/model.py").write_bytes(BROKEN["model.py"])
    commit()
    git("sparse-checkout", "set", "in/a")
    status, output = invoke("validate", "in", *STATIC, "--changed-since", "HEAD~", "--json", "now.json")
    assert (status, "outside this sparse checkout" in output) == (1, True)
    assert (names("now.json"), load("now.json")["deleted"]) == (["b"], [])


def test_the_ten_annotations_are_the_gravest_and_count_the_rest(monkeypatch):
    kinds = (
        [("unverified", "chaotic")] * 5 + [("failed", "crash")] * 20 + [("failed", "inaccurate"), ("error", "timeout")]
    )
    rows = [
        {"sample": f"s{at:02}", "dtype": "float16", "verdict": verdict, "code": code, "message": "m"}
        for at, (verdict, code) in enumerate(kinds)
    ]
    Path("many.json").write_text(json.dumps({"schema": 1, "samples": rows}))
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    *shown, last = re.findall(
        r"^::error .*?::(.*)", invoke_verbatim("report", "many.json", "--strict")[1], re.MULTILINE
    )
    assert [line.partition(":")[0] for line in shown] == ["failed[crash]", "failed[inaccurate]", "error[timeout]"] + [
        "failed[crash]"
    ] * 6
    assert last.startswith("And 18 more")


def test_a_log_is_told_what_is_done_and_what_is_running(monkeypatch):
    monkeypatch.setattr("graphnet_cli.report.progress._SECONDS_BETWEEN_LINES", 0.1)
    save(Path("in/large"), ENDLESS)
    _, output = invoke(*CONVERT, "--check", "run", "--device", "cpu", "--timeout", 2)
    assert re.search(r"convert: 2/3 done, \d failing; running large \(\d+ s\)", output)


def test_each_reduce_command_writes_to_a_folder_of_its_own():
    for name in ("a/loud", "b/loud", "a-loud"):
        save(Path("more", name), OVERFLOWING)
    invoke("convert", "more", "--dtype", "fp16", "--no-repair", "--device", "cpu", "--jobs", 1, "--json", "now.json")
    outs = {os.path.normpath(shlex.split(row["commands"][-1])[-1]) for row in load("now.json")["samples"]}
    assert len(outs) == 3
