"""The gate for pull requests: which samples a change selects, what fails it, and how GitHub is told."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from builders import FIRST_LINE, PLAIN, ROOT, edited, files, rules_file, save
from processes import STATIC, invoke, invoke_verbatim, load, names

from graphnet_cli.report.json_format import to_json
from graphnet_cli.results import Report, Result, Verdict

ODD = 'é, "50%": #1'
CRASHING = edited(PLAIN, "[16, 16]", "[16, 15]", "weight_meta.py")
CONVERT = ("convert", "data/samples", "--dtype", "bf16", "--json", "now.json", *STATIC)


def git(*arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True).stdout


def commit():
    git("add", "--all", "data", "rules.yaml")
    git("commit", "--message", "Change")


def touch(name):
    with Path("data/samples", name).open("a") as file:
        file.write("\n")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name in ("a", "a/inner", "b", ODD):
            save(Path("data/samples", name), PLAIN)
        rules_file(folder, "")
        assert invoke(*CONVERT, "--json", "baseline.json")[0] == 0
        git("init", "--initial-branch", "main")
        commit()
        git("switch", "--create", "topic")
    return folder


@pytest.fixture
def checkout(made, tmp_path):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)


def gate(*flags):
    return invoke(*CONVERT, "--changed-since", "main", "--baseline", "baseline.json", *flags)


def test_only_what_changed_since_the_merge_base_is_taken(checkout):
    git("switch", "main")
    touch("a/model.py")
    commit()
    git("switch", "topic")
    touch(f"{ODD}/graph_net.json")
    git("mv", "data/samples/b", "data/samples/moved")
    commit()
    touch("a/inner/model.py")
    save(Path("data/samples/untracked"), PLAIN)
    status, output = gate()
    assert (status, names("now.json")) == (0, ["a/inner", "moved", "untracked", ODD])
    assert "0 worse, 0 better, 2 samples added" in output
    assert ("Samples that were deleted: 1 b" in output, load("now.json")["deleted"]) == (True, ["b"])
    assert invoke("report", "now.json", "--baseline", "baseline.json", "--strict")[0] == 1


def test_no_change_is_green_and_says_so(checkout):
    status, output = gate("--strict")
    assert (status, "No sample has changed since main." in output, names("now.json")) == (0, True, [])
    assert invoke("report", "now.json")[0] == 0


def test_validate_also_takes_a_sample_whose_original_changed(checkout):
    git("add", "graphnet-out")
    git("commit", "--message", "Publish")
    touch("b/model.py")
    flags = ("--against", "data/samples", "--changed-since", "HEAD", "--json", "now.json", *STATIC)
    assert (invoke("validate", "graphnet-out/bfloat16", *flags)[0], names("now.json")) == (0, ["b"])


def test_rules_that_changed_take_every_sample_and_fail_if_nothing_is_low(checkout, tmp_path):
    rules_file(tmp_path, "fp32_only_functions: [F.linear]")
    Path("outer.yaml").write_text("extends: rules.yaml")
    Path(".gitignore").write_text("outer.yaml")
    status, output = gate("--rules", "outer.yaml", "--junit", "junit.xml")
    assert (status, names("now.json")) == (1, names("baseline.json"))
    assert "rules.yaml has changed since main" in output
    assert "worse: a (bfloat16): 100.0% low FLOPs -> 0.0%" in output
    assert len(list(ElementTree.parse("junit.xml").iter("failure"))) == 4


def test_a_shallow_clone_and_a_wrong_ref_are_told_the_cure(checkout, tmp_path, monkeypatch):
    touch("a/model.py")
    commit()
    for ref in ("mian", "--all"):
        status, output = invoke(*CONVERT, "--changed-since", ref)
        assert (status, f"{ref} must name a commit" in output) == (2, True)
    git("clone", "--depth", "1", "--no-single-branch", tmp_path.as_uri(), "shallow")
    monkeypatch.chdir("shallow")
    status, output = invoke(*CONVERT, "--changed-since", "origin/main")
    assert (status, "fetch-depth: 0" in output, "git fetch --unshallow" in output) == (2, True, True)


@pytest.mark.parametrize(("quoted", "encoding"), [("true", "utf-8"), ("false", "utf-16")])
def test_a_list_may_be_what_git_diff_prints(checkout, quoted, encoding):
    save(Path("data/samples/c #2"), PLAIN)
    for name in ("a/inner/model.py", "a/inner/weight_meta.py", f"{ODD}/model.py", "../README.md"):
        touch(name)
    Path("data/samples/b/graph_hash.txt").unlink()
    commit()
    printed = git("-c", f"core.quotePath={quoted}", "diff", "--name-only", "--no-renames", "main")
    Path("list.txt").write_text(printed.decode(), encoding, newline="\r\n")
    status, output = invoke(*CONVERT, "--list", "list.txt")
    assert (status, names("now.json")) == (0, ["a/inner", "b", "c #2", ODD])
    assert "data/README.md is listed, but is a file of no sample" in output


def test_a_broken_sample_fails_the_gate_with_an_annotation_on_its_line(checkout, tmp_path, monkeypatch):
    Path("data/samples", ODD, "weight_meta.py").write_bytes(CRASHING["weight_meta.py"])
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    monkeypatch.chdir("data")
    flags = ("--dtype", "bf16", "--dtype", "fp16", "--changed-since", "main", "--baseline", "../baseline.json")
    status, output = invoke_verbatim("convert", "samples", *flags, *STATIC)
    (command,) = re.findall(r"^\s*::.*", output, re.MULTILINE)
    name = 'é%2C "50%25"%3A #1'
    place = f"file=data/samples/{name}/model.py,line={FIRST_LINE},title={name} (bfloat16%2C float16)"
    assert (status, command.startswith(f"::error {place}::unverified[original-crashes]: ")) == (1, True), command
    assert '%0A  --> samples/é, "50%25": #1/model.py' in command


def row(code=None, verdict=Verdict.UNVERIFIED, **figures):
    return replace(Result("a", "float16", verdict if code else Verdict.PASSED, code=code, flops=8), **figures)


CRASHES, CHAOTIC = row("original-crashes"), row("chaotic")


@pytest.mark.parametrize(
    ("before", "now", "flags", "status"),
    [
        (row(), CRASHES, (), 1),
        (row(sample="another"), CRASHES, (), 1),
        (CHAOTIC, CRASHES, (), 1),
        (row("timeout", Verdict.ERROR), CRASHES, (), 1),
        (CRASHES, CRASHES, ("--fail-on", "original-crashes"), 0),
        (None, CRASHES, (), 0),
        (None, CRASHES, ("--fail-on", "chaotic", "--fail-on", "original-crashes"), 1),
        (row(), CHAOTIC, (), 0),
        (row("no-signal"), CHAOTIC, ("--fail-on", "chaotic"), 1),
        (None, CHAOTIC, ("--fail-on", "caotic"), 2),
        (row(low_flops=0.8), row(low_flops=0.7), (), 0),
        (row(low_flops=0.8), row(low_flops=0.69), (), 1),
        (row("chaotic", low_flops=1.0), row(low_flops=0.0), (), 1),
        (row("crash", Verdict.FAILED, low_flops=1.0), row(low_flops=0.5), (), 0),
        (row(low_flops=1.0, low_values=1.0), row(low_flops=1.0, low_values=0.5), (), 0),
        (row(flops=0, low_flops=1.0, low_values=1.0), row(flops=0, low_flops=1.0, low_values=0.5), (), 1),
        (row(flops=None, low_flops=1.0), row(flops=0, low_flops=1.0, low_values=0.5), (), 0),
    ],
)
def test_what_fails_a_run(before, now, flags, status):
    Path("now.json").write_text(to_json(Report([now])))
    if before:
        Path("before.json").write_text(to_json(Report([before])))
        flags += ("--baseline", "before.json")
    assert invoke("report", "now.json", *flags, "--html", "page.html", "--markdown", "summary.md")[0] == status
    assert status == 2 or ("This run fails" in Path("page.html").read_text()) == bool(status)


def test_a_report_remembers_what_it_fails_on():
    Path("now.json").write_text(to_json(Report([CHAOTIC])))
    assert invoke("report", "now.json", "--fail-on", "chaotic", "--json", "again.json")[0] == 1
    assert invoke("report", "again.json")[0] == 1


def test_the_example_workflows_job_for_pull_requests_runs(checkout, monkeypatch):
    jobs = yaml.safe_load((ROOT / "examples/github-workflow.yml").read_text())["jobs"]
    (script,) = (step["run"] for step in jobs["pull-request"]["steps"] if "graphnet convert" in step.get("run", ""))
    for job in (jobs["pull-request"], jobs["dataset"]):
        assert "graphnet-out" in [step["with"]["path"] for step in job["steps"] if "/cache@" in step.get("uses", "")]
    git("update-ref", "refs/remotes/origin/main", "main")
    touch("b/model.py")
    monkeypatch.chdir("data")
    shutil.copy("../baseline.json", ".")
    words = script.replace("$GITHUB_BASE_REF", "main").replace("$GITHUB_STEP_SUMMARY", "summary.md").replace('"', "")
    assert invoke(*words.replace("\\\n", "").split()[1:])[0] == 0
    assert "| float16 | 1 | 0 | 0 | 0 |" in Path("summary.md").read_text()


def test_what_is_worse_says_whether_it_fails_the_run_and_the_next_step_is_for_what_does(checkout):
    save(Path("data/samples/c"), files("return (x @ w * 0,)"))
    save(Path("data/samples/d"), files("return (torch.log(-(x @ w).abs() - 1),)"))
    status, output = gate("--check", "run", "--device", "cpu", "--fail-on", "no-signal")
    assert "c (bfloat16): new -> unverified[no-signal] worse: d (bfloat16): new -> unverified (does not fail" in output
    assert (status, "To find the cause in c " in output) == (1, True)
    status, output = gate("--check", "run", "--device", "cpu", "--fail-on", "original-non-finite")
    assert (status, "To find the cause in d " in output) == (1, True)


def test_a_rerun_that_no_sample_reaches_is_not_called_static(checkout):
    status, output = gate("--check", "run")
    assert (status, "No sample got as far as a rerun" in output, "Static" in output) == (0, True, False)
