"""The estimate of a rerun's memory, beside what torch counts on a GPU."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from builders import GPU, convert, files, graphnet, parse, rows, save, tensor

from graphnet_cli.diagnostics import SampleError
from graphnet_cli.inputs.typed_sample import prepare_as_recorded
from graphnet_cli.run.memory import TooLarge, check_fits, needed_for

FACTORS = {"x": tensor(2048, 16), "w": tensor(16, 2048)}
LARGE = {
    "weight": files("return (x @ w,)", x=tensor(4, 4096), w=tensor(4096, 4096)),
    "value": files("h = x @ w\ng = h.relu()\nreturn (g.mean(0),)", **FACTORS),
    "output": files("return (x @ w,)", **FACTORS),
    "rows": files("return (x @ w,)", x=tensor(2**21, 2), w=tensor(2, 2)),
    "state": files("s += x @ w\nreturn (s,)", s=tensor(2048, 2048), **FACTORS),
    "choice": files("h = x @ w\nreturn (h.argmax(-1),)", **FACTORS),
}


def graphs_of(sample):
    return [prepare_as_recorded(parse(sample)).typed, convert(sample, check="static").candidate.typed]


@pytest.mark.cuda
@pytest.mark.usefixtures("room_for_a_process")
def test_the_estimate_is_no_less_than_the_peak_and_not_far_more(monkeypatch):
    monkeypatch.setenv("PYTORCH_NO_CUDA_MEMORY_CACHING", "0")  # torch counts only with its own allocator
    for name, sample in LARGE.items():
        save(Path("in", name), sample)
    graphnet("convert", "in", "--dtype", "bf16", "--device", "cuda", "--jobs", 1, "--json", "report.json")
    peaks = {row["sample"]: row["peak_memory"] for row in rows("report.json")}
    ratios = {name: needed_for(graphs_of(sample), GPU)[0] / peaks[name] for name, sample in LARGE.items()}
    assert all(1 <= ratio < 4 for ratio in ratios.values()), ratios


@pytest.mark.parametrize(("cards", "share", "raised"), [(1.5, 1, None), (1.5, 0.5, SampleError), (0.9, 0.5, TooLarge)])
def test_a_worker_counts_only_on_its_share_of_a_card(cards, share, raised, monkeypatch):
    graphs = graphs_of(LARGE["output"])
    card = SimpleNamespace(total_memory=cards * needed_for(graphs, GPU)[0])
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    monkeypatch.setattr(torch.cuda, "get_per_process_memory_fraction", lambda index: share)
    try:
        found = check_fits(graphs, GPU)
    except SampleError as problem:
        found = type(problem)
    assert found is raised
