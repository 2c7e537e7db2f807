"""Samples that hold their real values, in values.safetensors."""

import pickle

import pytest
import safetensors.torch
import torch
from builders import constraints, files, rows, save, tensor, tree, weight
from processes import invoke

from graphnet_cli import api
from graphnet_cli.sample import limits
from graphnet_cli.sample.folder import VALUES, read_folder
from graphnet_cli.sample.sample import parse_sample
from graphnet_cli.sample.stored import EncodedValues

FEED_FORWARD = files(
    "g = F.linear(x, a)\nh = F.linear(g, b)\nloud = F.linear(h, c)\ny = F.layer_norm(loud, (16,))\nreturn (y,)",
    constraints({"S0": 4}, x="S0, 16"),
    x=tensor(4, 16),
    **{name: weight(16, 16, std=0.25) for name in "abc"},
)


def values(outlier=1.0):
    generator = torch.Generator().manual_seed(1)
    tensors = {name: torch.randn(16, 16, generator=generator) / 4 for name in "abc"}
    tensors["c"][3] *= outlier
    return tensors | {"x": torch.randn(4, 16, generator=generator) * 30}


def stored(path, tensors, sample=FEED_FORWARD):
    return save(path, sample | {VALUES: safetensors.torch.save(tensors)})


def test_an_outlier_that_no_statistic_shows_is_found_and_cured(tmp_path):
    drawn, real = api.load(save(tmp_path / "drawn", FEED_FORWARD)), api.load(stored(tmp_path / "real", values(2e4)))
    _, lucky = api.convert(drawn, "fp16", repair=False, device="cpu")
    _, found = api.convert(real, "fp16", repair=False, device="cpu")
    half, cured = api.convert(real, "fp16", device="cpu")
    assert (lucky.verdict, lucky.values) == ("passed", "drawn")
    assert (found.verdict, found.code, found.values, found.scale) == ("failed", "non-finite", "real", 1)
    assert (cured.verdict, cured.values) == ("passed", "real")
    half.save(tmp_path / "half")
    written = safetensors.torch.load_file(tmp_path / "half" / VALUES)
    assert torch.equal(written["a"], values()["a"].half())
    assert torch.equal(written["c"], values(2e4)["c"])
    assert api.validate(api.load(tmp_path / "half"), against=real, device="cpu").verdict == "passed"


def test_what_is_written_is_what_the_library_would_write():
    tensors = {
        "é": torch.randn(3, 5).t(),
        "b": torch.tensor(True),
        "h": torch.ones(3).half(),
        "n": torch.arange(6)[::2],
    }
    tensors["empty"] = torch.zeros(0, 2)
    read = safetensors.torch.load(b"".join(EncodedValues(tensors).chunks()))
    torch.testing.assert_close(read, tensors, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_a_stored_mask_stays_finite(dtype, tmp_path):
    sample = files("s = x @ w + m\ny = s.softmax(-1)\nreturn (y,)", x=tensor(4, 8), w=tensor(8, 8), m=tensor(4, 8))
    mask = torch.full((4, 8), torch.finfo().min).triu(1)
    path = stored(tmp_path / "s", {"x": torch.randn(4, 8) / 4, "w": torch.randn(8, 8), "m": mask}, sample)
    half, result = api.convert(api.load(path), dtype, device="cpu")
    half.save(tmp_path / "half")
    written = safetensors.torch.load_file(tmp_path / "half" / VALUES)["m"]
    assert (result.verdict, result.repairs, written.element_size()) == ("passed", (), 2)
    assert written.isfinite().all()
    assert api.validate(api.load(tmp_path / "half"), against=api.load(path), device="cpu").verdict == "passed"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is damaged"),
        (pickle.dumps({"x": 1}), "is damaged"),
        (safetensors.torch.save(values())[:-9], "is damaged"),
        (safetensors.torch.save({name: values()[name] for name in "abx"}), "lacks c"),
        (safetensors.torch.save(values() | {"z": torch.ones(1)}), "holds z, which is no tensor argument"),
        (safetensors.torch.save(values() | {"x": torch.ones(5, 16)}), r"holds x as F32 \[5, 16\]"),
        (safetensors.torch.save(values() | {"x": torch.ones(4, 16).half()}), "holds x as F16 .* says float32"),
    ],
    ids=range(7),
)
def test_a_damaged_or_mismatched_file_is_named(content, message, tmp_path):
    with pytest.raises(api.SampleError, match=f"{VALUES} {message}"):
        api.load(save(tmp_path / "s", FEED_FORWARD | {VALUES: content}))


def test_the_file_has_a_limit_of_its_own(tmp_path, monkeypatch):
    path = stored(tmp_path / "s", values())
    monkeypatch.setattr(limits, "FILE_BYTES", 2000)
    assert (path / VALUES).stat().st_size > 2000
    assert len(parse_sample(read_folder(path)).values) == 4
    monkeypatch.setattr(limits, "VALUES_BYTES", 2000)
    with pytest.raises(api.SampleError, match=f"limit of 2,000 bytes in {VALUES}"):
        api.load(path)


def test_values_that_changed_or_went_after_loading_are_not_used(tmp_path):
    path = stored(tmp_path / "s", values())
    half, _ = api.convert(api.load(path), "bf16", device="cpu")
    (path / VALUES).write_bytes(safetensors.torch.save(values(2), {"by": "another"}))
    with pytest.raises(api.SampleError, match="has changed"):
        half.save(tmp_path / "half")
    (path / VALUES).unlink()
    with pytest.raises(api.SampleError, match="is gone"):
        half.save(tmp_path / "half")
    assert not (tmp_path / "half").exists()


def test_validate_sees_values_that_are_not_the_originals_though_no_output_does(tmp_path):
    sample = files("y = F.embedding(i, e)\nreturn (y,)", i=tensor(2, dtype="int64"), e=weight(9, 4))
    original = api.load(stored(tmp_path / "s", {"i": torch.tensor([0, 1]), "e": torch.randn(9, 4)}, sample))
    api.convert(original, "bf16", device="cpu")[0].save(tmp_path / "half")
    tensors = safetensors.torch.load((tmp_path / "half" / VALUES).read_bytes())
    tensors["e"][8] = 0
    safetensors.torch.save_file(tensors, tmp_path / "half" / VALUES)
    result = api.validate(api.load(tmp_path / "half"), against=original, device="cpu")
    assert (result.code, result.source) == ("graph-changed", "e")


def test_at_another_size_the_stored_inputs_repeat(tmp_path):
    original = api.load(stored(tmp_path / "s", values(2e4)))
    half, result = api.convert(original, "fp16", dims={"S0": 7}, device="cpu")
    half.save(tmp_path / "half")
    assert (result.verdict, result.values, bool(result.repairs)) == ("passed", "real", True)
    assert "x repeats its stored values to reach the size asked for" in result.notes
    assert safetensors.torch.load_file(tmp_path / "half" / VALUES)["x"].shape == (4, 16)


def test_resume_notices_a_change_to_either_file_and_keeps_what_is_not_ours(tmp_path):
    path, out = stored(tmp_path / "in/s", values()), tmp_path / "out/float16/s"
    plain = save(tmp_path / "in/plain", FEED_FORWARD)

    def run():
        status, output = invoke("convert", "in", "--dtype", "fp16", "--out", "out", "--json", "r.json", "--jobs", 1)
        assert status == 0, output
        return {row["sample"]: row for row in rows("r.json")}

    assert not run()["s"]["repairs"]
    first, written_at = tree(out), (out / VALUES).stat().st_mtime_ns
    (tmp_path / "out/float16/plain" / VALUES).write_bytes(b"the user's")
    (plain / "graph_hash.txt").write_text("changed")
    run()
    assert (out / VALUES).stat().st_mtime_ns == written_at
    assert (tmp_path / "out/float16/plain" / VALUES).read_bytes() == b"the user's"
    (out / VALUES).write_bytes(first[VALUES][:-1])
    run()
    assert tree(out) == first
    safetensors.torch.save_file(values(2e4), path / VALUES)
    assert run()["s"]["repairs"]
