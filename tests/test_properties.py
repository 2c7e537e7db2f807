"""Properties of the pass, over random small graphs with views, writes, lists, keywords and results of any kind."""

import torch
from builders import BF16, CPU, FP16, FP32, code_of, convert, files, parse, run_with_python, tensor
from hypothesis import given
from hypothesis import strategies as st

from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.inputs.cases import cases_of
from graphnet_cli.inputs.typed_sample import prepare_as_recorded
from graphnet_cli.run import interpreter
from graphnet_cli.sample.model_printer import print_model

# Each takes and gives 4 x 4 tensors.
STEPS = [
    "{n} = {a} @ {b}",
    "{n} = F.linear({a}, weight={b}, bias={c}[0])",
    "{n} = {a} * {b}",
    "{n} = torch.sub({a}, other={b}, alpha=0.5)",
    "{n} = {a}.tanh()",
    "{n} = {a}.t()",
    "{n} = {a}[None][0]",
    "{n} = torch.cat([{a}, {b}])[2:6]",
    "{n} = torch.stack(tensors=({a}, {b})).sum(0)",
    "{n} = {a}.softmax(-1)",
    "{n} = F.layer_norm({a}, (4,), {b}[0], bias={c}[1])",
    "{n} = F.batch_norm({a}, {b}[0], {c}[0].abs() + 1)",
    "{n} = F.scaled_dot_product_attention({a}[None], {b}[None], {b}[None], attn_mask={c})[0]",
    "{n} = torch.fft.fft({a}).abs()",
    "{n} = {a}.float()",
    "{n} = {a}.to(torch.float32).pow(2)",
    "{n} = {a}.type_as({b})",
    "{n} = torch.zeros_like({a})",
    "{n} = {a}.new_ones(4, 4)",
    "{n} = torch.arange(16.0).view(4, 4).sin()",
    "{n} = torch.where({a} > {b}, {c}, -1e9).softmax(-1)",
    "{n} = torch.log({a}.abs() + 1e-10)",
    "{n} = {a} * torch.tensor(0.5)",
    "{n} = {a}.clone()",
    "{n} = {a}.add_({b}.clone())",
    "{n} = {a}.sigmoid_()",
    "{n} = {a};  {n}[1:3] *= 0.5",
    "{n} = {a};  {n}[torch.tensor([0, 2])] = {b}[:2].clone()",
    "{n} = {a}.index_add_(0, torch.arange(4), {b}.clone())",
    "{n} = {a}.pow(2).sum(1, keepdim=True) + {b}.pow(2).sum(1) - 2 * ({a} @ {b}.t())",
    "{n} = {a}.gather(1, {b}.argsort(1))",
    "{n} = torch.cumsum({a}, axis=1)",
    "{n} = {a}.sum(keepdims=True, axis=1) + {b}",
    "{n} = torch.matmul(x2={b}, x1={a})",
    "{n} = torch.scatter_add(src={b}, index={c}.argsort(axis=0), axis=0, a={a})",
    "{n} = {a}.where({b} > 0, {c})",
    "{n} = torch.ops.aten.mul(other={b}, self={a})",
]
# The value may be an argument, or one that is returned already.
RESULTS = [
    "{}",
    "{}",
    "{}",
    "{}.argmin(1)",
    "{}.topk(2)[1]",
    "{} > 0",
    "({} > 0).sum(1)",
    "{}.floor().long()",
    "{}.sum()",
]


@st.composite
def conversions(draw):
    names, lines = ["x", "w", "u"], []
    for index in range(draw(st.integers(1, 9))):
        a, b, c = (draw(st.sampled_from(names[-4:])) for _ in range(3))
        lines.append(draw(st.sampled_from(STEPS)).format(n=f"v{index}", a=a, b=b, c=c))
        names.append(f"v{index}")
    returned = [names[-1], *draw(st.lists(st.sampled_from(names), max_size=2))]
    results = [draw(st.sampled_from(RESULTS)).format(name) for name in returned]
    body = "\n".join([*lines, f"return ({', '.join(results)},)"])
    sample = files(body, x=tensor(4, 4), w=tensor(4, 4), u=tensor(4, 4))
    dtype, rules = draw(st.sampled_from([BF16, FP16])), draw(st.sampled_from(["default", "conservative", "autocast"]))
    return body, sample, {"dtype": dtype, "rules": rules, "keep_io_types": draw(st.booleans())}


def statically(case):
    _, sample, settings = case
    conversion = convert(sample, check="static", **settings)
    assert conversion.result.verdict == "passed", (conversion.result, code_of(conversion))
    return conversion


@given(conversions())
def test_the_result_keeps_the_contracts_the_structure_and_the_plan(case):
    conversion = statically(case)
    candidate = conversion.candidate
    inferred = candidate.typed.calls
    for node, twin in conversion.check.pair.partners.items():
        if inferred[twin].dtype and node in candidate.plan:
            assert inferred[twin].dtype == candidate.plan[node].dtype, (node, code_of(conversion))


@given(conversions())
def test_no_value_changes_dtype_only_to_change_back(case):
    conversion = statically(case)
    candidate = conversion.candidate
    calls = candidate.typed.calls
    for node, call in calls.items():
        source = torch.float32 if node.op == "placeholder" else next(iter(call.floats.values()), None)
        if (call.is_cast or node.op == "placeholder") and call.dtype != source:
            readers = [calls[user] for user in node.users if node in calls[user].floats]
            assert not readers or not all(user.is_cast and user.dtype == source for user in readers), code_of(
                conversion
            )


@given(conversions())
def test_what_is_printed_reads_back_the_same(case):
    written = statically(case).files()
    assert print_model(parse(written).graph).encode() in written["model.py"]


@given(conversions())
def test_our_interpreter_agrees_with_python(case):
    conversion = statically(case)
    sized = prepare_as_recorded(parse(conversion.files()))
    case = cases_of(sized, 0)[0]
    ours = Arguments(sized.program, case, CPU).interpreter(sized.program).run_to(sized.typed.graph.output_node())
    tensors = {name: case.tensor(name, CPU) for name in sized.inputs.records}
    with interpreter.WideAccumulation():
        theirs = run_with_python(conversion.files(), tensors)
    torch.testing.assert_close(tuple(ours), theirs, rtol=0, atol=0, equal_nan=True)


@given(conversions())
def test_every_graph_gets_a_verdict_and_io_types_are_kept_when_asked(case):
    _, sample, settings = case
    conversion = convert(sample, **settings)
    assert conversion.result.code != "crash", conversion.result
    if settings["keep_io_types"]:
        output = conversion.candidate.typed.calls[conversion.candidate.typed.graph.output_node()]
        assert {str(dtype) for dtype in output.floats.values()} <= {f"torch.{FP32}"}
