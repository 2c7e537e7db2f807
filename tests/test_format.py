"""Reading and writing the sample format."""

import hashlib
import json

import pytest
import torch
from builders import (
    BF16,
    FIRST_LINE,
    FP16,
    PLAIN,
    W,
    X,
    convert,
    converted,
    edited,
    files,
    parse,
    run_with_python,
    size,
    tensor,
)

from graphnet_cli.sample.model_printer import print_model

CONSTRUCTS = {
    "aliases and frees": "a = x\nx = None\ny = a @ w;  a = w = None\nreturn (y,)",
    "negative base": "n = torch.arange(4)\ny = (-2) ** n\nz = -2 ** n\nreturn (y, z, x @ w)",
    "in-place operators": "h = x @ w\ng = h\ng += x\ng *= 2\ng /= 3\ng -= 1\nreturn (h,)",
    "in-place on a size": "n = x.size(0)\nm = n\nm += 1\nreturn (x[:n] * m,)",
    "subscript writes": "h = x @ w\nh[slice(None, 2, None), Ellipsis] = 0\nh[3] += x[0]\nreturn (h,)",
    "attributes": "h = x @ w.T\nz = torch.zeros(h.shape, device=h.device, dtype=h.dtype)\nreturn (h + z,)",
    "comparisons": "m = ~(x > 0) & (x != 1)\nn = m.__or__(x.__eq__(2))\nreturn (x.masked_fill(n, -inf).exp(),)",
    "private spellings": "h = torch._C._nn.linear(x, w, None)\ny = torch.functional.einsum('ab,bc->ac', h, w)\n"
    "i = torch.arange(2)\nreturn (torch.ops.aten.index(y, [i]), torch.ops.aten.add.Tensor(y, h))",
    "unpacking": "a, b = (x @ w).chunk(2)\nreturn (a * b,)",
    "named results": "top = torch.max(x @ w, 1)\nreturn (top.values, top[0])",
    "scalars leave tensors": "e = torch.tensor(0.5)\nn = torch.ops.aten._local_scalar_dense(e)\n"
    "return (x * n * e.item(),)",
    "shapes from data": "kept = x[torch.arange(4) > 1]\nn = torch.ops.aten.sym_size.int(kept, 0)\n"
    "torch._check(n >= 0)\ntorch.ops.aten._assert_scalar.default(n <= 4, 'n')\n"
    "return (kept @ w, torch.ones((torch.sym_sum([1, n]),)))",
    "harmless calls": "a = torch._C._log_api_usage_once('x')\nb = torch.autograd.function.FunctionCtx()\n"
    "return (x @ w,)",
    "autocast": "c = torch.amp.autocast_mode._enter_autocast('cpu', None, False, None)\nh = x @ w\n"
    "d = torch.amp.autocast_mode._exit_autocast(c)\nreturn (h,)",
    "vmap": "a = torch._functorch.predispatch._vmap_increment_nesting(4, 'error')\n"
    "row = torch._functorch.predispatch._add_batch_dim(x, 0, 1)\ny = row @ w\n"
    "z = torch._C._functorch._remove_batch_dim(y, 1, 4, 0)\nb = torch._C._functorch._vmap_decrement_nesting()\n"
    "return (z + x,)",
}


@pytest.mark.parametrize("body", CONSTRUCTS.values(), ids=CONSTRUCTS)
def test_a_printed_graph_means_what_its_source_meant(body):
    sample, inputs = files(body), {"x": torch.randn(4, 16), "w": torch.randn(16, 16)}
    printed = sample | {"model.py": print_model(parse(sample).graph).encode()}
    torch.testing.assert_close(run_with_python(printed, inputs), run_with_python(sample, inputs), rtol=0, atol=0)
    assert print_model(parse(printed).graph).encode() == printed["model.py"]


@pytest.mark.parametrize("dtype", [BF16, FP16])
@pytest.mark.parametrize("body", CONSTRUCTS.values(), ids=CONSTRUCTS)
def test_every_construct_converts_and_runs_under_python(body, dtype):
    written = converted(files(body), dtype).files()
    inputs = {"x": torch.randn(4, 16), "w": torch.randn(16, 16) / 4}
    low = {name: inputs[name].to(record.dtype) for name, record in parse(written).records.items()}
    for got, expected in zip(run_with_python(written, low), run_with_python(files(body), inputs), strict=True):
        torch.testing.assert_close(got.float(), expected.float(), rtol=0.1, atol=0.1)


def test_nodes_know_their_lines():
    lines = {node.name: node.meta["location"].line for node in parse(PLAIN).graph.nodes}
    assert (lines["h"], lines["y"]) == (FIRST_LINE, FIRST_LINE + 1)


def test_names_devices_statistics_and_unknown_keys_are_kept():
    sample = files(
        "z = torch.zeros(16, device=device(type='cuda', index=0))\ny = (L_X_ @ input + z).to('cuda:0')\nreturn (y,)",
        s0=size(4),
        L_X_=X | {"device": "cuda:0", "min_val": -3, "original_name": "a.b"},
        input=W,
    )
    sample |= {"graph_net.json": b'{"framework": "torch", "mine": [1]}', "notes.txt": b"\xff kept"}
    written = converted(sample).files()
    before, after = parse(sample).records, parse(written).records
    assert list(after) == ["s0", "L_X_", "input"]
    assert after["L_X_"].fields == before["L_X_"].fields | {"dtype": "torch.bfloat16"}
    assert after["s0"].fields == before["s0"].fields
    for text in ("s0: torch.SymInt", "L_X_: torch.Tensor", " input:", 'device(type="cuda", index=0)', '"cuda:0"'):
        assert text in written["model.py"].decode()
    assert written["notes.txt"] == b"\xff kept"
    assert written["graph_hash.txt"].decode() == hashlib.sha256(written["model.py"]).hexdigest()
    assert json.loads(written["graph_net.json"]) == {
        "framework": "torch",
        "mine": [1],
        "dtype_generalization_target_dtype": BF16,
        "dtype_generalization_precision": BF16,
        "dtype_generalization_generated": True,
    }


def test_records_stay_in_the_meta_file_they_came_from():
    first, second = PLAIN["weight_meta.py"].split(b"class Meta_w")
    written = converted(PLAIN | {"input_meta.py": first, "weight_meta.py": b"class Meta_w" + second}).files()
    assert parse(written).meta_files == {"weight_meta.py": ["w"], "input_meta.py": ["x"]}


def test_non_finite_statistics_survive():
    sample = edited(files("return (x @ w,)", x=tensor(4, 16, mean=7.5), w=W), "7.5", 'float("nan")', "weight_meta.py")
    assert b'mean = float("nan")' in converted(sample, check="static").files()["weight_meta.py"]


def test_a_failure_inside_scopes_leaves_no_global_state():
    body = """
        off = torch._C._set_grad_enabled(False)
        on = torch.amp.autocast_mode._enter_autocast("cpu", torch.bfloat16, True, None)
        level = torch._C._functorch._vmap_increment_nesting(4, "error")
        y = x.index_select(0, torch.tensor([99]))
        return (y,)
    """
    assert convert(files(body)).result.code == "original-crashes"
    assert torch.is_grad_enabled()
    assert not torch.is_autocast_enabled("cpu")
    assert torch._C._functorch.maybe_current_level() is None
