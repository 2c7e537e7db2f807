"""Record what a model computes while it runs eagerly, as one graph for all its examples.

The planner and repair work on that graph. It holds only the calls that give floats. Whatever else is made of a float,
such as an index, a branch or a NumPy array, makes that float an output; whatever else is read is an argument, with the
values that it had. So graph breaks, branches and shapes that depend on data need no care.
"""

import copy
import inspect
import operator
import re
from collections.abc import Collection, Mapping
from types import EllipsisType, NoneType
from typing import Any

import torch
from torch.amp import autocast_mode
from torch.fx import Graph, Node
from torch.fx.node import map_aggregate
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from graphnet_cli.diagnostics import Location
from graphnet_cli.graph.program import Program
from graphnet_cli.model.half.case import Recorded
from graphnet_cli.model.half.examples import named_values, version_of
from graphnet_cli.model.half.scopes import MATMULS, QUERIES, ScopedForward, ScopedMode, function_called
from graphnet_cli.model.sites import name_node, name_of, site_name
from graphnet_cli.model.traced import live_program
from graphnet_cli.model.user_code import is_users
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import leaves
from graphnet_cli.verify.expected import is_continuous

_LITERALS = (
    *(int, float, complex, str, NoneType, EllipsisType),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format),
)
_OPERATORS: dict[str, Any] = {"__getitem__": operator.getitem, "__setitem__": operator.setitem}


class Recorder(ScopedMode):
    """`weights` has, by the `id` of each parameter that runs, its path and the user's own tensor."""

    def __init__(self, weights: Mapping[int, tuple[str, torch.Tensor]], left_out: Collection[Any]) -> None:
        super().__init__()
        self.weights, self.left_out, self.graph = weights, left_out, Graph()
        self.nodes = WeakIdKeyDictionary()  # by tensor, with the version that an integer tensor had
        self.arguments: list[torch.Tensor] = []
        self.outputs: dict[Node, None] = {}
        self.made: dict[Node, tuple[Any, list[torch.Size]]] = {}  # each call's function, and its results' shapes
        self.copies: dict[int, Any] = {}  # `deepcopy` keeps what tensors share, if it remembers them
        self.outer_autocasts = _autocasts_entered()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, function_called(func)
        if name in QUERIES or name == "dtype":
            return func(*args, **kwargs)
        given = leaves((args, tuple(kwargs.values())))
        site = (
            site_name(self.scope.path, MATMULS[name], self.count(MATMULS[name]))
            if self.scope and name in MATMULS
            else ""
        )
        # Before the call, which may write to them.
        operands = {id(x): self._node_of(x) for x in given if is_plain(x) and is_continuous(x)}
        result = func(*args, **kwargs)
        floats = [x for x in leaves(args[0] if name == "__setitem__" else result) if is_continuous(x)]
        can_rerun = all(isinstance(x, _LITERALS) or is_plain(x) for x in (*given, *floats))
        if not (floats and can_rerun and self.scope and name != "__set__") or func in self.left_out:
            self.outputs |= dict.fromkeys(operands.values())
            return result
        if name in families.CASTS and result is args[0]:
            result = result.detach()  # the planner must tell `x.float()` from `x`

        def replaced(value: Any) -> Any:
            return operands.get(id(value)) or self._node_of(value) if isinstance(value, torch.Tensor) else value

        node = self._add_call(func, name, *map_aggregate((args, kwargs), replaced), floats[0].device.type)
        node.meta |= {"module": self.scope.path} | ({"location": place} if (place := users_line()) else {})
        name_node(node, site)
        self.made[node] = func, [x.shape for x in leaves(result) if isinstance(x, torch.Tensor)]
        self._bind(result, node)
        return result

    def add_outputs(self, result: Any) -> None:
        values = (value for _, value in named_values(result, "") if is_continuous(value) and value in self.nodes)
        self.outputs |= dict.fromkeys(self.nodes[value][0] for value in values)

    def finish(self) -> tuple[Program, Recorded]:
        self.graph.output(tuple(self.outputs))
        program, real = live_program(self.graph, self.arguments, lambda x: not is_continuous(x) or not x.dim())
        paths = {str(node.target): name_of(node) for node in self.graph.find_nodes(op="placeholder")}
        return program, Recorded(real.tensors, is_in_memory=True, paths=paths)

    def first_misread(self, program: Program) -> Any:
        """The function of the first call whose shapes inference cannot tell, as those of `unique`. Else None."""
        for node, (function, shapes) in self.made.items():
            result = program.typed.calls[node].result
            is_failure = program.typed.failure and program.typed.failure[0] is node
            if is_failure or [x.shape for x in leaves(result) if hasattr(x, "shape")] != list(map(tuple, shapes)):
                return function
        return None

    def _node_of(self, tensor: torch.Tensor) -> Node:
        is_float = is_continuous(tensor)
        version = None if is_float else version_of(tensor)
        if tensor not in self.nodes or self.nodes[tensor][1] != version:
            path, value = self.weights.get(id(tensor), ("", None))
            if value is None:
                value = copy.deepcopy(tensor.detach(), self.copies) if is_float else tensor.clone()
            node = self.graph.placeholder(re.sub(r"\W", "_", f"{path or 'given'}_{len(self.arguments)}"))
            name_node(node, path)
            self.arguments.append(value)
            self.nodes[tensor] = node, version
        found: Node = self.nodes[tensor][0]
        return found

    def _add_call(self, func: Any, name: str, args: Any, kwargs: Any, device: str) -> Node:
        """Within the model's own `torch.autocast`, on or off, if it has entered one."""
        switch = None
        if _autocasts_entered() > self.outer_autocasts:
            state = device, torch.get_autocast_dtype(device), torch.is_autocast_enabled(device), None
            switch = self.graph.call_function(autocast_mode._enter_autocast, state)
        if func.__name__ == "__get__":
            node = self.graph.call_function(getattr, (*args, name))
        elif name not in _OPERATORS and _is_method(func):
            node = self.graph.call_method(name, args, kwargs)
        else:
            node = self.graph.call_function(_OPERATORS.get(name, func), args, kwargs)
        if switch:
            self.graph.call_function(autocast_mode._exit_autocast, (switch,))
        return node

    def _bind(self, result: Any, node: Node) -> None:
        if is_continuous(result):
            self.nodes[result] = node, None
        for at, item in enumerate(result) if isinstance(result, list | tuple) else ():
            if any(map(is_continuous, tree_leaves(item))):
                pick = self.graph.call_function(operator.getitem, (node, at))
                pick.meta |= node.meta
                name_node(pick, "")
                self._bind(item, pick)


def users_line() -> Location | None:
    """The innermost line of the running model that is not torch's. None in a model made only of torch's layers."""
    frame, found = inspect.currentframe(), None
    while frame := frame.f_back if frame else None:
        if found is None and is_users(frame.f_code.co_filename):
            found = Location(frame.f_code.co_filename, frame.f_lineno)
        elif found and frame.f_code is ScopedForward.__call__.__code__:
            return found
    return None


def _is_method(function: Any) -> bool:
    owner = getattr(function, "__qualname__", "").partition(".")[0]
    return owner in ("Tensor", "TensorBase") and hasattr(torch.Tensor, function.__name__)


def is_plain(value: Any) -> bool:
    """A dense tensor, and none that stands for a batch within `vmap`."""
    if type(value) not in (torch.Tensor, torch.nn.Parameter) or value.layout is not torch.strided:
        return False
    return not (value.is_nested or value.is_quantized or torch._C._functorch.is_functorch_wrapped_tensor(value))


def _autocasts_entered() -> int:
    torch.autocast_increment_nesting()
    return torch.autocast_decrement_nesting()
