"""`graphnet explain` leads with the overflow, the sources of the error and the room that is left; and it can time."""

import io
import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from builders import BF16, CPU, FP16, OVERFLOWING, PLAIN, SAMPLES, X, convert, files, save, tensor, weight
from processes import invoke, invoke_verbatim
from rich.cells import cell_len
from rich.console import Console

from graphnet_cli.blame import timing
from graphnet_cli.pipeline.explain import explain
from graphnet_cli.report.explanation import print_explanation
from graphnet_cli.results import Repair
from graphnet_cli.run import interpreter
from graphnet_cli.run.session import inference_session

LOUD = SAMPLES / "loud_feed_forward"


def printed(sample, *flags):
    sample = sample if isinstance(sample, Path) else save(Path("a"), sample)
    status, output = invoke_verbatim("explain", sample, "--device", "cpu", *flags)
    assert status == 0, output
    return output


def explained(sample, dtype=BF16, timed_on=None):
    with inference_session():
        return explain(convert(sample, dtype, repair=False), timed_on)


def steps_of(sample, dtype=BF16):
    return {step.node: step for step in explained(sample, dtype).steps}


@pytest.mark.parametrize("flags", [(), ("--no-repair",)])
def test_the_first_lines_name_the_call_that_overflows(flags):
    top = " ".join(printed(LOUD, "--dtype", "fp16", *flags).splitlines()[:6])
    assert f"First overflow{'' if flags else ', which repair has cured'}: linear_2 at line 21" in top


def test_without_an_overflow_none_is_named():
    assert "overflow" not in printed(LOUD, "--dtype", "bf16")


def test_the_call_that_loses_the_digits_gets_most_of_the_error():
    steps = steps_of(files("h = F.linear(x, w)\nup = h + 100\ndown = up - 100\ny = F.linear(down, w)\nreturn (y,)"))
    assert sum(step.share for step in steps.values()) == pytest.approx(1)
    assert steps["down"].share > 0.9


def test_an_error_that_hardly_reaches_the_output_gets_little_of_it():
    body = "up = (x @ w) + 100\nnoisy = up - 100\nfaint = noisy * 0.001\nh = F.linear(x, w)\ny = h + faint\nreturn (y,)"
    steps = steps_of(files(body))
    assert steps["noisy"].error > 10 * steps["h"].error
    assert steps["noisy"].share < 0.05 < steps["h"].share


def test_the_room_is_that_of_the_largest_value():
    sample = files("h = x @ w\nreturn (h,)", x=tensor(1, 2, data=[100.0, 1.0]), w=tensor(2, 1, data=[160.0, 376.0]))
    peak = steps_of(sample, FP16)["h"].peak
    assert (peak.size, peak.room, peak.is_bound) == (16376, 4, False)
    assert re.search(r" h \(matmul\) +16400 +4x", printed(sample, "--dtype", "fp16", "--no-repair"))


def test_repeated_layers_are_folded_into_one_row():
    names = [f"L_self_modules_blocks_modules_{at}_modules_fc_parameters_weight_" for at in range(5)]
    body = "".join(f"h{at + 1} = F.linear(h{at}, {name})\n" for at, name in enumerate(names))
    sample = files(body + "return (h5,)", h0=X, **dict.fromkeys(names, weight(16, 16, std=0.25)))
    output = printed(sample, "--dtype", "bf16")
    assert (output.count("and 4 like it"), output.count("in blocks.*.fc")) == (1, 1)


def test_one_screen_holds_a_repaired_chaotic_graph_with_long_names_and_all_shows_the_rest(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    path = "_modules_".join(["L_inputs", *["a_long_name_of_a_module"] * 6])
    weights = {
        f"{path}_{'abcdefghij'[at % 10]}_modules_{at}_parameters_w_": tensor(32, 32, std=0.4) for at in range(30)
    }
    body = "".join(f"x = torch.tanh(x @ {name})\n" for name in weights)
    body += f"loud = x * 3e4 * 9\nreturn (x, loud / 9e4, torch.cat([{'x, ' * 90}]))"
    sample = save(Path("\u6a21\u578b" * 40), files(body, x=tensor(8, 32), **weights))
    lines = printed(sample, "--dtype", "fp16", "--time").splitlines()
    assert (len(lines) <= 80, max(map(cell_len, lines)) <= 80) == (True, True)
    for start in ("First overflow", "Where the outputs'", "Time on", "repaired: ", "unverified[chaotic]", "  help: "):
        assert any(line.startswith(start) for line in lines), start
    assert printed(sample, "--dtype", "fp16", "--all", "--check", "static").count("matmul, convolution") == 30


def test_one_screen_holds_any_amount_of_notes_repairs_and_sizes():
    found, long = explained(OVERFLOWING, FP16), "word\x1b " * 200
    nodes = tuple(f"weight_{at}" for at in range(222))
    steps = (*found.steps, *(replace(found.steps[0], node=node, reason=node) for node in nodes))
    texts = dict.fromkeys(("sample", "message", "source", "file"), long)
    row = replace(found.result, **texts, notes=(long,) * 99, repairs=(Repair(long, nodes),) * 99, rule="a: b\n" * 99)
    console = Console(file=io.StringIO(), width=80)
    print_explanation(console, replace(found, result=row, steps=steps, sizes=(long,) * 99), 0.01)
    output = console.file.getvalue()
    assert (output.count("\n") <= 80, max(map(len, output.splitlines())) <= 80) == (True, True)
    assert (f":{row.line}\n" in output, "222 kept in float32: argument (222)" in output) == (True, True)


def test_the_row_blames_the_layer_that_heads_the_table_though_one_node_elsewhere_errs_more():
    weights = {f"L_self_modules_blocks_modules_{at}_parameters_w_": weight(16, 16, std=0.25) for at in range(8)}
    body = "".join(f"x = F.linear(x, {name})\n" for name in weights) + "return (x.abs().pow(1.3),)"
    sample, flags = files(body, x=tensor(64, 16), **weights), ("--no-repair", "--tolerance", 6e-3, "--device", "cpu")
    with inference_session():
        found = explain(convert(sample, repair=False, tolerance=6e-3))
    row, worst = found.result, max(found.steps, key=lambda step: step.share)
    assert (row.op, worst.op) == ("linear", "pow")
    _, output = invoke_verbatim("explain", save(Path("a"), sample), "--dtype", "bf16", *flags)
    named = re.search(r"(?s)error arises.*?\n(\d+) .*--> a/model.py:(\d+)", output).groups()
    assert {*map(int, named), row.profile.lines[row.profile.blamed]} == {row.line}


def test_the_error_of_near_ties_goes_to_the_choice_and_not_to_what_uses_its_picks():
    found = explained(
        files("picks = (x @ w).argmax(-1)\ny = w[picks]\nreturn (y,)", x=tensor(2000, 16), w=tensor(16, 16))
    )
    (step,) = (step for step in found.steps if step.share)
    assert (found.result.code, step.node, step.line, step.share > 0.9) == (
        "near-ties",
        "picks",
        found.result.line,
        True,
    )


def test_a_static_check_claims_no_measurement_and_cannot_be_timed():
    output = printed(OVERFLOWING, "--dtype", "fp16", "--check", "static")
    assert not re.search("overflow|arises|room", output)
    status, output = invoke("explain", "a", "--dtype", "fp16", "--check", "static", "--time")
    assert (status, "drop one of the two" in output) == (2, True)


@pytest.mark.parametrize(("flags", "has_it"), [("avx2 f16c avx512_bf16", False), ("avx2 avx512_fp16", True)])
def test_the_time_says_when_the_device_has_no_half_arithmetic(monkeypatch, tmp_path, flags, has_it):
    (tmp_path / "cpuinfo").write_text(f"flags : {flags}")
    monkeypatch.setattr("graphnet_cli.run.devices.CPU_DESCRIPTION", tmp_path / "cpuinfo")
    output = " ".join(printed(PLAIN, "--dtype", "fp16", "--time").split())
    assert re.search(r"Time on the CPU .* original [\d.,]+ ms, float16 [\d.,]+ ms", output)
    assert ("has no float16 arithmetic" not in output) == has_it


def test_the_time_is_that_of_the_devices_own_kernels(monkeypatch):
    conversion = convert(PLAIN)
    monkeypatch.setattr(interpreter, "WideAccumulation", None)  # the rerun's emulation, which would now raise
    with inference_session():
        found = explain(conversion, CPU).timing
    assert (found.calls, found.all_calls) == (2, 2)
    assert min(found.original, found.converted) > 0


def test_a_graph_that_takes_too_long_is_timed_in_part_and_that_is_said(monkeypatch):
    monkeypatch.setattr(timing, "_SECONDS_OF_A_PASS", -1)
    assert "only the first 1 of 2 calls are timed" in printed(PLAIN, "--dtype", "bf16", "--time")


@pytest.mark.cuda
def test_a_gpu_is_timed_and_named():
    found = explained(PLAIN, timed_on=torch.device("cuda:0")).timing
    assert torch.cuda.get_device_name(0) in found.device
    assert found.calls == found.all_calls
