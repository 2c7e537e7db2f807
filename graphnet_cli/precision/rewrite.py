"""Carry out a plan on a copy of the graph.

- A cast stands right before its first user, and serves later ones until something writes to the value.
- Factories, the sample's own casts, `dtype=` arguments and assertions on dtypes are retargeted.
- Mask constants are replaced.
- Nothing else is added, dropped or changed.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_aggregate, map_arg

from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import HALF_DTYPES, Call, TensorType, float_dtype
from graphnet_cli.options import dtype_name
from graphnet_cli.precision.plan import Decision, Plan, is_retargetable
from graphnet_cli.sample.model_printer import variable
from graphnet_cli.torch_private.nodes import append_node

_SUFFIX = {torch.float16: "f16", torch.bfloat16: "bf16", torch.float32: "f32"}


@dataclass(frozen=True)
class Rewritten:
    graph: Graph
    casts: dict[Node, list[Node]]  # original node -> the casts that were added for it


def rewrite(typed: TypedGraph, plan: Plan, target: torch.dtype) -> Rewritten:
    return _Rewriter(typed, plan, target).run()


class _Rewriter:
    def __init__(self, typed: TypedGraph, plan: Plan, target: torch.dtype) -> None:
        self.typed, self.plan, self.target = typed, plan, target
        self.graph = Graph()
        self.copies: dict[Node, Node] = {}
        self.reusable: dict[Node, dict[tuple[Node, torch.dtype], Node]] = defaultdict(dict)  # casts, by root
        self.added: dict[Node, list[Node]] = defaultdict(list)
        self.names = {variable(node) for node in typed.calls}
        self.repeats: Counter[str] = Counter()

    def run(self) -> Rewritten:
        for node, call in self.typed.calls.items():
            decision = self.plan.get(node)
            op, target, args, kwargs = self._rewritten(call, decision)
            self.copies[node] = append_node(self.graph, op, target, args, kwargs, node.name, node.meta)
            if decision and decision.held_as:
                self.copies[node] = self._cast(node, decision.held_as, node)
            for operand in call.written:
                self.reusable.pop(self.typed.root[operand], None)
        return Rewritten(self.graph, dict(self.added))

    def _rewritten(self, call: Call, decision: Decision | None) -> tuple[str, Any, tuple[Any, ...], dict[str, Any]]:
        node, operands = call.node, self.copies
        op, target, args, kwargs = node.op, node.target, node.args, node.kwargs
        if op == "placeholder":
            return op, target, (), {}
        if decision and decision.casts:
            operands = {operand: self.copies[operand] for operand in node.all_input_nodes}
            operands |= {item: self._operand_as(item, dtype, node) for item, dtype in decision.casts.items()}
        if decision and (decision.literals or _may_name_dtype(call)):
            target, args, kwargs = self._retarget(call, decision)
            op = "call_method" if target == "to" else op
        elif call.name == "enter_autocast":
            args = tuple(self.target if argument in HALF_DTYPES else argument for argument in args)
        elif call.name == "assert_tensor_metadata" and (asserted := self._planned_value(call.arguments.get("a"))):
            args, kwargs = map_aggregate((args, kwargs), partial(_with_dtype, asserted))
        return op, target, map_arg(args, operands.__getitem__), map_arg(kwargs, operands.__getitem__)

    def _planned_value(self, value: Any) -> torch.dtype | None:
        is_float = isinstance(value, Node) and self.typed.calls[value].dtype
        return self.plan[value].value_dtype if is_float else None

    def _operand_as(self, value: Node, dtype: torch.dtype, user: Node) -> Node:
        call = self.typed.calls[value]
        if call.is_cast and len(value.args) + len(value.kwargs) <= 2:
            # Rather than undo the sample's own upcast, read what it read.
            for source in call.floats:
                is_settled = not self.typed.is_written_after(value) and not self.typed.is_written_after(source, value)
                if is_settled and dtype in HALF_DTYPES and self.plan[source].value_dtype == dtype:
                    return self.copies[source]
        casts = self.reusable[self.typed.root[value]]
        if (value, dtype) not in casts:
            casts[value, dtype] = self._cast(value, dtype, user)
        return casts[value, dtype]

    def _cast(self, value: Node, dtype: torch.dtype, user: Node) -> Node:
        name = stem = f"{value.name}_{_SUFFIX.get(dtype, dtype_name(dtype))}"
        while name in self.names:
            name = f"{stem}_{self.repeats[stem] or ''}"
            self.repeats[stem] += 1
        self.names.add(name)
        meta = {"location": user.meta["location"]} if "location" in user.meta else {}
        cast = append_node(self.graph, "call_method", "to", (self.copies[value], dtype), {}, name, meta)
        self.added[user].append(cast)
        return cast

    def _retarget(self, call: Call, decision: Decision) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
        node, dtype = call.node, decision.dtype
        named_dtype = False

        def replace(leaf: Any) -> Any:
            nonlocal named_dtype
            if isinstance(leaf, torch.dtype) and leaf.is_floating_point and call.dtype:
                named_dtype = True
                return dtype
            return decision.literals.get(leaf, leaf) if type(leaf) in (int, float) else leaf

        target = node.target
        args, kwargs = map_aggregate(node.args, replace), dict(map_aggregate(node.kwargs, replace))
        if is_retargetable(call) and not named_dtype and self._implied(call) != dtype:
            if call.is_cast:
                target, args, kwargs = "to", (call.arguments["input"], dtype), {}
            else:
                kwargs["dtype"] = dtype
        if call.is_cast and self._stops_copying(call, dtype):
            target, args, kwargs = "to", (call.arguments["input"], dtype), {"copy": True}
        return target, args, kwargs

    def _implied(self, call: Call) -> torch.dtype | None:
        """Return the dtype that a factory or a cast which names no dtype would give under the plan."""
        lender = call.arguments.get("input" if call.name in families.LIKE_FACTORIES else "dtype")
        if call.is_cast:
            lender = next((item for item in call.node.all_input_nodes if item is not call.arguments["input"]), None)
        if not isinstance(lender, Node):
            return call.dtype
        result = self.typed.calls[lender].result
        is_float_tensor = isinstance(result, TensorType) and float_dtype(result)
        return self.plan[lender].value_dtype if is_float_tensor else None

    def _stops_copying(self, call: Call, dtype: torch.dtype) -> bool:
        """Return True if a cast that made a copy would now return its operand, and a later write would show it."""
        return any(
            call.dtype
            and call.view_of is None
            and self.plan[source].value_dtype == dtype
            and (self.typed.is_written_after(call.node) or self.typed.is_written_after(source, call.node))
            for source in call.floats
        )


def _with_dtype(dtype: torch.dtype, leaf: Any) -> Any:
    return dtype if isinstance(leaf, torch.dtype) and leaf.is_floating_point else leaf


def _may_name_dtype(call: Call) -> bool:
    return is_retargetable(call) or torch.dtype in map(type, call.types.values())
