"""Give every value its shape and dtype, and find what shares memory, without making the weights.

- Every operand is taken as contiguous, so `reshape` and `contiguous` count as views: they may be.
- Small tensors whose values are known stay real, so that `.item()` and indexing see them.
- If a call fails, it and all that depends on it are `UNKNOWN`, and the first failure is kept.
"""

import operator
import warnings
from collections import defaultdict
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
from graphnet_cli.ops.calls import SEQUENCES, UNKNOWN, Call, TensorType, float_dtype, leaves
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
    """A graph with its inferred types. `calls` describes every node, in order."""

    graph: Graph
    calls: dict[Node, Call] = field(default_factory=dict)
    known: dict[Node, torch.Tensor] = field(default_factory=dict)
    root: dict[Node, Node] = field(default_factory=dict)  # value -> the node that allocated its memory
    writers: dict[Node, list[Node]] = field(default_factory=lambda: defaultdict(list))  # by root
    index: dict[Node, int] = field(default_factory=dict)
    failure: tuple[Node, str] | None = None

    @cached_property
    def float_calls(self) -> list[Call]:
        """List the calls that read or give a float tensor, including the graph's float arguments."""
        return [call for call in self.calls.values() if call.dtype or call.floats]

    @cached_property
    def float_operations(self) -> list[Call]:
        """List the float calls without the graph's arguments, which are many and which most passes skip."""
        return [call for call in self.float_calls if call.node.op != "placeholder"]

    def is_written_after(self, node: Node, moment: Node | None = None) -> bool:
        """Return True if `node`'s memory is written at or after `moment`, so that a cast of it would miss the write."""
        writers = self.writers.get(self.root[node])
        return bool(writers and self.index[writers[-1]] >= self.index[moment or node])

    @cached_property
    def flops(self) -> int:
        """Count the FLOPs of matmuls, convolutions and attention. Other calls count as free."""
        return sum(call.flops for call in self.float_operations)

    @property
    def argument_bytes(self) -> int:
        arguments = (self.calls[node].result for node in self.graph.find_nodes(op="placeholder"))
        return sum(argument.nbytes for argument in arguments if isinstance(argument, TensorType))

    def outputs_in(self, dtype: torch.dtype) -> int:
        outputs = leaves(self.calls[self.graph.output_node()].types["outputs"])
        return sum(isinstance(output, TensorType) and output.dtype == dtype for output in outputs)

    def flops_share(self, dtype: torch.dtype) -> float:
        low = sum(call.flops for call in self.float_operations if call.dtype == dtype)
        return low / self.flops if self.flops else 1.0

    def values_share(self, dtype: torch.dtype) -> float | None:
        """Return the share of `dtype` among the float elements that calls other than casts read, if they read any."""
        total = low = 0
        for call in self.float_operations:
            if call.node.op == "output" or call.name in families.CASTS or call.picks_a_result:
                continue
            for node in call.floats:
                for operand in leaves(self.calls[node].result):
                    if type(operand) is TensorType and operand.dtype.is_floating_point:
                        elements = operand.numel
                        total += elements
                        low += elements * (operand.dtype == dtype)
        return low / total if total else None


def infer(graph: Graph, inputs: Mapping[str, Any], is_limited: bool = True) -> TypedGraph:
    """Infer a graph's types. `inputs` maps each argument's name to a `TensorType`, a tensor or a Python number."""
    inference = _Inference(TypedGraph(graph), is_limited)
    with warnings.catch_warnings(action="ignore"), torch.inference_mode(False), torch.no_grad():
        for node in graph.nodes:
            is_argument = node.op == "placeholder"
            inference.add(inference.argument(node, inputs[node.target]) if is_argument else inference.operation(node))
    return inference.typed


class _Inference:
    def __init__(self, typed: TypedGraph, is_limited: bool) -> None:
        self.typed, self.is_limited = typed, is_limited
        self.types: dict[Node, Any] = {}  # as they are now: `unsqueeze_` and its kin change a shape
        self.unknown: set[Node] = set()
        self.first_pick: dict[tuple[Node, str], Node] = {}
        self.known_aliases: dict[Node, list[Node]] = defaultdict(list)  # by root

    def argument(self, node: Node, value: Any) -> Call:
        call = Call(node, "argument", _NO_SIGNATURE, _NOTHING, _NOTHING, _NOTHING, meta.type_of(value))
        if call.result is not value:
            self.typed.known[node] = value.clone()
        return call

    def operation(self, node: Node) -> Call:
        operands = node.all_input_nodes
        call = self._describe(node, operands)
        if node.op == "output" or call.name in _WITHOUT_EFFECT:
            call.result = 0 if call.name == "vmap_increment_nesting" else None
        elif node.op != "get_attr" and self.unknown.isdisjoint(operands):
            self._evaluate(call, operands)
        return call

    def add(self, call: Call) -> None:
        typed, node = self.typed, call.node
        typed.index[node], typed.calls[node] = len(typed.calls), call
        self.types[node], call.dtype = call.result, float_dtype(call.result)
        root = typed.root[node] = self._root_of(call) if call.view_of or call.writes else node
        if call.result is UNKNOWN:
            self.unknown.add(node)
        if node in typed.known:
            self.known_aliases[root].append(node)
        for operand in call.written:
            typed.writers[typed.root[operand]].append(node)
        if call.writes and call.view_of is call.writes and isinstance(call.result, TensorType):
            self.types[call.writes] = call.result

    def _root_of(self, call: Call) -> Node:
        if call.view_of and call.picks_a_result and not self.typed.calls[call.view_of].view_of:
            # Each result of such a call has memory of its own, which the first pick of it stands for.
            return self.first_pick.setdefault((call.view_of, str(call.arguments["index"])), call.node)
        shared = call.view_of or (call.writes if call.result is None else None)
        return self.typed.root[shared] if shared else call.node

    def _describe(self, node: Node, operands: list[Node]) -> Call:
        calls, type_of = self.typed.calls, self.types.__getitem__
        args, kwargs = node.args, node.kwargs
        arg_types, kwarg_types = map_arg(args, type_of), kwargs and map_arg(kwargs, type_of)
        if node.op == "output":
            name, signature = "return", Signature(("outputs",))
        else:
            name = str(args[1]) if node.target is getattr else function_name(node.target)
            is_tensor = tuple([isinstance(arg, TensorType) for arg in arg_types])
            signature = signature_for(node.target, is_tensor, tuple(kwargs))
        arguments = signature.bind(args, kwargs)
        floats = {operand: dtype for operand in _read(operands, name, arguments) if (dtype := calls[operand].dtype)}
        call = Call(node, name, signature, arguments, signature.bind(arg_types, kwarg_types), floats)
        call.is_cast = name in families.CASTS and (name not in ("to", "to_copy") or _is_given_a_dtype(call))
        call.picks_a_result = name == "getitem" and isinstance(call.types.get("input"), SEQUENCES)
        if floats and signature.numbers:
            _read_as_numbers(call, self.typed.known)
        return call

    def _evaluate(self, call: Call, operands: list[Node]) -> None:
        typed, node = self.typed, call.node
        try:
            effect = meta.evaluate(node, call.name, self.types, typed.known)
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
        if call.name in ("batch_norm", "instance_norm") and (statistics := _updated_statistics(call)):
            call.written = statistics
        elif written := (0,) if node.target is operator.setitem else effect.written:
            call.writes, call.written = operands[written[0]], tuple([operands[at] for at in written])
        largest = effect.largest
        if largest > limits.TENSOR_ELEMENTS and self.is_limited and "location" in node.meta:
            limits.enforce(largest, limits.TENSOR_ELEMENTS, "elements in a tensor", *node.meta["location"])
        was_computed = largest <= SMALL and self._compute(call, operands)
        for operand in () if was_computed else call.written:
            self._forget(typed.root[operand])

    def _compute(self, call: Call, operands: list[Node]) -> bool:
        """Run a call that makes or changes a tensor on real values, if all are known. Return True if it ran."""
        node, known, values = call.node, self.typed.known, {}
        if type(call.result) is not TensorType and not call.writes:
            return False
        for operand in operands:
            if operand not in known and _holds_a_tensor(self.types[operand]):
                return False
            values[operand] = known.get(operand, self.types[operand])
        if call.is_random or call.name in families.UNINITIALISED or call.name.endswith("batch_dim"):
            return False
        # A failure that depends on values, such as an index out of range, is the rerun's to report.
        with suppress(Exception):
            args, kwargs = map_arg(node.args, values.__getitem__), map_arg(node.kwargs, values.__getitem__)
            result = invoke(node, args, dict(kwargs), meta.CPU)
            if isinstance(result, torch.Tensor):
                known[node] = result
            return True
        return False

    def _forget(self, root: Node) -> None:
        """Drop the known values of memory that was overwritten with unknown ones."""
        if root in self.typed.known:
            for node in self.known_aliases.pop(root):
                del self.typed.known[node]


def _holds_a_tensor(inferred: Any) -> bool:
    return any(map(_holds_a_tensor, inferred)) if isinstance(inferred, SEQUENCES) else type(inferred) is TensorType


def _is_given_a_dtype(call: Call) -> bool:
    return any(type(value) in (torch.dtype, TensorType) for value in list(call.types.values())[1:])


def _read_as_numbers(call: Call, known: dict[Node, torch.Tensor]) -> None:
    """Treat a 0-dim tensor given as `eps`, `scale` or `p` as a number, since the kernel reads only its value."""
    for parameter in call.signature.numbers:
        given = call.types.get(parameter)
        if type(given) is TensorType and not given.shape and parameter != "fill_value":  # that one is data
            operand = call.arguments[parameter]
            call.floats.pop(operand, None)
            call.types[parameter] = known[operand].item() if operand in known else given


def _is_switched_off(call: Call) -> bool:
    """Return True for dropout, alone or within attention or an RNN, that is not training or has a rate of zero."""
    rate = "p" if "dropout" in call.name and "p" in call.signature.names else "dropout_p"
    return any(call.value(parameter) == 0 for parameter in ("training", "train", "dropout", rate))


def _updated_statistics(call: Call) -> tuple[Node, ...]:
    """Return the running statistics that a norm in training writes to. Schemas and version counters omit this."""
    is_training = call.value("training") or call.value("use_input_stats")
    if not is_training or "_legit_functional" in getattr(call.node.target, "__name__", ""):
        return ()
    given = map(call.arguments.get, ("running_mean", "running_var"))
    return tuple([operand for operand in given if isinstance(operand, Node)])


def _read(operands: list[Node], name: str, arguments: dict[str, Any]) -> list[Node]:
    if name in families.TYPE_QUERIES or name in families.LIKE_FACTORIES:
        return []
    return [item for item in operands if item is arguments["input"]] if name in families.SHAPED_AS_OTHER else operands
