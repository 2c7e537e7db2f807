"""What `torch_private/subclasses.py` and `torch_private/dynamo.py` assume of torch."""

import pytest
import torch
from torch import nn

from graphnet_cli.model.half.weight import HalfWeight
from graphnet_cli.torch_private import dynamo, subclasses
from graphnet_cli.torch_private.kernels import memory_id

aten = torch.ops.aten


def test_a_wrapper_hides_from_torch_function_and_its_views_share_its_memory():
    weight = HalfWeight(torch.ones(2, 3).half(), is_wide=False)
    assert not torch.overrides.has_torch_function((weight,)) and not subclasses.is_plain(weight)
    assert (weight.T.dtype, weight.T.stride(), memory_id(weight.T)) == (torch.float32, (1, 3), memory_id(weight))
    assert subclasses.base_of(weight.T) is weight is subclasses.base_of(weight)


def test_a_composite_kernel_is_told_and_run():
    assert subclasses.is_composite(aten.matmul.default) and not subclasses.is_composite(aten.mm.default)
    assert subclasses.run_composite(aten.matmul.default, (torch.ones(3), torch.ones(3)), {}) == 3


def test_backward_and_vmap_are_told():
    seen, x = [], torch.ones(2, requires_grad=True)
    x.register_hook(lambda _: seen.append(subclasses.is_in_backward()))
    x.sum().backward()
    torch.vmap(lambda row: seen.append(subclasses.is_plain(row)) or row)(x)
    assert (seen, subclasses.is_in_backward(), subclasses.is_plain(x)) == ([True, False], False, True)


def test_an_export_is_told_from_a_compilation():
    seen = []

    class Asks(nn.Module):
        def forward(self, x):
            seen.append(subclasses.is_traced_for_export())
            return x

    torch.export.export(Asks(), (torch.ones(1),), strict=False)
    torch.compile(torch.sin, backend=lambda graph, _: Asks()(graph))(torch.ones(1))
    assert seen == [True, False]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_backend_finds_its_model_and_runs_under_dynamos_lock(in_place):
    class Doubles(nn.Module):
        def forward(self, x):
            return 2 * x

    def backend(graph, examples):
        seen.extend((dynamo.running_model(), dynamo.compile_lock._is_owned()))
        return dynamo.hand_on("eager", None, graph, examples)

    seen, model = [], Doubles()
    run = (model.compile(backend=backend) or model) if in_place else torch.compile(model, backend=backend)
    assert run(torch.ones(1)) == 2 and seen == [model, True]


def test_the_other_names_of_dynamo():
    assert dynamo.qualified_name(torch.sin) == "torch.sin"
    assert dynamo.norms_of([torch.tensor([1.0, -3.0])], torch.inf)[0] == 3
    with dynamo.with_eagers_draws():
        assert torch._inductor.config.fallback_random
    switch = dynamo.enter_autocast("cpu", torch.bfloat16, True, None)
    was_on = torch.is_autocast_enabled("cpu")
    dynamo.exit_autocast(switch)
    assert was_on and not torch.is_autocast_enabled("cpu")
