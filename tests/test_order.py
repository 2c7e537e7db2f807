"""The dearest samples start first, by a guess that no damaged sample can upset."""

import os
from pathlib import Path

import pytest
from builders import PLAIN, SAMPLES, edited, files, save, tensor
from processes import invoke, names

from graphnet_cli.batch import runner
from graphnet_cli.batch.order import dearest_first, guess_cost
from graphnet_cli.sample.discovery import Entry


def network(lines, x, w=(16, 16)):
    return files("x = x.relu()\n" * lines + "return (x,)", x=x, w_0=tensor(*w))


def order_of(samples, are_rerun=True):
    entries = [Entry(name, save(Path(str(are_rerun), name), sample)) for name, sample in samples.items()]
    return [entry.name for entry in dearest_first(entries, are_rerun)]


def test_inputs_and_weights_count_beside_the_code_but_only_for_a_rerun():
    samples = {
        "tiny": network(1, tensor(4)),
        "long": network(500, tensor(4)),
        "heavy": network(2, tensor(4), (2000, 2000)),
        "tokens": network(200, tensor(8, 512, dtype="int64")),
        "image": network(300, tensor(1, 3, 1024, 1024)),
    }
    assert order_of(samples) == ["image", "tokens", "heavy", "long", "tiny"]
    assert order_of(samples, are_rerun=False) == ["long", "image", "tokens", "heavy", "tiny"]


def test_a_record_counts_the_same_as_black_spreads_it_out():
    plain = network(3, tensor(300, 300))
    spread = edited(
        plain, "name = 'x'\n    shape = [300, 300]", 'name = (\n "x"\n )\n shape = [\n300,\n300,\n]', "weight_meta.py"
    )
    assert guess_cost(save(Path("plain"), plain), True) == guess_cost(save(Path("spread"), spread), True)
    assert all(guess_cost(path, True) > guess_cost(path, False) for path in SAMPLES.iterdir() if path.is_dir())


@pytest.mark.parametrize(
    "meta", [b"\xff", b"name = 'x' shape = [,,]", b"name = 'x' shape = [" + b"9" * 399 + b"]", None]
)
def test_a_damaged_sample_keeps_its_place_in_the_queue(meta):
    folder = save(Path("a"), {"model.py": PLAIN["model.py"]})
    os.mkfifo("a/weight_meta.py") if meta is None else Path("a/weight_meta.py").write_bytes(meta)
    entries = [Entry("gone", Path("gone")), Entry("a", folder)]
    assert dearest_first(entries, True) == entries[::-1]


def test_a_batch_starts_with_the_dearest_of_its_shard_and_reports_by_name(monkeypatch):
    for at, name in enumerate("abcdefgh"):
        save(Path("in", name), network(1 + at, tensor(4)))
    taken, handle = [], runner._Round._handle
    monkeypatch.setattr(runner._Round, "_handle", lambda *args: taken.append(args[1].entry.name) or handle(*args))
    invoke("convert", "in", "--dtype", "bf16", "--check", "static", "--jobs", 2, "--shard", "1/2", "--json", "r.json")
    assert (set(taken[:2]), names("r.json")) == ({"g", "e"}, list("aceg"))
