"""The commands as whole processes: outputs, resume, and what survives a kill."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from builders import OVERFLOWING, PLAIN, SAMPLES, command, edited, files, graphnet, rows, save, tensor, tree

from graphnet_cli.batch import store
from graphnet_cli.batch.job import Outcome
from graphnet_cli.diagnostics import UsageError
from graphnet_cli.results import Result, Verdict
from graphnet_cli.sample.discovery import discover

CONVERT = ("convert", "--dtype", "bf16", "--dtype", "fp16", "--device", "cpu")
# Minutes of matmuls, in a few megabytes.
ENDLESS = files("x = (x @ x).tanh()\n" * 3000 + "return (x,)", x=tensor(1500, 1500, std=0.03))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    for copy in ("a", "b c", "模型.v2"):
        shutil.copytree(SAMPLES, folder / copy)
    return folder


@pytest.fixture(scope="module")
def undisturbed(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    done = graphnet(*CONVERT, dataset, "--jobs", 1, "--out", folder / "out", "--json", folder / "report.json")
    assert done.returncode == 0, done.stdout + done.stderr
    return tree(folder / "out"), rows(folder / "report.json")


def finish(dataset, *flags, **settings):
    done = graphnet(*CONVERT, dataset, "--out", "out", "--json", "report.json", *flags, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return tree(Path("out")), rows("report.json")


def start(dataset, *flags):
    arguments = command(*CONVERT, dataset, "--out", "out", "--json", "report.json", *flags)
    return psutil.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True)


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def published():
    return list(Path("out").glob("*float16/**/model.py"))


def workers(run):
    return [worker for server in run.children() for worker in server.children()]


def have_ended(processes):
    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return lambda: not any(map(is_alive, processes))


def test_all_our_samples_pass(undisturbed):
    _, report = undisturbed
    assert len(report) >= 3 * 8 * 2
    assert all(row["verdict"] == "passed" and row["evidence"] == "cpu" and row["low_flops"] > 0.5 for row in report)
    assert report == sorted(report, key=lambda row: (row["sample"], row["dtype"]))


def test_two_jobs_give_the_same_bytes_as_one(dataset, undisturbed):
    assert finish(dataset, "--jobs", 2) == undisturbed


def test_merged_shards_give_the_same_bytes_even_at_the_same_time(dataset, undisturbed):
    shards = [start(dataset, "--shard", f"{index}/2", "--jobs", 1, "--json", f"{index}.json") for index in (1, 2)]
    assert [shard.communicate() and shard.returncode for shard in shards] == [0, 0]
    assert graphnet("report", "2.json", "1.json", "--json", "report.json").returncode == 0
    assert (tree(Path("out")), rows("report.json")) == undisturbed


def test_two_runs_on_one_out_do_not_corrupt_it(dataset, undisturbed):
    runs = [start(dataset, "--force", "--jobs", 1) for _ in range(2)]
    assert [run.communicate() and run.returncode for run in runs] == [0, 0]
    assert tree(Path("out")) == undisturbed[0]


def test_after_sigkill_at_several_moments_the_next_run_ends_the_same(dataset, undisturbed):
    for count in (0, 1, 14, 33):
        run = start(dataset, "--jobs", 2)
        wait_until(lambda run=run, count=count: workers(run) and len(published()) >= count)
        family = run.children(recursive=True)
        run.kill()
        run.communicate()
        wait_until(have_ended(family))
        for model in published():
            assert tree(model.parent).items() == {
                (Path(name).name, text)
                for name, text in undisturbed[0].items()
                if Path("out", name).parent == model.parent
            }
    assert finish(dataset) == undisturbed


def test_a_killed_worker_costs_one_sample(dataset, undisturbed):
    run = start(dataset, "--jobs", 1)
    wait_until(published)
    (worker,) = workers(run)
    worker.suspend()
    wait_until(lambda: worker.status() == psutil.STATUS_STOPPED)
    time.sleep(0.5)  # so that the parent has handed it a sample
    worker.kill()
    run.communicate()
    lost = [row for row in rows("report.json") if row["verdict"] != "passed"]
    assert (run.returncode, {row["code"] for row in lost}, len({row["sample"] for row in lost})) == (
        1,
        {"worker-died"},
        1,
    )
    assert finish(dataset) == undisturbed


def test_a_hung_sample_times_out_and_the_batch_goes_on(dataset, undisturbed):
    run = start(dataset, "--jobs", 1, "--timeout", 8)
    wait_until(published)
    workers(run)[0].suspend()
    run.communicate()
    lost = [row for row in rows("report.json") if row["verdict"] != "passed"]
    assert (run.returncode, {row["code"] for row in lost}, len({row["sample"] for row in lost})) == (1, {"timeout"}, 1)
    assert finish(dataset) == undisturbed


def test_ctrl_c_leaves_a_partial_report_and_no_process(tmp_path):
    save(tmp_path / "in/a", PLAIN)
    save(tmp_path / "in/b", ENDLESS)
    run = start("in", "--jobs", 1)
    wait_until(lambda: len(published()) == 2)
    time.sleep(1)
    family = run.children(recursive=True)
    os.killpg(run.pid, signal.SIGINT)
    output, _ = run.communicate(timeout=120)
    assert (run.returncode, "partial" in output, "Traceback" in output) == (130, True, False), output
    assert {row["sample"] for row in rows("report.json")} == {"a"}
    wait_until(have_ended(family))


def test_ray_gives_the_same_bytes(dataset, undisturbed):
    pytest.importorskip("ray")
    environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    script = Path(__file__).with_name("local_ray_cluster.py")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, script], env=environment, **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        assert finish(dataset, "--ray", address, env=environment) == undisturbed
        save(Path("slow"), ENDLESS)
        graphnet(*CONVERT, "slow", "--ray", address, "--timeout", 1, "--json", "slow.json", env=environment)
        assert {row["code"] for row in rows("slow.json")} == {"timeout"}


def test_resume_redoes_only_what_changed_and_leaves_no_stale_output(tmp_path):
    for name in ("kept", "tampered", "breaks"):
        save(tmp_path / "in" / name, PLAIN)
    save(tmp_path / "in/loud", OVERFLOWING)

    def run(*flags):
        done = graphnet(
            "convert", "in", "--dtype", "fp16", "--out", "in/out", "--jobs", 1, "--json", "report.json", *flags
        )
        stamps = {path.parent.name: path.stat().st_mtime_ns for path in Path("in/out/float16").glob("*/model.py")}
        return done.returncode, stamps

    _, first = run()
    Path("in/out/float16/tampered/graph_hash.txt").write_text("")
    Path("in/breaks/model.py").write_bytes(edited(PLAIN, "import torch", "import os")["model.py"])
    status, second = run()
    assert (status, len(rows("report.json"))) == (1, 4)
    assert {name: stamp == first[name] for name, stamp in second.items()} == {
        "kept": True,
        "loud": True,
        "tampered": False,
    }
    _, third = run("--force")
    assert third["kept"] != second["kept"]
    assert set(run("--no-repair")[1]) == {"kept", "tampered"}


def test_a_converted_sample_is_copied_unchanged_or_retargeted(tmp_path, undisturbed):
    prefix = "bfloat16/a/masked_encoder/"
    half = {name.removeprefix(prefix): text for name, text in undisturbed[0].items() if name.startswith(prefix)}
    save(tmp_path / "half", half)
    written, _ = finish("half")
    assert tree(Path("out/bfloat16/half")) == half
    assert b"bfloat16" not in written["float16/half/model.py"] + written["float16/half/weight_meta.py"]


def test_a_full_disk_is_a_clear_error_and_leaves_no_half_sample(tmp_path, monkeypatch):
    def fill_up(path, files):
        path.mkdir()
        (path / "model.py").write_text("cut")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    out = store.Store(tmp_path / "out")
    out.open([], ["float16"])
    monkeypatch.setattr(store, "write_folder", fill_up)
    with pytest.raises(UsageError, match="No space left"):
        out.publish(Outcome(Result("a", "float16", Verdict.PASSED), PLAIN), "key")
    assert not list(tmp_path.rglob("model.py"))


def test_replacing_a_sample_keeps_the_samples_below_it(tmp_path):
    out = store.Store(tmp_path / "out")
    out.open([], ["float16"])
    for name in ("a/b", "a", "a"):
        out.publish(Outcome(Result(name, "float16", Verdict.PASSED), PLAIN), "key")
    assert out.recall("a/b", "float16", "key")
    assert out.recall("a", "float16", "key")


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
    done = graphnet("convert", "--dtype", "fp16", *arguments)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_two_samples_of_one_name_are_a_usage_error(tmp_path):
    with pytest.raises(UsageError, match="both named"):
        discover([save(tmp_path / "a/same", PLAIN), save(tmp_path / "b/same", PLAIN)])


def test_the_commands_load_without_torch():
    code = "import sys, graphnet_cli.cli.main; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
