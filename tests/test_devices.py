"""Choosing devices, and the GPU path."""

import warnings
from unittest.mock import Mock

import pytest
import torch
from builders import (
    CPU,
    GPU,
    SAMPLES,
    W,
    X,
    files,
    gpu_computes,
    graphnet,
    parse,
    rows,
    rows_on_the_gpu,
    skip_unless_the_gpu_computes,
    tensor,
)

from graphnet_cli.diagnostics import UsageError
from graphnet_cli.inputs.cases import cases_of
from graphnet_cli.inputs.typed_sample import prepare_as_recorded
from graphnet_cli.run.arithmetic import WideAccumulation
from graphnet_cli.run.cards import resolve_devices
from graphnet_cli.run.devices import device_of
from graphnet_cli.run.tf32 import exact_cuda_kernels, without_tf32
from graphnet_cli.sample.folder import read_folder
from graphnet_cli.sample.sample import parse_sample


def pretend_gpus(monkeypatch, count, capability=(8, 0)):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Card")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", list)
    monkeypatch.setattr("graphnet_cli.run.cards.launch_a_kernel", lambda index: None)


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
        assert not {"tf32", True} & set(settings())
    assert settings() == before


@pytest.mark.parametrize("owner", [torch.backends, torch.backends.cuda.matmul])
def test_a_precision_that_was_set_comes_back_and_one_that_was_not_still_follows_its_parent(owner):
    matmul = torch.backends.cuda.matmul
    owner.fp32_precision = "tf32"
    try:
        with exact_cuda_kernels():
            assert matmul.fp32_precision == "ieee"
        assert matmul.fp32_precision == "tf32"
    finally:
        owner.fp32_precision = "none"
    assert matmul.fp32_precision == "none"


@pytest.mark.parametrize("switch", [exact_cuda_kernels, lambda: without_tf32])
@pytest.mark.parametrize("precision", ["highest", "high", "medium"])
def test_a_users_model_can_still_read_and_set_the_old_switches(switch, precision):
    torch.set_float32_matmul_precision(precision)
    try:
        with switch():
            assert not torch.backends.cudnn.allow_tf32
            assert torch.backends.cuda.matmul.allow_tf32 == (
                precision != "highest" and switch is not exact_cuda_kernels
            )
            with torch.backends.cudnn.flags(enabled=False):
                assert not torch.backends.cudnn.enabled
        assert (torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()) == (True, precision)
    finally:
        torch.set_float32_matmul_precision("highest")
        torch.backends.cuda.matmul.fp32_precision = torch.backends.mkldnn.matmul.fp32_precision = "none"


@pytest.mark.parametrize(
    ("devices", "hint"),
    [(["cpu", "meta"], "offloaded"), (["mps:0"], "on mps:0;"), (["cuda:1", "cuda:0"], "one CUDA card")],
)
def test_tensors_on_a_device_that_cannot_be_served_are_refused(devices, hint):
    def on(device):
        return Mock(torch.Tensor, device=torch.device(device))

    assert (device_of([on("cpu"), 3]), device_of([on("cpu"), on("cuda:0")])) == (CPU, GPU)
    with pytest.raises(UsageError, match=hint):
        device_of(map(on, devices))


def test_emulation_rounds_once_and_still_refuses_a_mix():
    a, b = torch.randn(8, 300).bfloat16(), torch.randn(300, 8).bfloat16()
    with WideAccumulation():
        assert torch.equal(a @ b, (a.float() @ b.float()).bfloat16())
        with pytest.raises(RuntimeError):
            a @ b.float()


@pytest.mark.cuda
@pytest.mark.usefixtures("room_for_a_process")
def test_our_samples_run_on_every_gpu():
    done = graphnet("convert", SAMPLES, "--dtype", "fp16", "--dtype", "bf16", "--json", "report.json")
    assert done.returncode == 0, done.stdout
    assert {row["evidence"] for row in rows("report.json")} == {"cuda"}
    assert {row["device"] for row in rows("report.json")} == {
        f"cuda:{index}" for index in range(torch.cuda.device_count())
    }
    assert torch.cuda.get_device_name(0) in " ".join(done.stdout.split())
    assert {row["verdict"] for row in rows("report.json")} == {"passed" if gpu_computes() else "unverified"}


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["batch_norm_cnn", "rotary_decoder"])
def test_the_host_seldom_waits_for_the_device(name):
    sample = parse_sample(read_folder(SAMPLES / name))
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True, action="always") as heard:
            rows_on_the_gpu(sample)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert 1 <= sum("called a synchronizing" in str(warning.message) for warning in heard) <= 12


@pytest.mark.cuda
def test_values_are_drawn_on_the_device_as_on_a_cpu():
    case, *_ = cases_of(prepare_as_recorded(parse(files("return (x,)", x=tensor(600, 600, mean=0.5, std=0.1)))), 0)
    drawn = case.tensor("x", GPU)
    assert drawn.is_cuda
    skip_unless_the_gpu_computes()
    assert torch.allclose(drawn.cpu(), case.tensor("x", CPU), rtol=0, atol=1e-6)


@pytest.mark.cuda
@pytest.mark.parametrize(
    "line",
    [
        "y = h * s",
        "y = s - h",
        "y = F.layer_norm(h, (16,), eps=s.item())",
        "y = h * s.expand(16)",
        "y = torch.cat([h.flatten(), s[None]])",
        "y = torch.stack([h.sum(), s])",
        "y = torch.where(h > 0, h, s)",
        "y = h.clamp(min=s)",
        "y = h.masked_fill(h > 0, s)",
        "y = h * s.item() + s.view(1)",
        "y = h[:n]",
        "y = h[n]",
        "y = h + torch.arange(n).sum()",
        "y = h + torch.full((16,), s)",
        "y = h + torch.ones(16)",
        "y = h + torch.eye(4, 16)",
        "y = h + torch.linspace(0, 1, 16)",
        "y = h + torch.hann_window(16)",
        "y = h + torch.tensor([[1.0]])",
        "y = h + torch.rand(16)",
        "y = h + torch.zeros(16, device=device(type='cpu'))",
        "y = h + torch.ops.aten.ones.default([16])",
        "y = h.index_select(1, torch.arange(4))",
        "y = h.cpu() + x",
        "y = h.to('cpu') @ w",
        "y = h.tensor_split(i.cpu())[0]",
        "y = torch.tensor_split(h, i, dim=1)[0]",
    ],
)
def test_what_runs_on_a_cpu_runs_on_a_gpu(line):
    scalars = {"s": tensor(data=[0.5]), "n": tensor(dtype="int64", data=[2])}
    sample = files(f"h = x @ w\n{line}\nreturn (y,)", x=X, w=W, i=tensor(2, dtype="int64", data=[1, 3]), **scalars)
    assert {row.code for row in rows_on_the_gpu(parse(sample))} == {None if gpu_computes() else "no-signal"}
