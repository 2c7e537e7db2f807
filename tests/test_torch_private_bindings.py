import pytest
import torch

from graphnet_cli.sample.callables import tensor_function
from graphnet_cli.torch_private import bindings


def test_the_bindings_hold_the_public_functions():
    assert bindings.OPERATORS.add is bindings.OPERATORS_MODULE.add is torch.add
    public = (torch.add, torch.nn.functional.linear, torch.fft.fft, torch.linalg.solve, torch.special.erf)
    for home, function in zip(bindings.BINDINGS, public, strict=True):
        assert getattr(home, function.__name__) is function


@pytest.mark.parametrize("path", bindings.PRINTED_BY_DYNAMO)
def test_what_dynamo_prints_is_still_there(path):
    assert callable(tensor_function(path))
