"""Each private switch of torch still does what the public name beside it shows."""

import torch

from graphnet_cli.torch_private import switches


def test_the_precision_of_float32():
    assert switches.float32_precision("cuda", "matmul") == "none"
    switches.set_float32_precision("cuda", "matmul", "tf32")
    seen = torch.backends.cuda.matmul.fp32_precision, switches.float32_precision("cuda", "matmul")
    switches.set_float32_precision("cuda", "matmul", "none")
    assert seen == ("tf32", "tf32")


def test_cudnns_tf32_and_onednn():
    for value in (False, True):
        switches.set_cudnn_tf32(value)
        switches.set_onednn(value)
        assert (torch.backends.cudnn.allow_tf32, torch.backends.mkldnn.enabled) == (value, value)


def test_a_cpu_that_multiplies_bfloat16_has_avx512():
    has_it = switches.cpu_multiplies_bfloat16()
    assert has_it is False or torch.backends.cpu.get_cpu_capability() == "AVX512"


def test_a_level_of_vmap_is_entered_and_left():
    with switches.vmap_level(3, "error"):
        assert torch._C._functorch.maybe_current_level() == 1
    assert torch._C._functorch.maybe_current_level() is None
