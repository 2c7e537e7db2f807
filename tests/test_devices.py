"""Choosing devices, and the GPU path."""

import pytest
import torch
from builders import SAMPLES, graphnet, rows

from graphnet_cli.diagnostics import UsageError
from graphnet_cli.run.devices import WideAccumulation, exact_cuda_kernels, resolve_devices


def pretend_gpus(monkeypatch, count, capability=(8, 0)):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Card")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capability)


@pytest.mark.parametrize(
    ("gpus", "asked", "expected"),
    [
        (0, "auto", ["cpu"]),
        (2, "auto", ["cuda:0", "cuda:1"]),
        (2, "cuda", ["cuda:0"]),
        (2, "cuda:1", ["cuda:1"]),
        (2, "cpu", ["cpu"]),
    ],
)
def test_devices_are_resolved(gpus, asked, expected, monkeypatch):
    pretend_gpus(monkeypatch, gpus)
    assert list(resolve_devices(asked, ("bfloat16",))) == expected


@pytest.mark.parametrize(
    ("gpus", "capability", "asked", "hint"),
    [
        (0, None, "cuda", "use --device cpu"),
        (1, (8, 0), "cuda:3", "no cuda:3"),
        (1, (7, 5), "auto", "use --dtype fp16"),
    ],
)
def test_a_device_that_cannot_serve_gets_a_clear_message(gpus, capability, asked, hint, monkeypatch):
    pretend_gpus(monkeypatch, gpus, capability)
    with pytest.raises(UsageError, match=hint):
        resolve_devices(asked, ("bfloat16",))


def test_the_reference_runs_without_tf32_and_leaves_the_settings_as_they_were():
    def settings():
        matmul = torch.backends.cuda.matmul
        return (
            matmul.fp32_precision,
            torch.backends.cudnn.conv.fp32_precision,
            matmul.allow_fp16_reduced_precision_reduction,
        )

    before = settings()
    with exact_cuda_kernels():
        assert settings() == ("ieee", "ieee", False)
    assert settings() == before


def test_emulation_rounds_once_and_still_refuses_a_mix():
    a, b = torch.randn(8, 300).bfloat16(), torch.randn(300, 8).bfloat16()
    with WideAccumulation():
        assert torch.equal(a @ b, (a.float() @ b.float()).bfloat16())
        with pytest.raises(RuntimeError):
            a @ b.float()


@pytest.mark.cuda
def test_our_samples_run_on_every_gpu():
    done = graphnet("convert", SAMPLES, "--dtype", "fp16", "--dtype", "bf16", "--json", "report.json")
    assert done.returncode == 0, done.stdout
    assert {row["evidence"] for row in rows("report.json")} == {"cuda"}
    assert {row["device"] for row in rows("report.json")} == {
        f"cuda:{index}" for index in range(torch.cuda.device_count())
    }
    assert torch.cuda.get_device_name(0) in " ".join(done.stdout.split())
    # A stand-in for the CUDA runtime checks dtypes and devices but computes nothing, and must not be believed.
    computes = torch.ones(2, device="cuda").sum().item() == 2
    assert {row["verdict"] for row in rows("report.json")} == {"passed" if computes else "unverified"}
