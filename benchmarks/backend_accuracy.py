"""The error of the `graphnet` backend on real weights, beside that of torch.autocast and of `.to(dtype)`.

    pip install ".[benchmarks]" && python benchmarks/backend_accuracy.py

Downloads two models from Hugging Face. The error is the relative L2 error of the logits, at the worst of three input
sizes. On a CPU all three methods accumulate half matmuls in float32, as a GPU does.
"""

import copy
from contextlib import nullcontext

import torch
import transformers
from torch._dynamo.utils import counters

from graphnet_cli.run.devices import WideAccumulation

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TEXT = (
    "A compiler turns a graph of tensor operations into kernels. When the numbers in that graph are stored in sixteen "
    "bits rather than thirty-two, the kernels move half as much memory, but every sum is rounded more coarsely. Most "
    "networks do not mind. A few do, and the only way to find out which is to run them and compare the results."
)


class Logits(torch.nn.Module):
    def __init__(self, model, **settings):
        super().__init__()
        self.model, self.settings = model, settings

    def forward(self, x):
        return self.model(x, **self.settings).logits


def language_model(name):
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return Logits(model, use_cache=False), [tokens[:, :length].clone() for length in (16, 37, 64)]


def image_model(name):
    model = transformers.AutoModelForImageClassification.from_pretrained(name, dtype=torch.float32)
    # Smooth noise, since a photograph is nearer to that than to white noise.
    coarse = torch.randn(1, 3, 14, 14, generator=torch.Generator().manual_seed(0))
    return Logits(model), [torch.nn.functional.interpolate(coarse, side, mode="bicubic") for side in (224, 256, 288)]


def accumulating_like_a_gpu():
    return WideAccumulation() if DEVICE == "cpu" else nullcontext()


def backend_under_test(graph, inputs, options):
    """The registered backend, with the emulation inside it, where Dynamo does not see it."""
    compiled = torch._dynamo.lookup_backend("graphnet")(graph, inputs, options=options)

    def run(*args):
        with accumulating_like_a_gpu():
            return compiled(*args)

    return run


def methods(model, dtype):
    half = copy.deepcopy(model).to(dtype)

    def autocast(x):
        with torch.autocast(DEVICE, dtype), accumulating_like_a_gpu():
            return model(x)

    def cast(x):
        with accumulating_like_a_gpu():
            return half(x.to(dtype) if x.is_floating_point() else x)

    return torch.compile(model, backend=backend_under_test, dynamic=True, options={"dtype": dtype}), autocast, cast


@torch.no_grad()
def main():
    print("| Model | dtype | graphnet | `torch.autocast` | `.to(dtype)` | Compilations |\n" + "| --- " * 6 + "|")
    for name, load in (("distilbert/distilgpt2", language_model), ("microsoft/resnet-50", image_model)):
        model, inputs = load(name)
        model, inputs = model.eval().to(DEVICE), [x.to(DEVICE) for x in inputs]
        expected = [model(x) for x in inputs]
        for dtype in (torch.bfloat16, torch.float16):
            torch.compiler.reset()
            counters.clear()
            errors = [
                max(((run(x).float() - y).norm() / y.norm()).item() for x, y in zip(inputs, expected, strict=True))
                for run in methods(model, dtype)
            ]
            cells = [name, str(dtype).removeprefix("torch."), *(f"{error:.2g}" for error in errors)]
            print(f"| {' | '.join(cells)} | {counters['stats']['unique_graphs']} |", flush=True)


if __name__ == "__main__":
    main()
