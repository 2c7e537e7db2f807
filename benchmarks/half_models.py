"""`api.half` on trained weights, with `tolerance="autocast"`, beside torch.autocast.

    pip install ".[benchmarks]" && python benchmarks/half_models.py [PART_OF_A_NAME ...]    # needs espeak-ng
    python benchmarks/half_models.py --shipped    # `generate` and `torch.export` on the copies
    python benchmarks/half_models.py --memory     # what each further example costs

Each model has its first input for an example, and the errors are the worst on its other inputs. Texts are timed at 128
tokens. On a CPU both ways add up half matmuls in float32, as a GPU does.
"""

import argparse
import ctypes
import gc
import re
import warnings
from functools import partial
from pathlib import Path

import public_models
import torch
import transformers
from beside_autocast import (
    CLOCK,
    DTYPES,
    autocast,
    error_cells,
    like_a_gpu,
    print_header,
    print_row,
    time_ratio,
    within,
    worst_error,
)
from public_models import DEVICE

from graphnet_cli import api

PROMPTS = (
    "Translate to French: My sister keeps bees on the roof of her house.",
    "Answer the question: Which planet is nearest to the sun?",
    "Summarize: The council met on Monday and voted to close the old bridge until its rusted beams are replaced.",
)


def with_added_memory(work):
    """Return what `work` returns, and the most bytes that it adds to the process, or to the GPU."""
    gc.collect()
    if DEVICE == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        return work(), torch.cuda.max_memory_allocated() - before

    def peak():
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed before would hide some
    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    return work(), peak() - before


def at_128_tokens(call):
    """An image or a sound stays as it is."""
    return call | {"input_ids": call["input_ids"].repeat(1, 128)[:, :128].contiguous()} if "input_ids" in call else call


def measure(model, calls, expected, dtype, metric, arguments):
    began = CLOCK()
    (half, row), added = with_added_memory(lambda: api.half(model, calls[:1], dtype, "autocast", metric))
    costs = [f"{1 + added / row.original_bytes:.1f}", f"{CLOCK() - began:.0f}"]
    theirs = within(like_a_gpu, autocast(model, dtype))
    if half is None:
        return [f"{worst_error(theirs, calls[1:], expected):.2g}", f"failed: {row.message}", *"----", *costs]
    ours = within(like_a_gpu, half)
    errors = error_cells(*(worst_error(run, calls[1:], expected) for run in (theirs, ours)))
    timed = (half, autocast(model, dtype)) if arguments.native else (ours, theirs)
    ratio = time_ratio(*timed, at_128_tokens(calls[0]), arguments.rounds)
    return [*errors, f"{row.bytes / row.original_bytes:.2f}", f"{row.low_flops:.0%}", f"{ratio:.2f}", *costs]


def generates(name):
    """Halve the model in float16 with the default tolerance, and compare the tokens that it generates."""
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32).eval().to(DEVICE)
    calls = [{key: x.to(DEVICE) for key, x in call.items()} for call in public_models.texts_with_answers(name)]
    half, row = api.half(model, calls[:1], "fp16")
    error = worst_error(within(like_a_gpu, half), calls[1:], [model(**call) for call in calls[1:]])
    prompts = transformers.AutoTokenizer.from_pretrained(name)(PROMPTS, padding=True, return_tensors="pt").to(DEVICE)
    tokens = model.generate(**prompts, max_new_tokens=20)
    is_same = torch.equal(within(like_a_gpu, half.generate)(**prompts, max_new_tokens=20), tokens)
    print(
        f"{name}: a {type(half).__name__} of {row.bytes / row.original_bytes:.2f} of the size, with an error of "
        f"{error:.2g} on other texts; the same {tokens[:, 1:].count_nonzero()} tokens: {is_same}"
    )


def reranks(name):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32).eval().to(DEVICE)
    passages = [" ".join(text.split()[: 8 + at]) for text in public_models.TEXTS for at in range(10)]
    pairs = [("How long is the dough kneaded?", passage) for passage in passages]
    call = transformers.AutoTokenizer.from_pretrained(name)(pairs, padding=True, return_tensors="pt").to(DEVICE)
    half, _ = api.half(model, [call], "bf16")
    counts = [
        len(within(like_a_gpu, run)(**call).logits.unique()) for run in (model, half, autocast(model, torch.bfloat16))
    ]
    print(
        "{}: of 40 scores, {} are distinct in float32, {} in the bfloat16 copy and {} under autocast".format(
            name, *counts
        )
    )


def exports(name):
    model, calls = public_models.load(name, is_wrapped=False)
    half, _ = api.half(model, calls[:1], "fp16")
    length = {"input_ids": {1: torch.export.Dim("length", max=512)}}
    program = torch.export.export(half, (), calls[0], dynamic_shapes=length).run_decompositions().module()
    error = worst_error(within(like_a_gpu, program), calls[1:], [model(**call) for call in calls[1:]])
    first, *others = (call["input_ids"].shape[1] for call in calls)
    print(f"{name}: exported at a length of {first}, with an error of {error:.2g} at {others}")


def memory_per_example():
    model = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.Linear(64, 50_000)).to(DEVICE)
    calls = [torch.randn(128, 16, device=DEVICE) for _ in range(12)]
    few, many = (with_added_memory(partial(api.half, model, calls[:count], "fp16"))[1] for count in (4, 12))
    print(f"each example whose result has {model(calls[0]).nbytes / 1e6:.0f} MB adds {(many - few) / 8e6:.0f} MB")


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("only", nargs="*", default=[""])
    parser.add_argument("--rounds", type=int, default=5, help="of timing, for each row")
    parser.add_argument("--shipped", action="store_true")
    parser.add_argument("--native", action="store_true", help="time a CPU's own half kernels, however slow")
    parser.add_argument("--memory", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.shipped:
        generates("google/flan-t5-small")
        generates("google/flan-t5-base")
        reranks("cross-encoder/ms-marco-MiniLM-L6-v2")
        exports("sentence-transformers/all-MiniLM-L6-v2")
        return
    api.half(torch.nn.Linear(2, 2), [torch.ones(2)], "bf16")  # so that no row counts torch's late imports
    if arguments.memory:
        memory_per_example()
        return
    figures = ("Error / autocast", "Size", "Low FLOPs", "Time / autocast", "Peak memory", "Seconds")
    print_header("Model", "dtype", "autocast", "`api.half`", *figures)
    for name in public_models.MODELS | public_models.DETECTORS:
        if any(part in name for part in arguments.only):
            model, calls = public_models.load(name)
            expected = [model(**call) for call in calls[1:]]
            metric = public_models.error_of if name in public_models.DETECTORS else None
            for label, dtype in DTYPES.items():
                cells = measure(model, calls, expected, dtype, metric, arguments)
                print_row(name.partition("/")[2], label, *cells)


if __name__ == "__main__":
    main()
