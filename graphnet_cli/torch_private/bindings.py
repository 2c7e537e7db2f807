"""Name the private homes of torch's tensor functions, and the private functions that Dynamo prints into graphs."""

import torch
import torch._functorch.predispatch
import torch._functorch.vmap

OPERATORS = torch._C._VariableFunctions
OPERATORS_MODULE = torch._VF  # looks each name up in OPERATORS
BINDINGS = (OPERATORS, *(getattr(torch._C, name) for name in ("_nn", "_fft", "_linalg", "_special")))

_VMAP_CALLS = ("_vmap_increment_nesting", "_vmap_decrement_nesting", "_add_batch_dim", "_remove_batch_dim")
PRINTED_BY_DYNAMO = (
    *("torch._sym_sqrt", "torch._check", "torch._check_is_size", "torch._assert"),
    *("torch._C._set_grad_enabled", "torch._C._log_api_usage_once"),
    *("torch.amp.autocast_mode._enter_autocast", "torch.amp.autocast_mode._exit_autocast"),
    *(f"torch._C._functorch.{name}" for name in _VMAP_CALLS),
    *(f"torch._functorch.predispatch.{name}" for name in (*_VMAP_CALLS, "lazy_load_decompositions")),
    "torch._functorch.vmap.lazy_load_decompositions",
)
