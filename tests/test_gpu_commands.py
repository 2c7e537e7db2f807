"""The benchmark's values and a compiler, on a GPU."""

from pathlib import Path

import pytest
import torch
from builders import W, X, files, graphnet, rows, save, tensor

pytestmark = [pytest.mark.cuda, pytest.mark.usefixtures("room_for_a_process")]


def test_a_conversion_is_tried_on_the_benchmarks_values_and_compiled():
    """Its results are an index and a constant. Where kernels compute nothing, any other never reaches a compiler."""
    winner = tensor(16, data=[50.0 * (at == 3) for at in range(16)])
    save(Path("in/a"), files("h = x @ w + b\nreturn (h.argmax(-1), b * 2)", x=X, w=W, b=winner))
    flags = ("--device", "cuda", "--json", "report.json")
    done = graphnet("convert", "in", "--dtype", "fp16", "--out", "half", "--benchmark-list", "fit.txt", *flags)
    (row,) = rows("report.json")
    computes = torch.ones(2, device="cuda").sum().item() == 2
    assert (row["evidence"], row["benchmark"]) == ("cuda", "fit" if computes else "no-reference"), done
    done = graphnet("validate", "half", "--against", "in", "--compiler", "aot_eager", *flags)
    (row,) = rows("report.json")
    assert (row["verdict"], row["evidence"], row["compiler"]["speedup"] > 0) == ("passed", "cuda", True), done
