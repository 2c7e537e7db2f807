import torch

from graphnet_cli.torch_private import kernels

aten = torch.ops.aten


def test_the_types_of_kernels():
    assert type(aten.add) is kernels.OpOverloadPacket
    assert type(aten.add.Tensor) is kernels.OpOverload
    assert isinstance(torch.ops.higher_order.cond, kernels.HigherOrderOperator)


def test_the_dispatcher_lists_its_operators():
    assert {"add", "add_", "_softmax"} <= kernels.aten_names()
    assert kernels.is_dispatched(aten.add.Tensor)
    assert not kernels.is_dispatched(aten.add.int)


def test_a_schema_names_arguments_and_says_which_are_written():
    arguments = kernels.schema_of(aten.add_.Tensor).arguments
    assert [argument.name for argument in arguments] == ["self", "other", "alpha"]
    assert arguments[0].alias_info.is_write


def test_the_compiler_has_rules_for_common_kernels():
    assert kernels.has_python_rule(aten.gelu.default)
    assert kernels.has_python_rule(aten.convolution.default)
    assert not kernels.has_python_rule(aten.histogram.bin_ct)


def test_a_write_through_a_view_raises_the_version():
    tensor = torch.zeros(4)
    before = kernels.version_of(tensor)
    tensor[:2].add_(1)
    assert kernels.version_of(tensor) == before + 1
    with torch.inference_mode():
        assert kernels.version_of(torch.zeros(4).add_(1)) == 0


def test_views_share_a_memory_id_also_on_meta():
    first, second = torch.empty(4, device="meta"), torch.empty(4, device="meta")
    assert kernels.memory_id(first) == kernels.memory_id(first[2:]) != kernels.memory_id(second)
