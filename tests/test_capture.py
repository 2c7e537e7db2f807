"""What `capture` stores: nothing of an input's content unless asked, and never a copy that is not the model."""

import runpy
from pathlib import Path

import pytest
import torch
from builders import tree
from processes import invoke

from graphnet_cli import api


def capture(source, *flags):
    Path("mine.py").write_text(f"import torch\nfrom torch import nn\n{source}")
    return invoke("capture", "mine.py:make", "--out", "sample", *flags)


READER = """
def make():
    table = nn.Embedding(50000, 2)
    inputs = {
        "ids": torch.tensor([[101, 31337, 27182, 40961]]),
        "next_id": torch.tensor([[16180]]),
        "self_reported": torch.tensor([70.25, 1.8125, 44.5]),
        "one_hot": torch.eye(4)[[2, 0, 3]],
        "flags": torch.tensor([True, False, True, False]),
        "log_odds": torch.tensor([-0.625, -torch.inf, -7.375, -2.0]),
        "keep": torch.tensor([[1, 1, 1, 0]]),
        "bias": torch.full((3, 3), -torch.inf).triu(1),
        "odd_mask": torch.tensor([True, False, True, False]),
        "positions": torch.arange(5, 9)[None],
        "temperature": torch.tensor(0.75),
    }
    def read(ids, next_id, self_reported, one_hot, flags, log_odds, keep, bias, odd_mask, positions, temperature):
        others = self_reported, one_hot, flags, log_odds, keep, bias, odd_mask, positions, temperature
        return table(ids), table(next_id), [other * 2 for other in others]
    return read, inputs
"""


def test_only_inputs_with_no_content_are_spelled_out():
    assert capture(READER)[0] == 0
    records = {kind.name: kind for kind in runpy.run_path("sample/weight_meta.py").values() if isinstance(kind, type)}
    spelled = {name for name, record in records.items() if record.data is not None}
    assert spelled == {"L_keep_", "L_bias_", "L_odd_mask_", "L_positions_", "L_temperature_"}
    assert (records["L_ids_"].min_val, records["L_ids_"].max_val) == (101, 40961)
    written = b"".join(tree(Path("sample")).values())
    assert not any(secret in written for secret in (b"31337", b"27182", b"16180", b"70.25", b"7.375"))
    assert api.validate(api.load("sample"), device="cpu").verdict == "passed"


STATEFUL = """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        memory = torch.randn(4, 2)
        self.register_buffer("written", memory[:, 0])
        self.register_buffer("read", memory[{}])
        self.count = nn.Parameter(torch.zeros(4))
    def forward(self, x):
        self.written.add_(x)
        self.count.add_(1)
        return self.read * x + self.count
def make():
    return Model(), torch.ones(4)
"""
CHANNELS_LAST = """
def make():
    conv = nn.Conv2d(3, 4, 1).to(memory_format=torch.channels_last)
    image = torch.randn(2, 3, 5, 5).to(memory_format=torch.channels_last)
    return lambda x: conv(x).permute(0, 2, 3, 1).{}, image
"""


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (STATEFUL.format(":, 0"), "writes to L_self_buffers_written_, which shares memory with L_self_buffers_read_"),
        ("def make():\n  x = torch.ones(4)\n  return lambda a, b: a.add_(1) * b, (x[:3], x[1:])", "shares memory"),
        (CHANNELS_LAST.format("view(-1, 4)"), "relies on the strides of"),
        (CHANNELS_LAST.format("as_strided((8,), (1,))"), "gives another result"),
    ],
    ids=["buffers", "inputs", "view", "as_strided"],
)
def test_a_model_that_relies_on_its_memory_is_refused_with_the_cause(source, cause):
    status, output = capture(source, "--values")
    assert (status, cause in output, Path("sample").exists()) == (2, True, False), output


@pytest.mark.parametrize("source", [STATEFUL.format(":, 1"), CHANNELS_LAST.format("reshape(-1, 4)")], ids=range(2))
def test_one_that_does_not_comes_back_as_it_was_before_the_call(source):
    assert capture(source, "--values")[0] == 0
    torch.manual_seed(0)
    model, x = runpy.run_path("mine.py")["make"]()
    with torch.no_grad():
        torch.testing.assert_close(api.load("sample").module()(x), model(x))
