"""The values of GraphNet's compiler benchmark: their bits, and what they decide."""

import errno
import math
import os
import random
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from builders import BF16, CPU, FP16, OVERFLOWING, PLAIN, W, convert, converted, files, parse, size, tensor

from graphnet_cli.inputs import normal_stream
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.inputs.benchmark import Benchmark
from graphnet_cli.options import Options
from graphnet_cli.pipeline import cases
from graphnet_cli.pipeline.convert import convert_sample
from graphnet_cli.rules.loader import load_rules
from graphnet_cli.rules.resolved import check_rules

# At a fifth of the std, the denominator comes close enough to zero to overflow float16.
OVERFLOWS_THERE = files(
    "gain = (1 / x.std()).pow(8)\nreturn (F.layer_norm(x @ w * gain, (16,)) @ w,)", x=tensor(64, 16), w=W
)


def chain(layers):
    return files(f"return (x{' @ w' * layers},)")


def noise(generator, std, *shape):
    return torch.tensor(generator.standard_normal(shape) * std * 0.2)


@pytest.fixture
def stream_on_file(monkeypatch, tmp_path):
    """Each call gives the stream of another process, on one file of small blocks."""
    monkeypatch.setattr(normal_stream, "_BLOCK", 16)
    with (tmp_path / "stream").open("w+b") as file:
        yield lambda: normal_stream.NormalStream(np.random.RandomState(123).get_state(), file)


def reads_rightly(stream, start, count):
    found = np.concatenate(list(stream.read(start, count)))
    return np.array_equal(found, np.random.RandomState(123).standard_normal(start + count)[start:])


@pytest.mark.parametrize("kept_blocks", [0, 1, 5, 100])
def test_streams_that_share_a_file_give_the_same_numbers_in_any_order(kept_blocks, stream_on_file, monkeypatch):
    monkeypatch.setattr(normal_stream, "_KEPT_BLOCKS", kept_blocks)
    streams, places = [stream_on_file() for _ in range(3)], random.Random(0)
    for farthest in range(1, 300, 5):
        assert reads_rightly(places.choice(streams), places.randrange(farthest), places.randrange(1, 40))
    assert os.fstat(streams[0].file.fileno()).st_size <= kept_blocks * streams[0].stride


def test_a_stream_draws_nothing_that_another_has_kept(stream_on_file):
    first, second = stream_on_file(), stream_on_file()
    second.generator = None
    assert reads_rightly(first, 90, 6) and reads_rightly(second, 3, 93)


def test_a_block_that_a_killed_worker_or_a_full_disk_cut_short_is_drawn_again(stream_on_file, monkeypatch):
    first = stream_on_file()
    assert reads_rightly(first, 0, 64)
    first.file.truncate(3 * first.stride - 1)
    with monkeypatch.context() as full:
        full.setattr(os, "pwritev", Mock(side_effect=OSError(errno.ENOSPC, "full")))
        assert reads_rightly(stream_on_file(), 0, 100)
    assert reads_rightly(stream_on_file(), 0, 100) and reads_rightly(first, 0, 100)


def test_tensors_are_one_stream_in_the_order_of_their_classes(monkeypatch):
    monkeypatch.setattr(normal_stream, "_BLOCK", 16)
    arguments = {
        "e": tensor(7, 5, mean=0.25, std=3.0, min_val=0.0),
        "z": tensor(9, dtype="int64", min_val=3, max_val=800),
        "d": tensor(3, dtype="bool"),
        "c": tensor(33, dtype=BF16, std=900.0),
        "b": tensor(2, data=[1e4, 2.0]),
        "a": tensor(4, mean=1.5, std=0.0),
        "s0": size(4),
    }
    case = Benchmark.of(parse(files("return (a,)", **arguments)), compares=False)
    generator = np.random.RandomState(123)
    expected = {"z": torch.tensor(generator.randint(3, 801, 9)), "a": torch.full((4,), 1.5)}
    expected |= {"b": torch.tensor([1e4, 2.0]), "c": noise(generator, 900.0, 33).bfloat16().clamp(-100, 100)}
    expected["d"] = torch.tensor(generator.random_sample(3) > 0.5)
    expected["e"] = (noise(generator, 3.0, 7, 5) + 0.25).float().clamp(min=0)
    assert all(torch.equal(case.tensor(name, CPU), expected[name]) for name in reversed(expected))
    assert torch.equal(case.sizes["s0"], torch.tensor(4))


@pytest.mark.parametrize("drawn_before", [0, 1], ids=["between pairs", "with a saved number"])
def test_skipping_leaves_the_generator_where_drawing_would(drawn_before):
    for count in (0, 1, 2, 3, 4, 1000, 1001):
        skipping, drawing = np.random.RandomState(5), np.random.RandomState(5)
        skipping.standard_normal(drawn_before)
        normal_stream._skip(skipping, count)
        assert np.array_equal(skipping.standard_normal(3), drawing.standard_normal(drawn_before + count + 3)[-3:])


@pytest.mark.parametrize("dtype", [FP16, BF16])
@pytest.mark.parametrize("bounds", [{}, {"min_val": -0.3, "max_val": 200.0}, {"min_val": 0.0}])
@pytest.mark.parametrize("std", [1e-7, 1.0, 900.0, 1e6])
def test_a_conversion_gets_the_bits_that_its_own_records_give(dtype, bounds, std):
    """Among so many numbers are some that rounding by way of float32 would change, if torch did not do so too."""
    conversion = convert(files("return (x.relu(),)", x=tensor(400_000, std=std, **bounds)), dtype, check="static")
    case, program = Benchmark.of(conversion.original.sample, compares=False), conversion.candidate.program
    given = Arguments(conversion.original.program, case, CPU).tensor(program, "x").to(program.dtype_of("x"))
    own = Benchmark.of(parse(conversion.files()), compares=False).tensor("x", CPU)
    assert torch.equal(given.view(torch.int16), own.view(torch.int16))


def test_what_is_not_finite_after_rounding_becomes_small_noise():
    sample = files("return (a + b,)", a=tensor(20), b=tensor(20, mean=-math.inf))
    torch.manual_seed(123)
    _, expected = torch.randn(20), 0.01 * torch.randn(20)
    assert torch.equal(Benchmark.of(parse(sample), compares=False).tensor("b", CPU), expected)


def test_in_float16_an_overflow_there_is_repaired_or_not_passed():
    result = convert(OVERFLOWS_THERE, FP16, repair=False).result
    assert (result.verdict, result.benchmark, "benchmark" in result.message) == ("unverified", "non-finite", True)
    result = convert(OVERFLOWS_THERE, FP16).result
    assert (result.verdict, result.benchmark, result.scale, result.low_flops) == ("passed", None, 1, 1)


@pytest.mark.parametrize(
    ("sample", "dtype", "by_default", "when_compared"),
    [
        (PLAIN, FP16, None, "fit"),
        (PLAIN, BF16, None, "fit"),
        (chain(8), FP16, None, "inaccurate"),
        (chain(14), FP16, "zero", "zero"),
        (files("return ((x.abs().max() - 1).sqrt() * x @ w,)"), FP16, None, "no-reference"),
    ],
)
def test_a_row_says_how_fit_it_is(sample, dtype, by_default, when_compared):
    assert converted(sample, dtype).result.benchmark == by_default
    assert converted(sample, dtype, benchmark=True).result.benchmark == when_compared


def test_each_tensor_is_drawn_once_for_the_original_and_both_dtypes_also_after_repair(monkeypatch):
    places, read = [], normal_stream.NormalStream.read
    monkeypatch.setattr(normal_stream.NormalStream, "read", lambda *args: places.append(args[1]) or read(*args))
    rules = check_rules(load_rules("default"))
    conversions = convert_sample("a", parse(OVERFLOWING), [BF16, FP16], rules, Options(benchmark=True), CPU)
    assert [(done.result.benchmark, bool(done.result.repairs)) for done in conversions] == [
        ("fit", False),
        ("fit", True),
    ]
    assert sorted(places) == [0, 256, 512]


def test_a_sample_that_is_too_large_for_them_says_so(monkeypatch):
    monkeypatch.setattr(cases, "MOST_BENCHMARK_PARAMETERS", 100)
    assert "not tried on the benchmark's values" in converted(PLAIN, FP16).result.notes[0]


def test_the_hashes_of_a_samples_dtypes_differ():
    assert len({converted(PLAIN, dtype).files()["graph_hash.txt"] for dtype in (BF16, FP16)}) == 2
