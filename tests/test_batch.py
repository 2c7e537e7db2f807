"""The commands as whole processes: outputs, resume, and what survives a kill."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
from builders import OVERFLOWING, PLAIN, SAMPLES, edited, graphnet, save, tree
from processes import ENDLESS, have_ended, invoke, names, running, untimed_rows, wait_until, workers

CONVERT = ("convert", "--dtype", "bf16", "--dtype", "fp16", "--device", "cpu")


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    for copy in ("a", "b 模型.v2"):
        shutil.copytree(SAMPLES, folder / copy)
    return folder


@pytest.fixture(scope="module")
def undisturbed(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    done = graphnet(*CONVERT, dataset, "--jobs", 1, "--out", folder / "out", "--json", folder / "report.json")
    assert done.returncode == 0, done.stdout + done.stderr
    return tree(folder / "out"), untimed_rows(folder / "report.json")


def finish(dataset, *flags):
    status, output = invoke(*CONVERT, dataset, "--out", "out", "--json", "report.json", *flags)
    assert status == 0, output
    return tree(Path("out")), untimed_rows("report.json")


def start(dataset, *flags):
    return running(*CONVERT, dataset, "--out", "out", "--json", "report.json", *flags)


def published():
    return list(Path("out").glob("*float16/**/model.py"))


def test_all_our_samples_pass(undisturbed):
    _, report = undisturbed
    assert len(report) >= 2 * 8 * 2
    assert all(row["verdict"] == "passed" and row["evidence"] == "cpu" and row["low_flops"] > 0.5 for row in report)
    assert report == sorted(report, key=lambda row: (row["sample"], row["dtype"]))


def test_two_jobs_give_the_same_bytes_as_one(dataset, undisturbed):
    assert finish(dataset, "--jobs", 2) == undisturbed


def test_merged_shards_give_the_same_bytes_even_at_the_same_time(dataset, undisturbed):
    one, other = (start(dataset, "--shard", f"{index}/2", "--jobs", 1, "--json", f"{index}.json") for index in (1, 2))
    with one as first, other as second:
        assert [shard.communicate() and shard.returncode for shard in (first, second)] == [0, 0]
    assert invoke("report", "2.json", "1.json", "--json", "report.json")[0] == 0
    assert (tree(Path("out")), untimed_rows("report.json")) == undisturbed


def test_two_runs_on_one_out_do_not_corrupt_it(dataset, undisturbed):
    with start(dataset, "--force", "--jobs", 1) as one, start(dataset, "--force", "--jobs", 1) as other:
        assert [run.communicate() and run.returncode for run in (one, other)] == [0, 0]
    assert tree(Path("out")) == undisturbed[0]


def test_after_sigkill_at_several_moments_the_next_run_ends_the_same(dataset, undisturbed):
    for count in (0, 1, 14):
        with start(dataset, "--jobs", 2) as run:
            wait_until(lambda run=run, count=count: workers(run) and len(published()) >= count)
            family = run.children(recursive=True)
        wait_until(have_ended(family))
        for model in published():
            assert tree(model.parent).items() == {
                (Path(name).name, text)
                for name, text in undisturbed[0].items()
                if Path("out", name).parent == model.parent
            }
    assert finish(dataset) == undisturbed


def suspended_worker(run):
    wait_until(published)
    (worker,) = workers(run)
    worker.suspend()
    wait_until(lambda: worker.status() == psutil.STATUS_STOPPED)
    time.sleep(0.5)  # so that the parent has handed it a sample
    return worker


def lost():
    rows = [row for row in untimed_rows("report.json") if row["verdict"] != "passed"]
    return {row["code"] for row in rows}, len({row["sample"] for row in rows})


def test_a_crashed_worker_costs_one_sample(dataset, undisturbed):
    with start(dataset, "--jobs", 1) as run:
        worker = suspended_worker(run)
        worker.send_signal(signal.SIGUSR1)  # fatal, like a segmentation fault, but it leaves no core file
        worker.resume()
        run.communicate()
    assert (run.returncode, *lost()) == (1, {"worker-died"}, 1)
    assert finish(dataset) == undisturbed


def test_a_hung_sample_times_out_and_the_batch_goes_on(dataset, undisturbed):
    with start(dataset, "--jobs", 1, "--timeout", 8) as run:
        suspended_worker(run)
        run.communicate(timeout=180)
    assert (run.returncode, *lost()) == (1, {"timeout"}, 1)
    assert finish(dataset) == undisturbed


def test_ctrl_c_leaves_a_partial_report_and_no_process(tmp_path):
    save(tmp_path / "in/a", PLAIN)
    save(tmp_path / "in/b", ENDLESS)
    with start("in", "--jobs", 1, "--junit", "junit.xml") as run:
        wait_until(lambda: len(published()) == 2)
        time.sleep(1)
        family = run.children(recursive=True)
        os.killpg(run.pid, signal.SIGINT)
        output, _ = run.communicate(timeout=120)
    assert (run.returncode, "partial" in output, "Traceback" in output) == (130, True, False), output
    assert set(names("report.json")) == {"a"}
    assert "partial" in ElementTree.parse("junit.xml").find(".//failure").get("message")
    wait_until(have_ended(family))


def test_resume_redoes_only_what_changed_and_leaves_no_stale_output(tmp_path):
    for name in ("kept", "tampered", "breaks"):
        save(tmp_path / "in" / name, PLAIN)
    save(tmp_path / "in/loud", OVERFLOWING)

    def run(*flags):
        status, _ = invoke(
            "convert", "in", "--dtype", "fp16", "--out", "in/out", "--jobs", 1, "--json", "report.json", *flags
        )
        stamps = {path.parent.name: path.stat().st_mtime_ns for path in Path("in/out/float16").glob("*/model.py")}
        return status, stamps

    _, first = run()
    Path("in/out/float16/tampered/graph_hash.txt").write_text("")
    Path("in/breaks/model.py").write_bytes(edited(PLAIN, "import torch", "import os")["model.py"])
    status, second = run()
    assert (status, len(names("report.json"))) == (1, 4)
    assert {name: stamp == first[name] for name, stamp in second.items()} == {
        "kept": True,
        "loud": True,
        "tampered": False,
    }
    _, third = run("--force")
    assert third["kept"] != second["kept"]
    assert set(run("--no-repair", "--force")[1]) == {"kept", "tampered"}


def test_a_converted_sample_is_copied_with_a_mark_or_retargeted(tmp_path, undisturbed):
    prefix = "bfloat16/a/masked_encoder/"
    half = {name.removeprefix(prefix): text for name, text in undisturbed[0].items() if name.startswith(prefix)}
    save(tmp_path / "half", half)
    written, _ = finish("half")
    copy = tree(Path("out/bfloat16/half"))
    mark = {"dtype_generalization_unverified": "not-compared"}
    assert json.loads(copy.pop("graph_net.json")) == json.loads(half.pop("graph_net.json")) | mark
    assert copy == half
    assert b"bfloat16" not in written["float16/half/model.py"] + written["float16/half/weight_meta.py"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["empty"], "no sample"),
        (["in", "--dtype", "int8"], "not a half dtype"),
        (["in", "--dim", "S9=2"], "no sample has this symbol"),
        (["in", "--shard", "3/2"], "from 1 to N"),
        (["in", "--out", "in/float16/a/model.py/out"], "inside the sample"),
        (["in", "--out", "file/out"], "cannot write"),
        (["in/float16", "--out", "in"], "would be overwritten"),
    ],
)
def test_bad_usage_ends_with_status_2(arguments, message, tmp_path):
    save(tmp_path / "in/float16/a", PLAIN)
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").touch()
    status, output = invoke("convert", "--dtype", "fp16", *arguments)
    assert (status, message in output) == (2, True), output


def test_two_samples_of_one_name_are_a_usage_error(tmp_path):
    status, output = invoke("validate", save(tmp_path / "a/same", PLAIN), save(tmp_path / "b/same", PLAIN))
    assert (status, "both named" in output) == (2, True)


def test_the_commands_load_without_torch():
    code = "import sys, graphnet_cli.cli.main; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
