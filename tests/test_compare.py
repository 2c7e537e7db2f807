"""The one walker of results, and the one comparison of what it finds."""

import datetime
import math
from collections import OrderedDict, deque, namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import numpy
import pytest
import torch
from torch.utils import _pytree as pytree

from graphnet_cli.run.results import named_values
from graphnet_cli.verify.compare import compare_all, pooled
from graphnet_cli.verify.decide import Evidence, decide
from graphnet_cli.verify.metric import EAGER, Metric

METRIC = Metric(torch.float16, 0.01)
BESIDE_EAGER = Metric(torch.float16, 2**-11, yardstick=EAGER)


@dataclass(slots=True)
class Slotted:
    scores: object


class PrivateSlots:
    __slots__ = ("__hidden", "unset")

    def __init__(self, value):
        self.__hidden = value


class Registered:
    """Its contents are in a closure, and only pytree knows how to reach them."""

    def __init__(self, value):
        self.get = lambda: value


pytree.register_pytree_node(Registered, lambda box: ([box.get()], None), lambda values, _: Registered(*values))


class ListWithMore(list):
    def __init__(self, value):
        self.more = value


def in_a_cycle(value):
    box = SimpleNamespace(value=value)
    box.itself = box
    return box


HOLDERS = {
    "result": lambda x: x,
    "result[1]['a']": lambda x: (None, OrderedDict(a=x)),
    "result[0]": lambda x: namedtuple("Pair", "first second")(x, "text"),
    "result[0][0]": lambda x: [deque([x])],
    "result[1][0]": lambda x: [0, Registered(x)],
    "result.scores": Slotted,
    "result._PrivateSlots__hidden": PrivateSlots,
    "result.more": ListWithMore,
    "result.value": in_a_cycle,
    "result[2]": lambda x: [datetime.date(2020, 1, 1), torch.float32, x.numpy()],
    "result[3].values": lambda x: [numpy.float32(1), numpy.array(["a"]), {1, 2}, x.to_sparse()],
}


def judged(exact, actual, metric=METRIC, yardstick=None):
    named = (dict(named_values(value, "result")) for value in (exact, actual, yardstick))
    exact, actual, other = named
    results = compare_all(exact, actual, metric, None if yardstick is None else other)
    return decide(Evidence(results)), Evidence(results)


@pytest.mark.parametrize(("name", "hold"), HOLDERS.items(), ids=HOLDERS)
def test_a_wrong_value_is_found_and_named_wherever_it_is_held(name, hold):
    x = torch.randn(16)
    assert judged(hold(x), hold(x * 1.001))[0] is None
    code, evidence = judged(hold(x), hold(x * 2))
    assert (code, evidence.worst(code).name) == ("inaccurate", name)


def test_what_cannot_be_read_is_named_and_is_no_pass():
    code, evidence = judged([torch.ones(2), iter([1])], [torch.ones(2), iter([2])])
    assert code == "not-compared"
    assert evidence.worst(code).describe(METRIC).startswith("result[1] is of type list_iterator, which cannot be read")


@pytest.mark.parametrize(
    ("actual", "said"),
    [
        ([torch.ones(2).half(), 1], "result[0] is float16 [2] on cpu, and the original's is float32 [2] on cpu"),
        ([torch.ones(2)], "result[1] is missing, and the original's is of type int"),
        ([torch.ones(2), 2], "the relative error of result[1] is 1; the tolerance is 0.01"),
    ],
)
def test_types_and_plain_values_must_be_the_same(actual, said):
    code, evidence = judged([torch.ones(2), 1], actual)
    assert evidence.worst(code).describe(METRIC) == said


@pytest.mark.parametrize(("fill", "code"), [(-32752.0, None), (-math.inf, None), (-1.0, "inaccurate")])
def test_a_compiler_keeps_a_masks_fill_as_huge_as_eager_does(fill, code):
    exact, eager, compiled = torch.tensor([1.0, -3e38]), *torch.tensor([[1.0, -32752.0], [1.0, fill]]).half()
    assert judged(exact, compiled, BESIDE_EAGER, eager)[0] == code


def test_luck_in_one_draw_averages_out_and_a_fault_does_not():
    exact = torch.ones(1)
    lucky = [(exact, exact + 0.01, exact + error) for error in (0.0001, 0.01, -0.01)]
    faulty = [(exact, exact + 0.05, yardstick) for _, _, yardstick in lucky]
    codes = [judged(a, b, BESIDE_EAGER, c)[0] for a, b, c in (lucky[0], pooled(lucky), pooled(faulty))]
    assert codes == ["inaccurate", None, "inaccurate"]
