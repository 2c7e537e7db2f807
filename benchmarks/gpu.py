"""Run the tests that need a GPU, convert, compile and halve our samples on it, and print one table to send to us.

    python benchmarks/gpu.py        or `make test-gpu`, which installs what it needs

The first card is measured; choose another with CUDA_VISIBLE_DEVICES. The status is 1 if a test or a sample fails.
All that runs in other processes comes first, since a card in exclusive-process mode admits none once this one has it.
"""

import platform
import runpy
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import msgspec
import torch
from torch.utils._pytree import tree_map_only

from graphnet_cli import api
from graphnet_cli.batch import worker
from graphnet_cli.batch.job import Job, Task
from graphnet_cli.inputs.cases import cases_of
from graphnet_cli.inputs.typed_sample import prepare_as_recorded
from graphnet_cli.ops.contracts import CONTRACTS
from graphnet_cli.options import Options
from graphnet_cli.results import Result
from graphnet_cli.rules.loader import load_rules
from graphnet_cli.sample.folder import MODEL, Folder, read_folder
from graphnet_cli.sample.sample import arguments_of, parse_sample

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "samples"
GPU = torch.device("cuda:0")
COMPILERS = {"Inductor": "inductor", "hidet": f"{ROOT}/examples/compilers/hidet_backend.py:backend"}
REPEATS = 3  # the fastest counts, since the first also loads kernels


def describe_card():
    card = torch.cuda.get_device_properties(GPU)
    rows = {
        "Card": f"{card.name}, compute capability {card.major}.{card.minor}, {card.total_memory / 1e9:.0f} GB",
        "Software": f"torch {torch.__version__}, CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}, "
        f"Python {platform.python_version()}",
    }
    if torch.ones(2, device=GPU).sum().item() != 2:
        rows["Card"] = f"**no real GPU, since its kernels compute nothing**: {rows['Card']}"
    return rows


def run_tests():
    """Return whether the tests passed, and their rows. They get a process of their own, which a fault may spoil."""
    with TemporaryDirectory() as scratch:
        report = Path(scratch) / "tests.xml"
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-m",
            "cuda",
            "--junitxml",
            report,
            "-o",
            "junit_family=xunit1",
        ]
        status = subprocess.run(command, cwd=ROOT, check=False).returncode
        cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    passed, missed = [], []
    for case in cases:
        (missed if any(child.tag in ("failure", "error", "skipped") for child in case) else passed).append(case)
    confirmed = contracts_of(passed) - contracts_of(missed)
    doubtful = [contract.name for contract in CONTRACTS if contract.name not in confirmed]
    names = sorted({case.get("name").partition("[")[0] for case in missed})
    return status == 0, {
        "Tests passed": but(f"{len(passed)} of {len(cases)}", names),
        "Contract rows confirmed": but(f"{len(CONTRACTS) - len(doubtful)} of {len(CONTRACTS)}", doubtful),
    }


def contracts_of(cases):
    return {item.get("value") for case in cases for item in case.iterfind("properties/property[@name='contract']")}


def run_command(scratch, *arguments):
    """Return the rows of the command's report. One that cannot start has printed its reason, and has none."""
    report = scratch / "report.json"
    report.unlink(missing_ok=True)
    command = [sys.executable, "-m", "graphnet_cli", *arguments, "--device", str(GPU), "--json", report]
    subprocess.run(command, check=False)
    rows = msgspec.json.decode(report.read_bytes())["samples"] if report.exists() else []
    return msgspec.convert(rows, list[Result])


def run_commands(dtypes):
    """Return whether no sample failed, and the rows for the benchmark's values and for each compiler.

    What hidet gets wrong is a finding about hidet, so it does not count as a failure here.
    """
    with TemporaryDirectory() as folder:
        scratch, out = Path(folder), Path(folder, "half")
        flags = [word for dtype in dtypes for word in ("--dtype", dtype)]
        listed = run_command(scratch, "convert", SAMPLES, *flags, "--out", out, "--benchmark-list", scratch / "fit.txt")
        if not listed:
            sys.exit(2)  # as on a card that is too old
        compiled = {name: [] for name in COMPILERS}
        for name in COMPILERS if any(result.verdict.is_written for result in listed) else ():
            compiled[name] = run_command(scratch, "validate", out, "--against", SAMPLES, "--compiler", COMPILERS[name])
    rows = {}
    for dtype in dtypes:
        counts = Counter(result.benchmark or "not tried" for result in listed if result.dtype == dtype)
        rows[f"Benchmark's values in {dtype}"] = ", ".join(f"{count} {word}" for word, count in counts.items())
        for name, results in compiled.items():
            rows[f"{name} in {dtype}"] = describe_compiled([result for result in results if result.dtype == dtype])
    return all(result.verdict.is_written for result in listed + compiled["Inductor"]), rows


def describe_compiled(results):
    if not results:
        return "not run; the reason is printed above"
    compiled = [result for result in results if result.compiler and result.compiler.compile_seconds is not None]
    text = f"{len(compiled)} of {len(results)} compiled"
    if speedups := [result.compiler.speedup for result in compiled if result.compiler.speedup]:
        text += f", {min(speedups):.2f} to {max(speedups):.2f} times as fast as eager"
    return f"{text}; {describe_verdicts(results)}"


def halve_models(dtypes):
    """Return whether `api.half` gave a copy of each model that `samples/` was captured from, and its rows."""
    models, rows, results = runpy.run_path(str(ROOT / "examples/models.py")), {}, []
    for dtype in dtypes:
        found = []
        for name in sorted(path.parent.name for path in SAMPLES.glob(f"*/{MODEL}")):
            torch.manual_seed(0)
            model, call = models[name]()
            call = tree_map_only(torch.Tensor, lambda tensor: tensor.to(GPU), call)
            with GPU:  # the models make masks and positions that name no device
                _, result = api.half(model.eval().to(GPU), [call], dtype)
            found.append(replace(result, sample=name))
        rows[f"`api.half` in {dtype}"] = describe_verdicts(found)
        results += found
    return all(result.verdict.is_written for result in results), rows


def convert_samples(dtypes):
    """Return whether all samples were written, and their rows."""
    folders = [read_folder(path.parent) for path in sorted(SAMPLES.glob(f"*/{MODEL}"))]
    rows, results = {}, []
    for dtype in dtypes:
        task = Task("convert", (dtype,), Options(), load_rules("default"))
        found, seconds, bare_seconds = [], 0.0, 0.0
        for folder in folders:
            taken, (outcome,) = fastest(worker.run_job, Job(task, Path(folder.path).name, folder), str(GPU))
            found.append(outcome.result)
            if outcome.files:
                seconds += taken
                bare_seconds += forward_seconds(folder) + forward_seconds(Folder(folder.path, outcome.files))
        rows[f"`samples/` in {dtype}"] = describe_verdicts(found)
        rows[f"Time in {dtype}"] = f"{seconds:.2f} s, beside {bare_seconds:.3f} s for two bare forward passes of each"
        results += found
    rows["Peak memory"] = f"{max(result.peak_memory or 0 for result in results) / 1e6:.0f} MB"
    return all(result.verdict.is_written for result in results), rows


def describe_verdicts(results):
    counts = Counter(result.verdict.value for result in results)
    text = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    if errors := [result.error for result in results if result.error is not None]:
        text += f", largest error {max(errors):.2g}"
    codes = dict.fromkeys(result.code for result in results if result.code)
    named = (f"{code}: {', '.join(result.sample for result in results if result.code == code)}" for code in codes)
    return "; ".join([text, *named])


@torch.no_grad()
def forward_seconds(folder):
    """Time a sample as plain Python. These samples are our own, so they may be executed."""
    sized, scope = prepare_as_recorded(parse_sample(folder)), {}
    exec(folder.files[MODEL], scope)
    given = sized.inputs.sizes | {name: cases_of(sized, 0)[0].tensor(name, GPU) for name in sized.inputs.records}
    with GPU:  # for factories that name no device
        return fastest(scope["GraphModule"](), *(given[node.target] for node in arguments_of(sized.sample.graph)))[0]


def fastest(work, *args):
    """Return the seconds until the device has finished, and the result."""
    times = []
    for _ in range(REPEATS):
        torch.cuda.synchronize(GPU)
        start = time.perf_counter()
        result = work(*args)
        torch.cuda.synchronize(GPU)
        times.append(time.perf_counter() - start)
    return min(times), result


def but(text, exceptions):
    return f"{text}; not {', '.join(exceptions)}" if exceptions else text


def main():
    if not torch.cuda.is_available():
        return "torch sees no GPU"
    dtypes = ("bfloat16", "float16") if torch.cuda.get_device_capability(GPU) >= (8, 0) else ("float16",)
    steps = [run_commands(dtypes), run_tests()]
    rows = describe_card()
    try:
        worker.warm_up()
        steps.append(convert_samples(dtypes))
        steps.append(halve_models(dtypes))
    finally:  # what is known before a fault is worth sending too
        rows |= {name: text for _, found in steps for name, text in found.items()}
        print("\n| `make test-gpu` | |\n| --- | --- |", *(f"| {name} | {rows[name]} |" for name in rows), sep="\n")
    return not all(has_passed for has_passed, _ in steps)


if __name__ == "__main__":
    sys.exit(main())
