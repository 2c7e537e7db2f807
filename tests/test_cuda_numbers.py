"""Where CUDA computes other numbers than a CPU, or dies where a CPU raises. Each is emulated here."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import torch
from builders import (
    BF16,
    FP16,
    W,
    X,
    convert,
    converted,
    edited,
    files,
    gpu_computes,
    parse,
    rows_on_the_gpu,
    rules_file,
    run_with_python,
    skip_unless_the_gpu_computes,
    tensor,
    validate,
    wide,
)
from live_models import error
from torch import nn
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from graphnet_cli import api
from graphnet_cli.model.half import weight
from graphnet_cli.run import indices, interpreter
from graphnet_cli.run.tf32 import without_tf32

EDGES = [0.0, 1.0, 0.0, 1.0, -4.0, 1.0, 0.0, 1.0, 0.0]


def edge_filter(level):
    """A zero-mean filter on inputs far from zero, and then a matmul that has most of the FLOPs."""
    return files(
        "edges = F.conv2d(x, k)\ny = edges.flatten(1) @ w\nreturn (y,)",
        x=tensor(4, 1, 10, 10, mean=level, std=0.3),
        k=tensor(1, 1, 3, 3, data=EDGES),
        w=tensor(64, 64, std=0.1),
    )


@pytest.mark.parametrize("dtype", [BF16, FP16])
def test_a_cure_that_tf32_undoes_is_written_and_names_the_setting(dtype):
    conversion = convert(edge_filter(300.0), dtype)
    row = conversion.result
    assert (row.verdict, row.code, row.op) == ("unverified", "needs-full-float32", "conv2d")
    assert "allow_tf32 = False" in row.help
    assert "edges" in wide(conversion)
    assert conversion.check.without_tf32 < 0.01 < row.error
    assert validate(conversion.files(), edge_filter(300.0)).code == "needs-full-float32"


def test_a_cure_that_holds_in_tf32_passes():
    conversion = convert(edge_filter(30.0), BF16)
    assert conversion.result.verdict == "passed"
    assert "edges" in wide(conversion)


def test_an_rnn_in_float32_is_judged_in_tf32(tmp_path):
    sample = files(
        "out = torch.lstm(x, (h, h), [i, r], False, 1, 0.0, False, False, True)\ny = out[0] @ w\nreturn (y,)",
        x=tensor(4, 6, 2, mean=1000.0),
        h=tensor(1, 4, 4, std=0.1),
        i=tensor(16, 2, data=[sign * (1 + row / 16) for row in range(16) for sign in (1, -1)]),
        r=tensor(16, 4, std=0.1),
        w=tensor(4, 256),
    )
    rules = rules_file(tmp_path, "fp32_only_functions: [lstm]\n")
    assert convert(sample, FP16, rules).result.code == "needs-full-float32"
    assert torch.backends.mkldnn.enabled


def test_tf32_stays_off_until_the_last_thread_has_left():
    both_inside, first_has_left = Barrier(2), Barrier(2)

    def first():
        with without_tf32:
            both_inside.wait()
        first_has_left.wait()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(first)
        with without_tf32:
            both_inside.wait()
            first_has_left.wait()
            assert not torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.allow_tf32


class FindsEdges(nn.Module):
    def __init__(self):
        super().__init__()
        self.edges, self.head = nn.Conv2d(1, 1, 3, bias=False), nn.Linear(64, 64)
        self.edges.weight.data = torch.tensor(EDGES).view(1, 1, 3, 3)

    def forward(self, x):
        return self.head(self.edges(x).flatten(1))


def switch_at_each_convolution(run, x):
    """The kernel itself is replaced, since a mode would make a compiled model run eagerly."""
    seen = []

    def convolution(*args):
        seen.append(torch.backends.cudnn.allow_tf32)
        return torch.ops.aten._convolution(*args, False, False, False, False)

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("convolution", convolution, "CPU")
        return run(x), seen


@pytest.mark.filterwarnings("ignore:.*Warning only once")
@pytest.mark.parametrize("route", ["backend", "half", "compiled half"])
def test_a_users_model_runs_its_float32_convolution_without_tf32(route, monkeypatch):
    monkeypatch.setattr(weight, "_WITH_TF32", ("cpu",))
    torch.compiler.reset()
    model, x = FindsEdges().eval(), 300 + 0.3 * torch.randn(4, 1, 10, 10)
    with torch.no_grad():
        if route == "backend":
            run = torch.compile(model, backend="graphnet", options={"dtype": "fp16", "strict": True})
        else:
            half, result = api.half(model, [x], "fp16")
            assert result.verdict == "passed"
            run = pickle.loads(pickle.dumps(half)) if route == "half" else torch.compile(half, backend="aot_eager")
        run(x)
        actual, switches = switch_at_each_convolution(run, x)
        assert 0 < error(actual, model(x)) < 0.01
    assert switches == [False]
    assert torch.backends.cudnn.allow_tf32


PADDED = files(
    """
    mask = torch.zeros(2, 1, 8, 8).masked_fill(padding, -3.4028234663852886e38)
    q = F.linear(x, w).view(2, 8, 2, 16).transpose(1, 2)
    y = F.scaled_dot_product_attention(q, q, q, attn_mask=mask)
    return (y,)
    """,
    x=tensor(2, 8, 32),
    w=tensor(32, 32, std=0.2),
    padding=tensor(8, 8, dtype="bool", data=[row < 3 or column < 3 for row in range(8) for column in range(8)]),
)


@pytest.mark.parametrize("empties_rows", [False, True])
def test_a_row_that_is_masked_throughout_holds_whether_it_gives_zeros_or_an_average(empties_rows, monkeypatch):
    assert convert(PADDED, repair=False).result.code == "inaccurate"
    conversion, attention = convert(PADDED), functional.scaled_dot_product_attention
    assert conversion.result.verdict == "passed"

    def as_on_cuda(q, k, v, attn_mask):
        overflows = (attn_mask.float() * math.log2(math.e)).isinf()
        return attention(q, k, v, attn_mask.masked_fill(overflows & empties_rows, -math.inf))

    written, padding = conversion.files(), torch.zeros(8, 8, dtype=torch.bool)
    padding[:3] = padding[:, :3] = True
    x, w = torch.randn(2, 8, 32), torch.randn(32, 32) / 5
    monkeypatch.setattr(functional, "scaled_dot_product_attention", as_on_cuda)
    (expected,) = run_with_python(PADDED, {"x": x, "w": w, "padding": padding})
    (actual,) = run_with_python(written, {"x": x.bfloat16(), "w": w.bfloat16(), "padding": padding})
    assert error(actual.float(), expected) < 0.02


def test_a_mask_that_leaves_every_row_something_costs_nothing():
    sample = edited(PADDED, "(padding,", "(padding[-1],")
    assert "y" not in wide(converted(sample))


class DeviceAsserts(TorchDispatchMode):
    """An index out of range is no exception on a GPU, but the end of the device."""

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        try:
            return kernel(*args, **kwargs or {})
        except (IndexError, RuntimeError) as problem:
            if "out of" in str(problem):
                pytest.fail(f"device-side assert in {kernel}")
            raise


@pytest.fixture
def guarded(monkeypatch):
    monkeypatch.setattr(indices, "GUARDED_DEVICES", ("cpu",))


LOOKS_UP = files(
    """
    loud = x @ w
    unit = loud / loud.abs().amax()
    at = (unit.abs() * 0.5).long()
    y = (table[at].sum(1) + unit) @ u
    return (y,)
    """,
    x=tensor(4, 16, std=300.0),
    w=tensor(16, 16, std=300.0),
    table=tensor(3, 16),
    u=tensor(16, 64),
)


def test_a_nan_that_becomes_an_index_is_cured_and_never_reaches_the_device(guarded, readings):
    with DeviceAsserts():
        assert convert(LOOKS_UP, FP16, repair=False).result.code in ("non-finite", "out-of-range-when-drawn")
        assert convert(LOOKS_UP, FP16).result.verdict == "passed"


def test_a_clamped_index_gives_the_verdict_that_a_cpu_gives(guarded, readings):
    last = tensor(4, data=[255.9] * 4)  # 256 in bfloat16
    sample = files("y = table[at.long()]\nreturn (y,)", at=last, table=tensor(256, 16))
    wrong = edited(sample, "at.long()", "at.bfloat16().long()")
    with DeviceAsserts():
        assert validate(wrong, sample).code == "crash"
        assert validate(wrong, wrong).code == "original-crashes"


class LooksUp(nn.Module):
    def __init__(self):
        super().__init__()
        self.loud, self.table, self.head = nn.Linear(16, 16), nn.Embedding(3, 16), nn.Linear(16, 64)

    def forward(self, x):
        unit = functional.normalize(self.loud(x))
        return self.head(self.table((unit.abs() / 2).long()).sum(1) + unit)


def test_the_trials_of_api_half_are_guarded_too(guarded):
    with DeviceAsserts():
        assert api.half(LooksUp().eval(), [1e6 * torch.randn(4, 16)], "fp16")[1].verdict == "passed"


@pytest.mark.parametrize(
    "call",
    [
        lambda x, i: x[i],
        lambda x, i: x[:, i],
        lambda x, i: x.view(2, 2, 4)[torch.eye(2, dtype=torch.bool), i],
        lambda x, i: x.clone().index_put_((i,), torch.ones(4)),
        lambda x, i: x.gather(1, i[None]),
        lambda x, i: x.scatter_add(0, i[None], x),
        lambda x, i: x.index_select(1, i),
        lambda x, i: x.index_add(0, i, x[:2]),
        lambda x, i: x.index_fill(0, i, 1.0),
        lambda x, i: x[0].take(i),
        lambda x, i: functional.embedding(i, x),
        lambda x, i: functional.embedding_bag(i[None], x),
        lambda x, i: functional.cross_entropy(x[:2], i),
    ],
)
@pytest.mark.parametrize("index", [3, 4, -(2**63)])
def test_every_kind_of_look_up_is_guarded(call, index):
    x, i = torch.randn(4, 4), torch.tensor([0, index])
    with indices.IndexGuard() as guard:
        result = call(x, i)
    assert any(guard.flags) == (index != 3)
    assert index != 3 or torch.equal(result, call(x, i))


def test_sampling_from_nan_is_guarded():
    with indices.IndexGuard() as guard:
        torch.full((2, 4), math.nan).multinomial(1)
    assert any(guard.flags)


@pytest.mark.parametrize(("scale", "code"), [(1.0, None), (1e-4, "graph-changed")])
def test_kernels_that_are_not_repeatable_neither_fail_a_mask_nor_hide_a_changed_value(scale, code, monkeypatch):
    def masked_with(constant):
        body = f"s = (x @ w).masked_fill(m, {constant})\nt = s * {scale}\np = t.softmax(-1)\ny = p @ w\nreturn (y,)"
        return files(body, x=X, w=W, m=tensor(16, dtype="bool"))

    def in_no_fixed_order(node, *rest):
        result = invoke(node, *rest)
        return result * (1 + 1e-7 * torch.randn_like(result)) if node.name == "y" else result

    invoke = interpreter.invoke
    monkeypatch.setattr(interpreter, "invoke", in_no_fixed_order)
    assert validate(masked_with(-32752.0), masked_with(-1e9)).code == code


@pytest.mark.cuda
def test_on_a_gpu_a_nan_that_becomes_an_index_leaves_the_device_working():
    codes = [row.code for row in rows_on_the_gpu(parse(LOOKS_UP))]
    assert codes == [None if gpu_computes() else "no-signal"] * 2


@pytest.mark.cuda
@pytest.mark.parametrize("wrap", [lambda half: half, lambda half: torch.compile(half, backend="eager")])
def test_on_a_gpu_a_convolution_that_is_kept_in_float32_has_all_its_digits(wrap, tmp_path):
    rules = rules_file(tmp_path, "overrides: [{module: edges, precision: float32}]\n")
    model, x = FindsEdges().eval(), 300 + 0.3 * torch.randn(4, 1, 10, 10)
    with torch.no_grad():
        actual = wrap(api.half(model, [], "fp16", rules=rules)[0].cuda())(x.cuda())
        assert actual.dtype == torch.float32
        skip_unless_the_gpu_computes()
        assert error(actual.cpu(), model(x)) < 0.01
