"""Record what a model computes while it runs eagerly, as one graph for all its examples.

That graph only steers: the planner, repair and blame work on it, and no verdict rests on it. Whatever is made of a
float and is no float, such as an index, a branch or a NumPy array, ends there as an output. Whatever else is read is an
argument, with the values that it had. So graph breaks, branches and shapes that depend on data need no care.
"""

import copy
import inspect
import operator
import re
from collections.abc import Collection, Mapping
from types import EllipsisType, NoneType
from typing import Any

import torch
from torch import nn
from torch.fx import Graph, Node
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from graphnet_cli.graph.findings import UsersLine
from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.real import Real
from graphnet_cli.model.half.examples import Example
from graphnet_cli.model.half.weight import written_by
from graphnet_cli.model.names import name_node
from graphnet_cli.model.traced import live_program
from graphnet_cli.model.user_code import is_users
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import leaves
from graphnet_cli.run.arithmetic import KernelMode
from graphnet_cli.run.results import named_values
from graphnet_cli.torch_private.dynamo import enter_autocast, exit_autocast
from graphnet_cli.torch_private.kernels import OpOverload, memory_id, version_of
from graphnet_cli.torch_private.subclasses import is_plain
from graphnet_cli.verify.expected import is_continuous

_LITERALS = (
    *(int, float, complex, str, NoneType, EllipsisType),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format),
)
_OPERATORS: dict[str, Any] = {"__getitem__": operator.getitem, "__setitem__": operator.setitem}
# These read no element of their operand.
_QUERIES = families.TYPE_QUERIES | families.names(
    "__len__ __hash__ stride storage_offset is_floating_point is_complex is_inference get_device layout requires_grad "
    "grad grad_fn is_leaf is_cpu is_cuda is_meta is_nested is_sparse is_quantized is_mkldnn _version _base itemsize "
    "element_size nbytes"
)
_OUTPUT_ELEMENTS = 2**16  # of a larger output the graph returns only so many, or each rerun would hold all results


class Recorder(TorchFunctionMode):
    """`module` is a copy to run. The graph is given the user's own `weights` in the place of the copy's."""

    def __init__(self, module: nn.Module, weights: Mapping[str, torch.Tensor], left_out: Collection[Any]) -> None:
        self.module, self.left_out, self.graph, self.places = module, left_out, Graph(), Places(module)
        self.weights = {id(weight): (path, weights[path]) for path, weight in module.named_parameters()}
        self.nodes = WeakIdKeyDictionary()  # by tensor, with the version that an integer tensor had
        self.arguments: list[torch.Tensor] = []
        self.outputs: dict[Node, Node] = {}  # each value that leaves the graph, with what is returned of it
        self.made: dict[Node, tuple[Any, list[torch.Size]]] = {}  # each call's function, and its results' shapes
        self.copies: dict[int, Any] = {}  # `deepcopy` keeps what tensors share, if it remembers them
        self.outer_autocasts = _autocasts_entered()

    def record(self, example: Example) -> None:
        with self:
            result = example.call(self.module)
        for _, value in named_values(result, ""):
            if is_continuous(value) and value in self.nodes:
                self._add_output(self.nodes[value][0], value)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, function_called(func)
        lenders = args[:1] if name in families.LIKE_FACTORIES else args[1:] if name in families.CASTS else ()
        if name in _QUERIES or any(id(value) in self.weights for value in lenders):  # as in `x.type_as(weight)`
            return func(*args, **kwargs)
        given = leaves((args, tuple(kwargs.values())))
        # Before the call, which may write to them.
        operands = {id(x): (self._node_of(x), x) for x in given if is_plain(x) and is_continuous(x)}
        result = func(*args, **kwargs)
        made = [x for x in leaves(args[0] if name == "__setitem__" else result) if isinstance(x, torch.Tensor)]
        gives_floats = any(map(is_continuous, made))
        is_choice = made and operands and not gives_floats and name not in families.LIKE_FACTORIES
        can_rerun = all(isinstance(x, _LITERALS) or is_plain(x) for x in (*given, *made))
        is_held = (gives_floats or is_choice) and can_rerun and name != "__set__" and func not in self.left_out
        for node, operand in () if is_held and gives_floats else operands.values():
            self._add_output(node, operand)
        if not is_held:
            return result
        if name in families.CASTS and result is args[0]:
            result = result.detach()  # the planner must tell `x.float()` from `x`

        def replaced(value: Any) -> Any:
            if not isinstance(value, torch.Tensor):
                return value
            return operands[id(value)][0] if id(value) in operands else self._node_of(value)

        node = self._add_call(func, name, *map_aggregate((args, kwargs), replaced), made[0].device.type)
        module, line = self.places.now()
        node.meta |= {"module": module} | ({"location": line} if line else {})
        self.made[node] = func, [x.shape for x in leaves(result) if isinstance(x, torch.Tensor)]
        self._bind(result, node)
        return result

    def finish(self) -> tuple[Program, Real]:
        self.graph.output(tuple(self.outputs.values()))
        return live_program(self.graph, self.arguments, lambda x: not is_continuous(x) or not x.dim())

    def first_misread(self, program: Program) -> Any:
        """Return the function of the first call whose shapes inference cannot tell, such as `unique`, or else None."""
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
        """Add a node for a call, within an autocast region if the model has entered one of its own."""
        switch = None
        if _autocasts_entered() > self.outer_autocasts:
            state = device, torch.get_autocast_dtype(device), torch.is_autocast_enabled(device), None
            switch = self.graph.call_function(enter_autocast, state)
        if func.__name__ == "__get__":
            node = self.graph.call_function(getattr, (*args, name))
        elif name not in _OPERATORS and _is_method(func):
            node = self.graph.call_method(name, args, kwargs)
        else:
            node = self.graph.call_function(_OPERATORS.get(name, func), args, kwargs)
        if switch:
            self.graph.call_function(exit_autocast, (switch,))
        return node

    def _bind(self, result: Any, node: Node) -> None:
        """Note which node gives each tensor. Indices become outputs, so that near ties can be told from a fault."""
        if is_continuous(result):
            self.nodes[result] = node, None
        elif isinstance(result, torch.Tensor):
            self.outputs[node] = node
        for at, item in enumerate(result) if isinstance(result, list | tuple) else ():
            if any(map(torch.is_tensor, tree_leaves(item))):
                pick = self.graph.call_function(operator.getitem, (node, at))
                pick.meta |= node.meta
                self._bind(item, pick)

    def _add_output(self, node: Node, value: torch.Tensor) -> None:
        if node not in self.outputs and value.numel() > _OUTPUT_ELEMENTS:
            every = slice(None, None, value.numel() // _OUTPUT_ELEMENTS | 1)
            picked = self.graph.call_function(operator.getitem, (self.graph.call_method("flatten", (node,)), every))
            self.outputs[node] = self.graph.call_method("clone", (picked,))
            for added in (*picked.all_input_nodes, picked, self.outputs[node]):
                added.meta |= {key: node.meta[key] for key in ("module", "location") if key in node.meta}
        self.outputs.setdefault(node, node)


class WeightGuard(KernelMode):
    """Stops a copy before it writes to the model's own tensors, and notes which of the copy's weights are read.

    Unlike `Recorder`, it also sees into TorchScript.
    """

    def __init__(self, model: nn.Module, copy: nn.Module) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self.guarded = {memory_id(x) for x in (*model.parameters(), *model.buffers()) if is_plain(x)}
        self.unread: dict[int, list[str]] = {}
        for path, weight in copy.named_parameters():
            self.unread.setdefault(memory_id(weight) if is_plain(weight) else 0, []).append(path)
        self.reached: set[str] = set()
        self.has_stopped_a_write = False

    def run(self, kernel: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        written = written_by(kernel, args, kwargs)
        if "batch_norm" in kernel.name() and any(value is True for value in args[5:6]):
            written += args[3:5]  # in training it updates its statistics, and its schema does not say so
        if any(is_plain(value) and memory_id(value) in self.guarded for value in written):
            self.has_stopped_a_write = True
            raise PermissionError("a copy may not write to the model")
        for value in () if kernel.is_view else filter(is_plain, leaves(args)):
            self.reached.update(self.unread.pop(memory_id(value), ()))
        return kernel(*args, **kwargs)


class Places:
    """Tells from the call stack where a running model is. Hooks would miss a method that is called directly."""

    def __init__(self, module: nn.Module) -> None:
        self.paths = {id(part): path for path, part in module.named_modules()}

    def now(self) -> tuple[str, UsersLine | None]:
        """Return the path of the innermost module, and the innermost line that is neither torch's nor ours."""
        frame, path, line = inspect.currentframe(), None, None
        while frame and frame.f_code is not Example.call.__code__ and (path is None or line is None):
            if line is None and is_users(frame.f_code.co_filename):
                line = UsersLine(frame.f_code.co_filename, frame.f_lineno)
            if path is None and frame.f_code.co_varnames[:1] == ("self",):
                path = self.paths.get(id(frame.f_locals.get("self")))
            frame = frame.f_back
        return path or "", line


def function_called(function: Any) -> str:
    """Return the function's name. A mode is told of `x.shape` as a call of `Tensor.shape.__get__`."""
    name: str = getattr(function, "__name__", "")
    return getattr(function.__self__, "__name__", name) if name == "__get__" else name


def _is_method(function: Any) -> bool:
    owner = getattr(function, "__qualname__", "").partition(".")[0]
    return owner in ("Tensor", "TensorBase") and hasattr(torch.Tensor, function.__name__)


def _autocasts_entered() -> int:
    torch.autocast_increment_nesting()
    return torch.autocast_decrement_nesting()
