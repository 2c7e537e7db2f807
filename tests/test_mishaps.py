"""Full disks, closed pipes, early interruptions and odd names each get their message and status. None is a bug."""

import os
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest
import yaml
from builders import FIRST_LINE, PLAIN, ROOT, command, edited, files, graphnet, save, tree
from click.testing import CliRunner
from processes import STATIC, have_ended, invoke, running, wait_until

from graphnet_cli.cli.main import main

GREEN = ROOT / "tests/stored/0.1.0/report.json"


@pytest.mark.parametrize("flag", ["--json", "--junit", "--markdown"])
def test_a_report_that_does_not_fit_the_disk_leaves_the_old_one(flag):
    Path("baseline").write_bytes(GREEN.read_bytes())
    done = graphnet(
        "report", GREEN, flag, "baseline", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    )
    assert (done.returncode, "cannot write baseline" in done.stderr) == (2, True)
    assert tree(Path()) == {"baseline": GREEN.read_bytes()}


def test_a_report_goes_through_a_link_and_into_a_pipe():
    Path("real").touch(0o640)
    Path("link").symlink_to("real")
    done = graphnet("report", GREEN, "--junit", "link", "--markdown", "/dev/stdout")
    assert (done.returncode, done.stdout[:11], Path("real").read_text()[:5]) == (0, "## graphnet", "<?xml")
    assert Path("real").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("number", ["NaN", "-Infinity", "1e999"])
def test_a_report_that_holds_no_finite_number_is_bad_usage(number):
    Path("odd.json").write_text(GREEN.read_text().replace('"low_flops": 1.0', f'"low_flops": {number}'))
    status, output = invoke("report", "odd.json", "--json", "again.json")
    assert (status, f"odd.json is not a graphnet report: it holds {number}" in output) == (2, True)


def test_a_number_too_large_for_a_float_is_no_bug():
    Path("odd.json").write_text(GREEN.read_text().replace('"low_flops": 1.0', f'"flops": {10**400}'))
    status, output = invoke("report", "odd.json", "--html", "page.html")
    assert (status, "odd.json is not a graphnet report" in output) == (2, True)
    assert invoke("validate", save(Path("a"), PLAIN), "--timeout", "1e300", *STATIC)[0] == 0


@pytest.mark.parametrize("arguments", [("report", GREEN), ("--help",)])
def test_standard_output_on_a_full_disk(arguments):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command(*arguments), stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, done.stderr) == (2, "error: cannot write to standard output: No space left on device\n")


@pytest.mark.parametrize(("verdict", "status"), [("passed", 0), ("failed", 1)])
def test_a_reader_that_has_left_changes_no_status(verdict, status):
    Path("report.json").write_text(GREEN.read_text().replace("passed", verdict))
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(command("report", "report.json"), stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (status, b"")


def has_loaded(process, library):
    return library in Path(f"/proc/{process.pid}/maps").read_text()


@pytest.mark.parametrize(
    ("verb", "moment"),
    [
        ("convert", lambda run: has_loaded(run, "_psutil")),
        ("convert", lambda run: len(run.children()) == 2),
        ("explain", lambda run: has_loaded(run, "_multiarray_umath")),
    ],
    ids=["loading the commands", "starting the workers", "importing torch"],
)
def test_ctrl_c_in_the_first_moments(verb, moment):
    with running(verb, save(Path("a"), PLAIN), "--dtype", "bf16") as run:
        wait_until(lambda: moment(run))
        family = run.children(recursive=True)
        os.killpg(run.pid, signal.SIGINT)
        output, _ = run.communicate(timeout=120)
    assert (run.returncode, "interrupted" in output, "Traceback" in output) == (130, True, False), output
    wait_until(have_ended(family))


def test_a_sample_that_moves_a_tensor_to_meta_is_refused_at_that_line():
    status, output = invoke("convert", save(Path("a"), files("return ((x @ w).to('meta'),)")), "--dtype", "bf16")
    assert (status, "error[refused]" in output, f"a/model.py:{FIRST_LINE}" in output) == (1, True, True)


def test_no_name_is_a_command_to_github_actions():
    names = ["::error::x", "a ##[error]x", "b" * 70 + " ::stop-commands::x"]
    for name in names:
        save(Path("in", name), edited(PLAIN, "import torch", "import os"))
    output = CliRunner().invoke(main, ["convert", "in", "--dtype", "bf16", *map(str, STATIC)]).output
    output += CliRunner().invoke(main, ["report", "x\n::error::x"]).output
    assert "::error::x" in output
    assert not re.search(r"^\s*::|##\[", output, re.MULTILINE)


def test_files_are_utf8_in_any_locale():
    Path("report.json").write_text(GREEN.read_text().replace("loud", r"l\u00e4ut"))
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert graphnet("report", "report.json", "--markdown", "md", "--junit", "xml", env=ascii_only).returncode == 0
    assert all("läut".encode() in Path(name).read_bytes() for name in ("md", "xml"))


def test_the_example_workflow_needs_nothing_that_a_fork_lacks():
    text = (ROOT / "examples/github-workflow.yml").read_text()
    assert not re.search(r"\b(vars|secrets)\.\w", text)
    assert yaml.safe_load(text)["env"]["GRAPHNET"].startswith("git+https://")
