"""Run the tests that need a GPU, convert `samples/` on it, and print one table that can be sent to us.

    python benchmarks/gpu.py        or `make test-gpu`, which installs what it needs

The first card is measured; choose another with CUDA_VISIBLE_DEVICES. The status is 1 if a test or a sample fails.
"""

import platform
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import torch

from graphnet_cli.batch import worker
from graphnet_cli.batch.job import Job, Task
from graphnet_cli.inputs.cases import cases_of
from graphnet_cli.inputs.typed_sample import prepare_as_recorded
from graphnet_cli.ops.contracts import CONTRACTS
from graphnet_cli.options import Options
from graphnet_cli.rules.loader import load_rules
from graphnet_cli.sample.folder import MODEL, Folder, read_folder
from graphnet_cli.sample.sample import arguments_of, parse_sample

ROOT = Path(__file__).parent.parent
GPU = torch.device("cuda:0")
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
    """Whether they passed, and their rows. In a process of their own, which a fault of the device may spoil."""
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


def convert_samples():
    """Whether all were written, and their rows."""
    dtypes = ("bfloat16", "float16") if torch.cuda.is_bf16_supported(including_emulation=False) else ("float16",)
    folders = [read_folder(path.parent) for path in sorted((ROOT / "samples").glob(f"*/{MODEL}"))]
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
    return "; ".join([text, *(f"{result.sample}: {result.code}" for result in results if result.code)])


@torch.no_grad()
def forward_seconds(folder):
    """As plain Python. These samples are our own, so they may be executed."""
    sized, scope = prepare_as_recorded(parse_sample(folder)), {}
    exec(folder.files[MODEL], scope)
    given = sized.inputs.sizes | {name: cases_of(sized, 0)[0].tensor(name, GPU) for name in sized.inputs.records}
    with GPU:  # for factories that name no device
        return fastest(scope["GraphModule"](), *(given[node.target] for node in arguments_of(sized.sample.graph)))[0]


def fastest(work, *args):
    """The seconds until the device has finished, and the result."""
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
    rows = describe_card()
    tests_pass, test_rows = run_tests()
    rows |= test_rows
    try:
        worker.warm_up()
        samples_pass, sample_rows = convert_samples()
        rows |= sample_rows
    finally:  # what is known before a fault is worth sending too
        print("\n| `make test-gpu` | |\n| --- | --- |", *(f"| {name} | {rows[name]} |" for name in rows), sep="\n")
    return not (tests_pass and samples_pass)


if __name__ == "__main__":
    sys.exit(main())
