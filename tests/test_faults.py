"""A fault of the device is never blamed on the sample, in whatever words and wherever it shows."""

from types import SimpleNamespace

import pytest
import torch
from builders import BF16, FIRST_LINE, PLAIN, convert, parse, validate

from graphnet_cli.batch.crew import Worker
from graphnet_cli.batch.job import Outcome, Platform, Task, errors_for
from graphnet_cli.batch.worker import run_job_blocking
from graphnet_cli.diagnostics import Code, Finding, SampleError
from graphnet_cli.inputs.typed_sample import prepare_as_recorded
from graphnet_cli.options import Options
from graphnet_cli.results import Result, Verdict
from graphnet_cli.run.faults import BLOCKING_SWITCH, fault_of, waits_at_each_node
from graphnet_cli.run.interpreter import Crash, Interpreter

ILLEGAL_ACCESS = "CUDA error: an illegal memory access was encountered"
FAULTS = [
    (torch.AcceleratorError("unspecified launch failure"), "device-error"),
    (RuntimeError(ILLEGAL_ACCESS), "device-error"),
    (RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasGemmEx(...)`"), "device-error"),
    (RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"), "device-error"),
    (RuntimeError("cuDNN Frontend error: No execution plans support the graph."), "device-error"),
    (RuntimeError("CUDA driver error: unknown error"), "device-error"),
    (RuntimeError("CUDA NVRTC error: NVRTC_ERROR_BUILTIN_OPERATION_FAILURE"), "device-error"),
    (RuntimeError("cusolver error: CUSOLVER_STATUS_INTERNAL_ERROR, when calling `cusolverDnCreate`"), "device-error"),
    (RuntimeError("cuFFT error: CUFFT_INTERNAL_ERROR"), "device-error"),
    (torch.OutOfMemoryError("Tried to allocate 2.00 GiB"), "out-of-memory"),
    (MemoryError(), "out-of-memory"),
    (torch.AcceleratorError("CUDA error: out of memory"), "out-of-memory"),
    (RuntimeError("CUDA driver error: out of memory"), "out-of-memory"),
    (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), "out-of-memory"),
    (RuntimeError("cuFFT error: CUFFT_ALLOC_FAILED"), "out-of-memory"),
    (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR"), "out-of-memory"),
    (RuntimeError("GET was unable to find an engine to execute this computation"), "out-of-memory"),
    (RuntimeError('NVML_SUCCESS == r INTERNAL ASSERT FAILED at "c10/cuda/CUDACachingAllocator.cpp"'), "out-of-memory"),
    (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "out-of-memory"),
]


def raising(problem):
    def fail(*args, **kwargs):
        raise problem

    return fail


@pytest.mark.parametrize(("problem", "code"), FAULTS, ids=lambda value: str(value)[:40])
@pytest.mark.parametrize("place", ["run.interpreter.invoke", "inputs.drawn._normal_pool", "verify.expected._norm"])
def test_a_fault_in_a_node_a_draw_or_a_measurement_is_the_machines(place, problem, code, monkeypatch):
    monkeypatch.setattr(f"graphnet_cli.{place}", raising(problem))
    for command in (convert, validate):
        with pytest.raises(SampleError) as raised:
            command(PLAIN)
        assert raised.value.finding.code == code


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("miopenStatusUnknownError", "device-error"),
        ("miopenStatusNotImplemented. This error may appear if you passed in a non-contiguous input.", "device-error"),
        ("HIP error: invalid device function", "device-error"),
        ("hipblaslt error: HIPBLAS_STATUS_NOT_SUPPORTED when calling `hipblasLtMatmul`", "device-error"),
        ("hipsolver error: HIPSOLVER_STATUS_INTERNAL_ERROR", "device-error"),
        ("rocblas_status_internal_error", "device-error"),
        ("miopenStatusAllocFailed", "out-of-memory"),
        ("rocblas_status_memory_error", "out-of-memory"),
        ("HIP error: hipErrorOutOfMemory", "out-of-memory"),
    ],
)
def test_so_are_the_faults_of_rocm(words, code, monkeypatch):
    monkeypatch.setattr("graphnet_cli.run.interpreter.invoke", raising(RuntimeError(words)))
    with pytest.raises(SampleError) as raised:
        convert(PLAIN)
    assert raised.value.finding.code == code


def test_a_refusal_that_only_names_a_library_is_the_samples():
    assert fault_of(RuntimeError("Expected tensor to have type Half (while checking for miopen_batch_norm)")) is None


def first_failure_on_a_gpu(monkeypatch, in_the_call, in_the_wait):
    """The first node raises one of these, or the wait for the device does."""
    monkeypatch.setattr("graphnet_cli.run.interpreter.invoke_on_gpu", in_the_call)
    monkeypatch.setattr(torch.cuda, "synchronize", in_the_wait)
    typed = prepare_as_recorded(parse(PLAIN)).typed
    with pytest.raises((SampleError, Crash)) as raised:
        Interpreter(typed, lambda node: None, torch.device("cuda:0"), 0).finish()
    return raised.value


def test_the_sample_is_blamed_only_if_the_device_is_well(monkeypatch):
    refusal = raising(RuntimeError("numel: integer multiplication overflow"))
    assert isinstance(first_failure_on_a_gpu(monkeypatch, refusal, lambda device: None), Crash)
    broken = first_failure_on_a_gpu(monkeypatch, refusal, raising(RuntimeError(ILLEGAL_ACCESS))).finding
    assert (broken.code, broken.location) == ("device-error", None)


def test_a_blocking_run_names_the_line(monkeypatch):
    monkeypatch.setenv(BLOCKING_SWITCH, "0")
    monkeypatch.setattr("graphnet_cli.batch.worker.run_job", lambda job, device: waits_at_each_node())
    assert run_job_blocking(None, "cuda:0")
    finding = first_failure_on_a_gpu(monkeypatch, lambda *args: None, raising(RuntimeError(ILLEGAL_ACCESS))).finding
    assert (finding.code, finding.location.line) == ("device-error", FIRST_LINE)


JOB = SimpleNamespace(name="a", task=Task("convert", (BF16,), Options()))
PASSED = Result.of("a", BF16, Verdict.PASSED, None)


def run_in_a_slot_that_gives(*answers):
    """Each answer is a finding, or None for a pass. Returns the row, and what the slot was asked to do."""
    asked, left = [], list(answers)

    def call(function, *args, timeout=None):
        if not function.startswith("run_job"):
            return Platform("", "", {"cuda:0": "Card"})
        asked.append(function)
        return errors_for(JOB.name, JOB.task, finding) if (finding := left.pop(0)) else [Outcome(PASSED)]

    worker = Worker(SimpleNamespace(call=call, restart=lambda: asked.append("restart")), "cuda")
    worker.start(JOB.task)
    return worker.run(JOB, None).outcomes[0].result, asked


def test_only_after_a_fault_is_a_sample_run_again_in_a_process_of_its_own():
    late, exact = Finding(Code.DEVICE_ERROR, "late"), Finding(Code.DEVICE_ERROR, "exact")
    assert run_in_a_slot_that_gives(None) == (PASSED, ["run_job"])
    row, asked = run_in_a_slot_that_gives(late, exact)
    assert (row.message, asked[:4]) == ("exact", ["run_job", "restart", "run_job_blocking", "restart"])
    assert run_in_a_slot_that_gives(late, Finding(Code.WORKER_DIED, "died"))[0].message == "late"
    row, asked = run_in_a_slot_that_gives(late, None)
    assert (row.verdict, asked[-1]) == ("passed", "restart")
    assert row.notes == ("run twice, since the device failed the first time: late",)
