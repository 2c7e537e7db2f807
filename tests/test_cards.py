"""Cards that admit one process or run nothing, and workers that share a card's memory."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from builders import PLAIN, files, rows, save, tensor
from cards import Card, lock_of, start_worker_with
from processes import invoke

OLD, EXCLUSIVE = Card(capability=(7, 0)), Card(is_exclusive=True)


@pytest.fixture
def convert_on(monkeypatch):
    def convert(cards, *flags, **samples):
        monkeypatch.setattr("graphnet_cli.batch.slots.start_worker", partial(start_worker_with, cards))
        for name, sample in (samples or dict.fromkeys("abcd", PLAIN)).items():
            save(Path("in", name), sample)
        return invoke("convert", "in", "--dtype", "bf16", "--json", "report.json", *flags)

    return convert


def attempts():
    return sorted(Path("attempts").read_text().splitlines())


def test_an_exclusive_card_gets_one_worker_and_loses_no_sample(convert_on):
    status, output = convert_on([EXCLUSIVE], "--jobs", 3)
    assert (status, output.count("exclusive-process mode"), "left out" in output) == (0, 1, False), output
    assert output.startswith("cuda:0 (Card) admits no second process")
    assert attempts() == ["a 1.0", "b 1.0", "c 1.0", "d 1.0"]


@pytest.mark.parametrize(
    ("cards", "flags", "cause"),
    [
        ([OLD], (), "capability 7.0, and torch"),
        ([Card(), OLD], ("--device", "cuda:0,cuda:1", "--jobs", 2), "has no kernels below 7.5"),
        ([Card(error="CUDA error: no kernel image is available for execution on the device")], (), "has no kernels in"),
        ([Card(error="CUDA error: uncorrectable ECC error encountered")], (), "does not start: CUDA error: unc"),
    ],
    ids=["old", "named", "new", "broken"],
)
def test_a_card_that_runs_nothing_stops_the_run_before_any_sample(cards, flags, cause, convert_on):
    status, output = convert_on(cards, *flags)
    assert (status, output.count(cause), "fp16" in output, Path("attempts").exists()) == (2, 1, False, False), output


def test_auto_passes_over_cards_that_are_taken_or_too_old(convert_on):
    ours = lock_of(0)
    status, output = convert_on([EXCLUSIVE, OLD, Card()], a=PLAIN)
    os.close(ours)
    assert (status, output.count("admits no further process"), output.count("no kernels below")) == (0, 1, 1), output
    assert [row["device"] for row in rows("report.json")] == ["cuda:2"]


def test_a_sample_that_lacks_memory_beside_a_neighbour_gets_the_whole_card(convert_on):
    def with_a_weight_of(size):
        return files("return (x @ w,)", x=tensor(1, size), w=tensor(size, size))

    samples = {"greedy": PLAIN, "endless": PLAIN, "large": with_a_weight_of(900), "huge": with_a_weight_of(2000)}
    _, output = convert_on([Card(memory=10**7)], "--jobs", 2, **samples)
    codes = {row["sample"]: row["code"] for row in rows("report.json")}
    assert codes == {"greedy": None, "large": None, "endless": "out-of-memory", "huge": "out-of-memory"}, output
    twice = [f"{name} {share}" for name in ("endless", "greedy", "large") for share in (0.5, 1.0)]
    assert attempts() == sorted([*twice, "huge 0.5"])
    assert output.count("with the device to itself") == 3


@pytest.mark.cuda
@pytest.mark.usefixtures("room_for_a_process")
def test_a_worker_cannot_take_more_than_its_share(monkeypatch):
    monkeypatch.setenv("PYTORCH_NO_CUDA_MEMORY_CACHING", "0")  # the limit is that of torch's own allocator
    code = """
import torch
from graphnet_cli.run.devices import settle_on
from graphnet_cli.run.memory import capacity
settle_on("cuda:0", 64)
room = capacity(torch.device("cuda:0"))
print(round(torch.cuda.get_device_properties(0).total_memory / room))
for size in (room // 2, room + 2**22):
    print(torch.empty(size, dtype=torch.uint8, device="cuda").is_cuda)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert (done.stdout.split(), done.returncode) == (["64", "True"], 1), done.stderr
