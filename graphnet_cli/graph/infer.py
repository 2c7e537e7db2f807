"""Give every value its shape and dtype, and find what shares memory, without making the weights.

- Every operand is taken as contiguous, so `reshape` and `contiguous` count as views: they may be.
- Small tensors whose values are known stay real, so that `.item()` and indexing see them.
- If a call fails, it and all that depends on it are `UNKNOWN`, and the first failure is kept.
"""

import operator
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from graphnet_cli.diagnostics import SampleError, first_line
from graphnet_cli.graph import meta
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import UNKNOWN, Call, TensorType, float_dtype, leaves
from graphnet_cli.ops.invoke import invoke
from graphnet_cli.ops.names import function_name
from graphnet_cli.ops.signatures import Signature, signature_for
from graphnet_cli.sample import limits

SMALL = 4096  # elements; a tensor up to this size is kept real when its values are known
_NO_SIGNATURE = Signature(())
_NOTHING: dict[Any, Any] = {}  # shared by all arguments, and never written to
_WITHOUT_EFFECT = families.INERT | families.SCOPES | families.ASSERTIONS


@dataclass
class TypedGraph:
    """A graph with what inference found. `calls` has every node, in order."""

    graph: Graph
    calls: dict[Node, Call] = field(default_factory=dict)
    known: dict[Node, torch.Tensor] = field(default_factory=dict)
    root: dict[Node, Node] = field(default_factory=dict)  # value -> the node that allocated its memory
    writers: dict[Node, list[Node]] = field(default_factory=lambda: defaultdict(list))  # by root
    index: dict[Node, int] = field(default_factory=dict)
    failure: tuple[Node, str] | None = None

    @cached_property
    def float_calls(self) -> list[Call]:
        """The calls that read or give a float tensor."""
        return [call for call in self.calls.values() if call.dtype or call.floats]

    @cached_property
    def float_operations(self) -> list[Call]:
        """The same without the arguments, which are many, and of no interest to most passes."""
        return [call for call in self.float_calls if call.node.op != "placeholder"]

    def is_written_after(self, node: Node, moment: Node | None = None) -> bool:
        """True if `node`'s memory is written at or after `moment` (its own), so that a copy cannot stand for it."""
        writers = self.writers.get(self.root[node])
        return bool(writers and self.index[writers[-1]] >= self.index[moment or node])

    @cached_property
    def flops(self) -> int:
        """Of matmuls, convolutions and attention; nothing else is counted."""
        return sum(call.flops for call in self.float_operations)

    @property
    def argument_bytes(self) -> int:
        arguments = (self.calls[node].result for node in self.graph.find_nodes(op="placeholder"))
        return sum(argument.nbytes for argument in arguments if isinstance(argument, TensorType))

    def flops_share(self, dtype: torch.dtype) -> float:
        low = sum(call.flops for call in self.float_operations if call.dtype == dtype)
        return low / self.flops if self.flops else 1.0

    def values_share(self, dtype: torch.dtype) -> float | None:
        """The share of `dtype` among the float elements that calls other than casts read; None if they read none."""
        elements: Counter[torch.dtype] = Counter()
        for call in self.float_operations:
            if call.node.op == "output" or call.name in families.CASTS or call.picks_a_result:
                continue
            for operand in leaves([self.calls[node].result for node in call.floats]):
                if type(operand) is TensorType and operand.dtype.is_floating_point:
                    elements[operand.dtype] += operand.numel
        return elements[dtype] / elements.total() if elements.total() else None


def infer(graph: Graph, inputs: Mapping[str, Any]) -> TypedGraph:
    """`inputs` has, for each argument's name, a `TensorType`, a real tensor or a Python number."""
    typed = TypedGraph(graph)
    types: dict[Node, Any] = {}
    with warnings.catch_warnings(action="ignore"), torch.inference_mode(False), torch.no_grad():
        for index, node in enumerate(graph.nodes):
            typed.index[node], operands = index, node.all_input_nodes
            if node.op == "placeholder":
                value = inputs[node.target]
                call = Call(node, "argument", _NO_SIGNATURE, _NOTHING, _NOTHING, _NOTHING, meta.type_of(value))
                if call.result is not value:
                    typed.known[node] = value.clone()
            else:
                call = _describe(node, operands, types, typed.known)
                if node.op == "output" or call.name in _WITHOUT_EFFECT:
                    call.result = 0 if call.name == "vmap_increment_nesting" else None
                elif node.op != "get_attr" and all(types[operand] is not UNKNOWN for operand in operands):
                    _evaluate(call, operands, typed, types)
            typed.calls[node] = call
            types[node], call.dtype = call.result, float_dtype(call.result)
            typed.root[node] = _root_of(call, typed)
            if call.writes:
                typed.writers[typed.root[call.writes]].append(node)
                if call.view_of is call.writes and isinstance(call.result, TensorType):
                    types[call.writes] = call.result  # `unsqueeze_` and its kin change a shape
    return typed


def _root_of(call: Call, typed: TypedGraph) -> Node:
    """A call can write to one operand and return new memory, as a norm does that updates its running statistics."""
    if call.view_of and call.picks_a_result and not typed.calls[call.view_of].view_of:
        # Each result of such a call has memory of its own, which the first pick of it stands for.
        return next(user for user in call.view_of.users if user.args == call.node.args)
    shared = call.view_of or (call.writes if call.result is None else None)
    return typed.root[shared] if shared else call.node


def _describe(node: Node, operands: list[Node], types: dict[Node, Any], known: dict[Node, torch.Tensor]) -> Call:
    args, kwargs = map_arg(node.args, types.__getitem__), node.kwargs and map_arg(node.kwargs, types.__getitem__)
    if node.op == "output":
        name, signature = "return", Signature(("outputs",))
    else:
        name = str(node.args[1]) if node.target is getattr else function_name(node.target)
        signature = signature_for(node.target, tuple([isinstance(arg, TensorType) for arg in args]), tuple(kwargs))
    floats = {operand: dtype for operand in _read(operands, name) if (dtype := float_dtype(types[operand]))}
    call = Call(node, name, signature, signature.bind(node.args, node.kwargs), signature.bind(args, kwargs), floats)
    if floats and signature.numbers:
        _read_as_numbers(call, known)
    return call


def _read_as_numbers(call: Call, known: dict[Node, torch.Tensor]) -> None:
    """A 0-dim tensor given as `eps`, `scale` or `p` is no operand: the kernel gets its value, whatever its dtype."""
    for parameter in call.signature.numbers.intersection(call.types) - {"fill_value"}:  # that one is data
        given, operand = call.types[parameter], call.arguments[parameter]
        if type(given) is TensorType and not given.shape:
            call.floats.pop(operand, None)
            call.types[parameter] = known[operand].item() if operand in known else given


def _is_switched_off(call: Call) -> bool:
    """True for dropout, alone or within attention or an RNN, that is out of training or has a rate of zero."""
    rate = "p" if "dropout" in call.name and "p" in call.signature.names else "dropout_p"
    return any(call.value(parameter) == 0 for parameter in ("training", "train", "dropout", rate))


def _read(operands: list[Node], name: str) -> list[Node]:
    if name in families.TYPE_QUERIES or name in families.LIKE_FACTORIES:
        return []
    return operands[:1] if name in families.SHAPED_AS_OTHER else operands


def _evaluate(call: Call, operands: list[Node], typed: TypedGraph, types: dict[Node, Any]) -> None:
    node = call.node
    try:
        effect = meta.evaluate(node, call.name, types, typed.known)
    except SampleError:
        raise
    except Exception as problem:
        typed.failure = typed.failure or (node, first_line(problem))
        # A half kernel may be all that is missing. The contracts can say so if they know which kernels were meant.
        wide = meta.evaluate_as(call, dict.fromkeys(call.floats, torch.float32), typed.calls)
        call.kernels = wide.kernels if wide else frozenset()
        return
    call.result, call.flops, call.kernels = effect.result, effect.flops, effect.kernels
    call.is_random = effect.may_draw and not _is_switched_off(call)
    call.view_of = None if effect.aliased is None else operands[effect.aliased]
    call.writes = None if effect.written is None else operands[effect.written]
    if node.target is operator.setitem:
        call.writes = operands[0]
    largest = effect.largest
    if largest > limits.TENSOR_ELEMENTS and "location" in node.meta:
        limits.enforce(largest, limits.TENSOR_ELEMENTS, "elements in a tensor", *node.meta["location"])
    if not (largest <= SMALL and _compute(call, typed, types)) and call.writes in typed.root:
        _forget(typed.root[call.writes], typed)


def _compute(call: Call, typed: TypedGraph, types: dict[Node, Any]) -> bool:
    """Run the call on real values, if all are known."""
    node, values = call.node, {}
    for operand in node.all_input_nodes:
        if operand not in typed.known and any(isinstance(leaf, TensorType) for leaf in leaves(types[operand])):
            return False
        values[operand] = typed.known.get(operand, types[operand])
    if call.is_random or call.name in families.UNINITIALISED or call.name.endswith("batch_dim"):
        return False
    # A failure that depends on values, such as an index out of range, is the rerun's to report.
    with suppress(Exception):
        args, kwargs = map_arg(node.args, values.__getitem__), map_arg(node.kwargs, values.__getitem__)
        result = invoke(node, args, dict(kwargs), meta.CPU)
        if isinstance(result, torch.Tensor):
            typed.known[node] = result
        return True
    return False


def _forget(root: Node, typed: TypedGraph) -> None:
    """Drop the values of memory that was written with unknown ones."""
    if root in typed.known:
        for node in [node for node in typed.known if typed.root.get(node) is root]:
            del typed.known[node]
