"""The time of one call beside torch.autocast's, at sizes so small that Python's share shows. The kernels are native.

pip install ".[benchmarks]" && python benchmarks/overhead.py
python benchmarks/overhead.py --decoding    # distilgpt2's warm `generate` through the backend
"""

import copy
import sys

import torch
import transformers
from beside_autocast import DTYPES, autocast, print_header, print_row, time_ratio
from public_models import DEVICE, TEXTS

from graphnet_cli import api


def models():
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 4, "num_attention_heads": 4}
    ids = {"input_ids": torch.randint(100, (1, 4), device=DEVICE)}
    yield (
        "BERT, 4 layers of 64, 4 tokens",
        transformers.BertModel(transformers.BertConfig(vocab_size=100, **sizes)),
        ids,
    )
    llama = transformers.LlamaConfig(vocab_size=100, use_cache=False, **sizes)
    yield "Llama, 4 layers of 64, 4 tokens", transformers.LlamaForCausalLM(llama), ids
    layers = [layer for _ in range(3) for layer in (torch.nn.Linear(64, 64), torch.nn.ReLU())]
    yield "3 linear layers of 64, 4 rows", torch.nn.Sequential(*layers), {"input": torch.randn(4, 64, device=DEVICE)}


def compiled(model, **options):
    return torch.compile(model, backend="graphnet", options=options)


def decoding():
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval().to(DEVICE)
    call = transformers.AutoTokenizer.from_pretrained(name)(TEXTS[1], return_tensors="pt").to(DEVICE)
    call = {**call, "max_new_tokens": 32, "min_new_tokens": 32, "do_sample": False}
    print_header("dtype", "Time / autocast", "Time / float32")
    for label, dtype in DTYPES.items():
        torch.compiler.reset()
        (ours := copy.deepcopy(model)).compile(backend="graphnet", dynamic=True, options={"dtype": dtype})
        ours.generate(**call)
        others = autocast(model.generate, dtype), model.generate
        print_row(label, *(f"{time_ratio(ours.generate, other, call, rounds=3):.2f}" for other in others))


@torch.no_grad()
def main():
    print_header("Model", "dtype", "Backend", 'With `check="once"`', "`api.half`")
    for name, model, call in models():
        model.eval().to(DEVICE)
        for label, dtype in DTYPES.items():
            torch.compiler.reset()
            ways = (
                compiled(model, dtype=dtype),
                compiled(model, dtype=dtype, check="once"),
                api.half(model, [call], dtype)[0],
            )
            for run in ways:
                run(**call)
            ratios = (time_ratio(run, autocast(model, dtype), call, rounds=15, repeats=10) for run in ways)
            print_row(name, label, *(f"{ratio:.2f}" for ratio in ratios))


if __name__ == "__main__":
    decoding() if "--decoding" in sys.argv else main()
