"""What a `torch.compile` backend, and a capture, need of Dynamo beyond the graph that it hands over."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch._dynamo
import torch._inductor.config
import torch.fx.experimental._config
from torch._dynamo.convert_frame import compile_lock as compile_lock
from torch._dynamo.exc import Unsupported as Unsupported
from torch._subclasses import FakeTensor
from torch.amp.autocast_mode import _enter_autocast, _exit_autocast
from torch.fx import GraphModule, Interpreter, Node
from torch.fx.node import _get_qualified_name

enter_autocast, exit_autocast, qualified_name = _enter_autocast, _exit_autocast, _get_qualified_name
norms_of = torch._foreach_norm  # one kernel for many tensors


def running_model() -> torch.nn.Module | None:
    """Return the module that was given to `torch.compile`, or whose `compile` was called. A function gives None."""
    frame = inspect.currentframe()
    while frame := frame.f_back if frame else None:
        if frame.f_code is torch.nn.Module._wrapped_call_impl.__code__:
            module: torch.nn.Module = frame.f_locals["self"]
            if isinstance(module, torch._dynamo.OptimizedModule):
                return module._orig_mod
            if module._compiled_call_impl is not None:
                return module
    return None


def hand_on(backend: Any, mode: str | None, graph: GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
    """Compile with another backend, while Dynamo compiles. Inductor is the one whose modes torch itself spells out."""
    settings: dict[str, Any] = {"mode": mode} if mode else {}
    if backend == "inductor" and mode:
        settings = {"config_patches": torch._inductor.list_mode_options(mode)}
    compiled: Callable[..., Any] = torch._dynamo.lookup_backend(backend)(graph, list(examples), **settings)
    return compiled


def with_eagers_draws() -> Any:
    """Return a context in which Inductor keeps torch's own random kernels, so that its results can be compared."""
    return torch._inductor.config.patch(fallback_random=True)


def copy_marks(traced: GraphModule, module: GraphModule) -> None:
    """Give `module` Dynamo's marks, from which AOTAutograd learns which inputs are static, as CUDA graphs need."""
    module.meta.update(traced.meta)
    sources, copies = ((item, *item.graph.find_nodes(op="placeholder")) for item in (traced, module))
    for source, copy in zip(sources, copies, strict=True):
        for mark in ("_param_name_to_source", "_source_to_user_stacks", "_dynamo_source"):
            if hasattr(source, mark):
                setattr(copy, mark, getattr(source, mark))


def renew_example_values(module: GraphModule) -> None:
    """Compute anew the `example_value` of each node that has none, or that reads one whose dtype has changed."""
    interpreter, stale = Interpreter(module), set[Node]()
    fakes = (node.meta.get("example_value") for node in module.graph.nodes)
    mode: Any = next(value.fake_mode for value in fakes if isinstance(value, FakeTensor))  # not the backend's own
    with mode, mode.shape_env.ignore_fresh_unbacked_symbols():
        for node in module.graph.nodes:
            earlier, is_new = node.meta.get("example_value"), "example_value" not in node.meta
            is_call = node.op in ("call_function", "call_method") and node.all_input_nodes
            if is_call and ((is_new and node.users) or not stale.isdisjoint(node.all_input_nodes)):
                node.meta = node.meta | {"example_value": (value := interpreter.run_node(node))}
                if not torch.is_tensor(earlier) or earlier.dtype != value.dtype:
                    stale.add(node)
            interpreter.env[node] = node.meta.get("example_value")


@contextmanager
def literal_floats_and_free_sizes() -> Iterator[None]:
    """While tracing, keep floats such as an eps as literals, and two dimensions that happen to be equal apart."""
    with (
        torch._dynamo.config.patch(specialize_float=True),
        torch.fx.experimental._config.patch(use_duck_shape=False),  # type: ignore[attr-defined, unused-ignore]
    ):
        yield
