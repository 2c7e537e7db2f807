"""`graphnet reduce`: what it writes is small, fails as the whole did, and is a sample like any other."""

import math
import os
import runpy
import shlex
import shutil
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import safetensors.torch
import torch
from builders import (
    BF16,
    CPU,
    FP16,
    OVERFLOWING,
    PLAIN,
    ROOT,
    SAMPLES,
    W,
    X,
    constraints,
    converted,
    edited,
    files,
    parse,
    rows,
    rules_file,
    run_with_python,
    save,
    size,
    tensor,
    tree,
    weight,
)
from processes import have_ended, invoke, invoke_verbatim, running, wait_until, workers

from graphnet_cli.batch import reduce_process
from graphnet_cli.inputs.cases import cases_of
from graphnet_cli.reduction.parts import Cutter
from graphnet_cli.reduction.sides import Sides
from graphnet_cli.reduction.subject import Subject
from graphnet_cli.reduction.symbols import PartSymbols
from graphnet_cli.reduction.tracing import Tracer
from graphnet_cli.report.reduction import ReductionProgress
from graphnet_cli.run.session import inference_session
from graphnet_cli.sample.folder import VALUES, read_folder

OUT = Path("small")
LOUD = SAMPLES / "loud_feed_forward"


def reduce(sample, *flags, code):
    """Follows the command that `reduce` prints. Gives the output, and the lines of calls that were kept."""
    sample = sample if isinstance(sample, Path) else save(Path("whole"), sample)
    before = tree(sample)
    status, output = invoke_verbatim("reduce", sample, "--out", OUT, "--device", "cpu", *flags)
    assert (status, tree(sample)) == (0, before), output
    invoke(*shlex.split(output.splitlines()[-1])[1:], "--json", "shown.json")
    assert [row["code"] for row in rows("shown.json")] == [code]
    return " ".join(output.split()), calls_in(OUT)


def calls_in(folder):
    body = (folder / "model.py").read_text().partition("):\n")[2].partition("):\n")[2]
    return [line.strip().partition(";")[0] for line in body.splitlines()[:-1]]


def records_in(folder):
    """As GraphNet's loader reads them."""
    classes = [kind for name in ("weight", "input") for kind in runpy.run_path(folder / f"{name}_meta.py").values()]
    return {kind.name: kind for kind in classes if isinstance(kind, type)}


def test_an_overflow_is_cut_down_to_its_call_and_graphnets_loader_runs_that():
    output, (call,) = reduce(LOUD, "--dtype", "fp16", code="out-of-range-when-drawn")
    assert "loud_parameters_weight" in call
    assert "Wrote small: 1 of 5 calls." in output
    assert "private" not in output
    assert "--> small/model.py:" in output
    records = records_in(OUT)
    assert 8 < records["input_3"].std < 16  # measured where it was cut off
    tensors = {name: torch.randn(record.shape) * record.std + record.mean for name, record in records.items()}
    (result,) = run_with_python(tree(OUT), tensors)
    assert result.abs().max() > torch.finfo(torch.float16).max


@pytest.mark.parametrize("check", ["static", "run"])
def test_a_broken_contract_needs_no_original(check):
    wrong = ROOT / "examples/wrongly_converted/masked_encoder"
    output, (call,) = reduce(wrong, "--check", check, code="attention-bias-dtype")
    assert "scaled_dot_product_attention" in call
    assert ("not measured" in output) == (check == "static")


def test_of_two_faults_with_one_code_the_reported_one_is_kept():
    body = "a = x.relu()\nfirst = F.linear(a, w)\nb = x.tanh()\nsecond = F.linear(b, w)\nreturn (first, second)"
    _, (call,) = reduce(files(body, x=tensor(4, 16, dtype=BF16), w=W), code="operand-dtype")
    assert call.startswith("first = ")


CHAIN = files("a = x @ w\nb = a.relu()\nc = b * 0.125\nd = c @ w\ne = d.tanh()\nreturn (e,)")


@pytest.mark.parametrize(
    ("file", "old", "new", "code", "most"),
    [
        ("model.py", "0.125", "0.126", "graph-changed", 1),
        ("model.py", "a.relu()", "a.sigmoid()", "graph-changed", 1),
        ("model.py", "a.relu()", "a.relu().to(torch.float8_e5m2).half()", "inaccurate", 3),
        ("model.py", "(e,)", "(e.to(torch.float8_e5m2).half(),)", "inaccurate", 3),
        ("weight_meta.py", "std = 1.0", "std = 2.0", "graph-changed", 0),
    ],
)
def test_against_an_original_both_are_cut_alike(file, old, new, code, most):
    theirs = edited(converted(CHAIN, FP16).files(), old, new, file)
    _, calls = reduce(theirs, "--against", save(Path("original"), CHAIN), code=code)
    assert len(calls) <= most
    assert len(calls_in(OUT / "original")) <= 1
    assert invoke("validate", OUT / "original")[0] == 0


def test_a_failure_of_several_calls_keeps_just_those():
    body = "a = x.tanh()\nh = F.linear(a, w)\nup = h + 3000\naside = h.cos()\ndown = up - 3000\ny = down * aside\n"
    _, calls = reduce(files(body + "return (y,)"), "--dtype", "bf16", code="inaccurate")
    assert 1 <= len(calls) <= 2
    assert all("3000" in call for call in calls)


def stored_feed_forward(outlier):
    body = "g = F.linear(x, a)\nloud = F.linear(g, b)\ny = F.layer_norm(loud, (64,))\nreturn (y,)"
    tensors = {"x": torch.randn(4, 64), "a": torch.eye(64), "b": torch.randn(64, 64) / 8}
    tensors["x"][0, 0] = tensors["b"][0, 0] = outlier
    sample = files(body, x=tensor(4, 64), a=weight(64, 64, std=0.125), b=weight(64, 64, std=0.125))
    return sample | {VALUES: safetensors.torch.save(tensors)}, tensors


def test_real_values_are_kept_where_the_failure_needs_them_and_that_is_said():
    sample, tensors = stored_feed_forward(300.0)
    output, (call,) = reduce(sample, "--dtype", "fp16", code="non-finite")
    assert call.startswith("loud = ")
    assert "warning: values.safetensors holds real weights and inputs, which may be private" in output
    torch.testing.assert_close(safetensors.torch.load_file(OUT / VALUES), {"g": tensors["x"], "b": tensors["b"]})


def test_real_values_are_left_out_where_statistics_fail_too():
    sample, tensors = stored_feed_forward(1.0)
    sample[VALUES] = safetensors.torch.save(tensors | {"x": tensors["x"] * 1e6})
    output, _ = reduce(edited(sample, "std = 1.0", "std = 1e6", "weight_meta.py"), "--dtype", "fp16", code="non-finite")
    assert not (OUT / VALUES).exists()
    assert "private" not in output


@pytest.mark.parametrize(("kind", "what"), [(weight, "weights"), (tensor, "inputs")])
def test_values_that_the_meta_files_spell_out_may_be_private_too(kind, what):
    sample = files("a = x.relu()\nb = a @ w\nreturn (b,)", x=tensor(64, 2, std=1e3), w=kind(2, 1, data=[900.0, 1.0]))
    output, _ = reduce(sample, "--dtype", "fp16", code="non-finite")
    assert f"warning: the meta files spell out real {what} (1 tensor)" in output


def test_a_size_is_nothing_private():
    sample = files("y = x.view(n, 16) @ w\nreturn (y,)", n=size(4), x=tensor(64, std=1e3), w=tensor(16, 16, std=1e3))
    output, _ = reduce(sample, "--dtype", "fp16", code="non-finite")
    assert "private" not in output


IDS = tensor(1, 6, dtype="int64", mean=None, std=None, data=[1, 7, 31337, 27182, 99999, 5])


def test_ids_that_were_sliced_from_an_input_are_not_written():
    sample = files("some = ids[:, 1:]\ny = F.embedding(some, w)\nreturn (y,)", ids=IDS, w=weight(9, 4))
    output, (call,) = reduce(sample, "--dtype", "fp16", code="original-crashes")
    assert "embedding(some, w)" in call
    assert (b"31337" in b"".join(tree(OUT).values()), "private" in output) == (False, False)


def test_where_only_the_real_input_fails_that_is_said():
    data = [0.0] * 4095 + [400.0]  # drawn from its statistics, no element comes near the last
    sample = files("some = x[1:]\ny = some * some\nreturn (y,)", x=tensor(4096, data=data))
    output, _ = reduce(sample, "--dtype", "fp16", code="non-finite")
    assert "values.safetensors holds real inputs, which may be private" in output


def test_a_number_that_was_read_from_an_input_is_said_too():
    sample = files("first = ids[0, 2]\nn = first.item()\ny = x.view(n) @ w\nreturn (y,)", ids=IDS, x=X, w=W)
    output, (call,) = reduce(sample, "--dtype", "fp16", code="original-crashes")
    assert ("31337" in call, "model.py holds the real value of n, which may be private" in output) == (True, True)


def test_the_result_carries_the_rules_that_it_needs(tmp_path):
    rules = rules_file(tmp_path, "overrides:\n  - {sample: whole, node: g, precision: fp32}\n")
    output, _ = reduce(OVERFLOWING, "--dtype", "fp16", "--rules", rules, code="non-finite")
    assert "--rules small/rules.yaml" in output


WRITES = files(
    "h = x @ w\nleft = h[:, :8]\nleft.exp_()\np = h.split(8, -1)\ng = p[0] * p[1]\nh += 1\nreturn (g, h)", x=X, w=W
)


@pytest.mark.parametrize("name", ["dynamic_decoder", "masked_encoder", "graph_convolution", "writes"])
def test_any_stretch_of_a_graph_computes_alone_what_it_did_in_the_whole(name):
    whole = WRITES if name == "writes" else read_folder(SAMPLES / name).files
    with inference_session():
        sides = Sides(Subject(parse(whole)), None, {})
        inputs, draw = sides.leader.inputs, cases_of(sides.leader, 0)[0]
        expected = run_with_python(whole, {name: draw.tensor(name, CPU) for name in inputs.records} | inputs.sizes)
        cutter = Cutter(
            sides, Tracer(sides.leader, draw, CPU, may_run=True), ["part"], PartSymbols(sides.leader, False)
        )
        for start in range(0, len(sides.units), len(sides.units) // 6 + 1):
            part = cutter.cut({node for unit in sides.units[start:] for node in unit}, True, ())
            written = tree(save(Path(str(start)), part.subject.sample.folder.files))
            results = run_with_python(written, safetensors.torch.load(written[VALUES]))
            assert any(torch.equal(result, expected[-1]) for result in results), start


def test_a_sample_that_does_not_fail_is_said_so():
    status, output = invoke("reduce", save(Path("a"), PLAIN), "--dtype", "bf16", "--out", OUT)
    assert (status, "a does not fail in bfloat16" in output, OUT.exists()) == (2, True, False)


def test_a_sample_that_passes_alone_is_told_the_missing_flag():
    assert "give --dtype" in invoke("reduce", save(Path("a"), PLAIN), "--out", OUT)[1]
    assert "give --against" in invoke("reduce", save(Path("b"), converted(PLAIN).files()), "--out", OUT)[1]


@pytest.mark.parametrize("flags", [("--dtype", "fp16", "--against", LOUD), ("--keep-io-types",)])
def test_flags_that_contradict_each_other_are_refused(flags):
    status, output = invoke("reduce", LOUD, "--out", OUT, *flags)
    assert (status, "--dtype" in output, OUT.exists()) == (2, True, False)


def test_a_damaged_sample_is_named_and_nothing_is_written():
    status, output = invoke("reduce", save(Path("a"), edited(PLAIN, "return", "retur")), "--out", OUT)
    assert (status, "error: a/model.py:9" in output, OUT.exists()) == (1, True, False)


def test_only_an_unedited_result_is_replaced_and_files_added_to_it_stay():
    again = ("reduce", LOUD, "--dtype", "fp16", "--out", OUT)
    assert invoke(*again)[0] == 0
    (OUT / "report.md").write_text("mine")
    before = tree(OUT)
    assert (invoke(*again)[0], tree(OUT)) == (0, before)
    (OUT / "model.py").write_bytes(before["model.py"] + b"# mine\n")
    before = tree(OUT)
    assert (invoke(*again)[0], tree(OUT)) == (2, before)


@pytest.mark.parametrize("out", ["whole", "whole/inner", ".", "other", "notes"])
def test_a_folder_of_the_users_is_refused(out):
    save(Path("whole"), OVERFLOWING), save(Path("other"), PLAIN), save(Path("notes"), {"a.txt": b"mine"})
    before = tree(Path())
    status, output = invoke("reduce", "whole", "--dtype", "fp16", "--out", out)
    assert (status, "name a new" in output, tree(Path())) == (2, True, before)


def test_a_folder_that_is_filled_during_the_search_is_refused(monkeypatch):
    monkeypatch.setattr(ReductionProgress, "show", lambda *_: shutil.copytree(LOUD, OUT, dirs_exist_ok=True))
    assert (invoke("reduce", LOUD, "--dtype", "fp16", "--out", OUT)[0], tree(OUT)) == (2, tree(LOUD))


def test_the_current_folder_will_do_if_it_is_empty():
    folder = Path.cwd()
    assert invoke("reduce", LOUD, "--dtype", "fp16", "--out", ".")[0] == 0
    assert len(calls_in(folder)) == 1


def test_ctrl_c_keeps_the_best_so_far(monkeypatch):
    def show(self, code, calls):
        if calls < 5:
            os.kill(os.getpid(), signal.SIGTERM)  # heeded like Ctrl-C, which a background job ignores

    monkeypatch.setattr(ReductionProgress, "show", show)
    status, output = invoke("reduce", LOUD, "--dtype", "fp16", "--out", OUT)
    assert (status, "cut short" in output, len(calls_in(OUT))) == (130, True, 1)
    assert "out-of-range-when-drawn" in invoke("convert", OUT, "--dtype", "fp16", "--no-repair")[1]


# One kernel that takes many minutes, in a few megabytes.
SLOW = files("y = F.max_pool2d(x, 1000, 1)\nreturn (y,)", x=tensor(1, 1, 2000, 2000))


def test_a_timeout_ends_a_slow_kernel():
    status, output = invoke("reduce", save(Path("slow"), SLOW), "--out", OUT, "--device", "cpu", "--timeout", 0.5)
    assert (status, "was not checked within 0.5 s" in output, list(Path().iterdir())) == (1, True, [Path("slow")])


def test_a_timeout_keeps_the_best_so_far(monkeypatch):
    late = SimpleNamespace(monotonic=lambda: math.inf)
    monkeypatch.setattr(ReductionProgress, "show", lambda *_: monkeypatch.setattr(reduce_process, "time", late))
    status, output = invoke("reduce", LOUD, "--dtype", "fp16", "--out", OUT)
    assert (status, "cut short" in output, tree(OUT)["model.py"]) == (0, True, tree(LOUD)["model.py"])


def test_ctrl_c_ends_a_slow_kernel_however_often_it_is_pressed():
    with running("reduce", save(Path("slow"), SLOW), "--out", OUT, "--device", "cpu") as run:
        (search,) = wait_until(lambda: workers(run))
        wait_until(lambda: search.cpu_times().user > 2)
        while run.poll() is None:
            run.send_signal(signal.SIGINT)
            time.sleep(0.005)
        output, _ = run.communicate()
    assert (run.returncode, "interrupted" in output, "Traceback" in output) == (130, True, False), output
    wait_until(have_ended([search]))


def test_a_failing_report_leads_to_commands_that_work():
    save(Path("in/a fine one"), PLAIN), save(Path("in/it's loud"), OVERFLOWING)
    _, output = invoke_verbatim("convert", "in", "--dtype", "fp16", "--no-repair", "--seed", 3, "--jobs", 1)
    explain, cut = (shlex.split(line)[1:] for line in output.splitlines() if line.startswith("  graphnet "))
    assert explain == ["explain", "in/it's loud", "--dtype", "fp16", "--seed", "3", "--no-repair"]
    assert f"Wrote {cut[-1]}: 1 of 4 calls" in invoke(*cut)[1]
    assert "graphnet reduce" not in invoke("convert", "in", "--dtype", "bf16", "--jobs", 1)[1]


def test_a_failure_at_the_recorded_size_is_reduced_there_whatever_dim_asks_for():
    body = "h = (x @ w).abs()\ntotal = h.sum(0)\nreturn (total.tanh() @ w,)"
    sample = files(body, constraints({"S0": 2048}, x="S0, 16"), x=tensor(2048, 16, std=60.0), w=W)
    _, calls = reduce(sample, "--dtype", "fp16", "--dim", "S0=4", code="non-finite")
    assert (len(calls) < 5, "sum" in calls[-1]) == (True, True)
