import torch

from graphnet_cli.torch_private.nodes import append_node


def test_nodes_are_appended_as_fx_creates_them():
    ours, theirs = torch.fx.Graph(), torch.fx.Graph()
    for name in ("x", "x", "x_1", "x_7", "x", "X", "sum", "torch", "inf", "if", "größe", "a.b", "0", *["L_x_"] * 2):
        append_node(ours, "call_function", torch.cat, (list(ours.nodes),), {"dim": 0}, name, {})
        theirs.create_node("call_function", torch.cat, (list(theirs.nodes),), {"dim": 0}, name)
    ours.lint()
    assert str(ours) == str(theirs)
    assert len(ours.nodes) == len(ours.find_nodes(op="call_function", target=torch.cat)) == 15
