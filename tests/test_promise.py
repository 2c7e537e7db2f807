"""The promise itself: what has `passed`, run by plain Python, is within the tolerance on every output,
has no ruined column, and makes the original's changes to its arguments.

Nothing of the checker is used but its draws, since the promise is about those.
"""

import torch
from builders import BF16, CPU, FP16, convert, files, parse, run_with_python, tensor
from hypothesis import event, given, settings
from hypothesis import strategies as st

from graphnet_cli.inputs.cases import cases_of

TOLERANCE = {BF16: 0.05, FP16: 0.01}
# Each takes and gives 4 x 4 tensors.
STEPS = [
    "{n} = {a} @ {b}",
    "{n} = F.linear({a}, w)",
    "{n} = {a} + {b}",
    "{n} = {a} - {b}",
    "{n} = {a} * {b}",
    "{n} = {a} / ({b}.abs() + 1e-7)",
    "{n} = {a} * 3e4",
    "{n} = {a} * 1e-7",
    "{n} = {a} + 2000",
    "{n} = (1 - {a}.sigmoid() + 1e-9).log()",
    "{n} = {a}.softmax(-1)",
    "{n} = F.layer_norm({a}, (4,))",
    "{n} = ids.float()",
    "{n} = torch.cat([ids[:2], {a}[2:]])",
    "{n} = torch.where({a} > {b}, {b}, -1e5)",
    "{n} = {a}.masked_fill({b} < 0, -1e9).softmax(-1)",
    "{n} = {a}.gather(1, {b}.argsort(1))",
    "{n} = {a}.topk(4)[1] * 1.0",
    "{n} = {a}.floor()",
    "{n} = {a}.clone().add_({b})",
    "{n} = u.copy_({a}.clone())",
    "{n} = {a};  {n}[1:3] *= 0.5",
]


@st.composite
def samples(draw):
    names, lines = ["x", "u", "h"], ["h = x @ w"]
    for index in range(draw(st.integers(1, 5))):
        a, b = (draw(st.sampled_from(names[-3:])) for _ in range(2))
        lines.append(draw(st.sampled_from(STEPS)).format(n=f"v{index}", a=a, b=b))
        names.append(f"v{index}")
    x, u = (tensor(4, 4, std=draw(st.sampled_from([1.0, 1e-5, 300.0, 1e5]))) for _ in range(2))
    ids = tensor(4, 4, dtype="int64", mean=None, std=None, max_val=draw(st.sampled_from([9, 70_000])))
    body = "\n".join([*lines, f"return ({names[-1]}, {draw(st.sampled_from(names))})"])
    return files(body, x=x, w=tensor(4, 4, std=0.5), u=u, ids=ids)


def draws(conversion):
    names = conversion.original.inputs.records
    return ({name: case.tensor(name, CPU) for name in names} for case in cases_of(conversion.original, 0))


def results(sample, tensors):
    """The outputs, and the arguments that the run has changed."""
    given = {name: tensors[name].to(record.dtype, copy=True) for name, record in parse(sample).records.items()}
    before = {name: value._version for name, value in given.items()}
    outputs = run_with_python(sample, given)
    return [*outputs, *(value for name, value in given.items() if value._version != before[name])]


@settings(max_examples=settings().max_examples * 2 // 3)
@given(samples(), st.sampled_from([BF16, FP16]), st.booleans())
def test_what_has_passed_is_within_the_tolerance(sample, dtype, repair):
    conversion = convert(sample, dtype, repair=repair)
    event(conversion.result.verdict)
    if conversion.result.verdict != "passed":
        return
    assert conversion.result.error <= TOLERANCE[dtype]
    for tensors in draws(conversion):
        for want, got in zip(results(sample, tensors), results(conversion.files(), tensors), strict=True):
            is_number = want.abs() < 1e30
            distance = (want.double() - got.double())[is_number].norm()
            assert distance <= TOLERANCE[dtype] * want.double()[is_number].norm(), conversion.files()["model.py"]
            assert torch.equal(want[~is_number].sign(), got[~is_number].sign().to(want.dtype))


# Each gives one column of 16 rows from `h`, the result of a matmul.
COLUMNS = ["{h} * 640", "{h} * 1e-3", "1 - ({h} + 6).sigmoid()", "({h} + 8).sigmoid()", "{h} + 900", "{h}.tanh()"]
STATE_STEPS = [
    "s.mul_(1 - {rate}).add_(h, alpha={rate})",
    "s.add_(h * {rate})",
    "s.lerp_(h, {rate})",
    "s[8:] += h[8:] * {rate}",
]


@settings(max_examples=settings().max_examples // 5)
@given(st.lists(st.sampled_from(COLUMNS), min_size=2, max_size=4), st.sampled_from([BF16, FP16]), st.booleans())
def test_what_has_passed_has_no_ruined_column(columns, dtype, repair):
    joined = ", ".join(column.format(h=f"h[:, {at}]") for at, column in enumerate(columns))
    sample = files(f"h = x @ w\nreturn (torch.stack([{joined}], 1),)", x=tensor(16, 4), w=tensor(4, 4, std=0.5))
    conversion = convert(sample, dtype, repair=repair)
    assert conversion.result.verdict == "passed" or not repair
    for tensors in draws(conversion) if conversion.result.verdict == "passed" else ():
        (want,), (got,) = results(sample, tensors), results(conversion.files(), tensors)
        assert ((got - want).norm(dim=0) <= 2 * TOLERANCE[dtype] * (want - want.mean(0)).norm(dim=0)).all()


@settings(max_examples=settings().max_examples // 5)
@given(st.sampled_from(STATE_STEPS), st.sampled_from([0.5, 1e-2, 1e-4]), st.sampled_from([BF16, FP16]), st.booleans())
def test_what_has_passed_makes_the_originals_change_to_an_argument(step, rate, dtype, repair):
    body = f"h = x @ w\n{step.format(rate=rate)}\nreturn (h,)"
    sample = files(body, x=tensor(16, 4), w=tensor(4, 4, std=0.5), s=tensor(16, 4, mean=3.0))
    conversion = convert(sample, dtype, repair=repair)
    assert conversion.result.verdict == "passed" or not repair
    for tensors in draws(conversion) if conversion.result.verdict == "passed" else ():
        want, got = (results(side, tensors)[1] for side in (sample, conversion.files()))
        change, made = want - tensors["s"], got.float() - tensors["s"].to(got.dtype).float()
        assert (made - change).norm() <= TOLERANCE[dtype] * change.norm()
