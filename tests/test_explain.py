"""`graphnet explain` leads with the overflow, the sources of the error and the room that is left; and it can time."""

import re
from pathlib import Path

import pytest
import torch
from builders import BF16, CPU, FP16, OVERFLOWING, PLAIN, SAMPLES, X, convert, files, save, tensor, weight
from processes import invoke, invoke_verbatim

from graphnet_cli.batch.worker import inference_session
from graphnet_cli.pipeline.explain import explain
from graphnet_cli.run import interpreter
from graphnet_cli.verify.rerun import timing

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
    assert re.search(r" h \(matmul\) +1.64e\+04 +4x", printed(sample, "--dtype", "fp16", "--no-repair"))


def test_repeated_layers_are_folded_into_one_row():
    names = [f"L_self_modules_blocks_modules_{at}_modules_fc_parameters_weight_" for at in range(5)]
    body = "".join(f"h{at + 1} = F.linear(h{at}, {name})\n" for at, name in enumerate(names))
    sample = files(body + "return (h5,)", h0=X, **dict.fromkeys(names, weight(16, 16, std=0.25)))
    output = printed(sample, "--dtype", "bf16")
    assert (output.count("and 4 like it"), output.count("in blocks.*.fc")) == (1, 1)


def test_a_static_check_claims_no_measurement_and_cannot_be_timed():
    output = printed(OVERFLOWING, "--dtype", "fp16", "--check", "static")
    assert not re.search("overflow|arises|room", output)
    status, output = invoke("explain", "a", "--dtype", "fp16", "--check", "static", "--time")
    assert (status, "drop one of the two" in output) == (2, True)


@pytest.mark.parametrize(("flags", "has_it"), [("avx2 f16c avx512_bf16", False), ("avx2 avx512_fp16", True)])
def test_the_time_says_when_the_device_has_no_half_arithmetic(monkeypatch, flags, has_it):
    monkeypatch.setattr(timing, "_cpu_description", lambda: f"flags : {flags}")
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
