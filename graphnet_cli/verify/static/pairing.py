"""Pair each node of a converted graph with the original's, and find the faults that need no run."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Code, Finding
from graphnet_cli.graph.findings import failure_of, finding_at
from graphnet_cli.graph.flow import downstream
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.graph.program import Program
from graphnet_cli.ops.calls import HALF_DTYPES, Call
from graphnet_cli.options import dtype_name
from graphnet_cli.thresholds import LEAST_LOW_FLOPS
from graphnet_cli.verify.metric import Metric
from graphnet_cli.verify.static.accumulation import check_accumulation
from graphnet_cli.verify.static.constants import Changes, changed_data, doubtful, first_unjustified
from graphnet_cli.verify.static.contracts import check_contracts
from graphnet_cli.verify.static.structure import is_transparent, match_graphs, operands_in_order


@dataclass(frozen=True, eq=False)
class PairedGraph:
    original: Program
    converted: Program
    partners: dict[Node, Node]  # by the original's node; casts have none
    changed: Changes

    @property
    def has_original(self) -> bool:
        """False for a graph that is checked alone, which is paired with itself."""
        return self.original is not self.converted

    def twin(self, node: Node) -> Call:
        """Return the converted call that stands for a node of the original, or for the value that this node casts."""
        typed = self.converted.typed
        return typed.calls[self.partners.get(node) or self._inherited.get(node) or typed.graph.output_node()]

    @cached_property
    def _inherited(self) -> dict[Node, Node | None]:
        """The partners that casts take over from their operands. One pass finds all, however long a chain is."""
        found: dict[Node, Node | None] = {}
        for node in self.original.typed.calls:
            if node not in self.partners and (operands := node.all_input_nodes):
                found[node] = self.partners.get(operands[0]) or found.get(operands[0])
        return found

    def operands(self, call: Call) -> list[tuple[Node, Node]]:
        """Return each operand of a call of the original, with the operand that the call's partner reads instead."""
        return list(zip(operands_in_order(call), operands_in_order(self.twin(call.node)), strict=True))

    def roundings(self, call: Call) -> dict[Node, set[torch.dtype]]:
        """Return, for each operand, the dtypes below float32 that it passes through only in the conversion."""
        return {
            ours: {dtype for dtype in cast_chain(theirs, self.converted.typed) if dtype.itemsize < 4}.difference(
                cast_chain(ours, self.original.typed)
            )
            for ours, theirs in (self.operands(call) if call.node in self.partners else ())
        }

    def is_rounded(self, node: Node) -> bool:
        """True if the conversion holds this value of the original below float32, or hands it to some call so."""
        own = self.twin(node).dtype
        return bool(own and own.itemsize < 4) or node in self._handed_over_rounded

    @cached_property
    def _handed_over_rounded(self) -> set[Node]:
        calls = self.original.typed.calls.values()
        return {operand for call in calls for operand, dtypes in self.roundings(call).items() if dtypes}

    @cached_property
    def incomparable(self) -> set[Node]:
        """The values that may hold a changed finite constant. They differ by design, so only their effects count."""
        return downstream(self.original.typed, doubtful(self.changed))


def cast_chain(node: Node, typed: TypedGraph) -> list[torch.dtype]:
    """Return the float dtypes that a value has had, from the call that computed it through each cast to `node`."""
    chain = [typed.calls[node]]
    while chain[-1].node.op != "placeholder" and is_transparent(chain[-1]):
        chain.append(typed.calls[chain[-1].arguments["input"]])
    return [call.dtype for call in reversed(chain) if call.dtype]


def pair_up(
    original: Program | None, converted: Program, metric: Metric, will_run: bool
) -> tuple[PairedGraph, Finding | None]:
    """Pair the graphs, and return the first static finding. A fault of the conversion outweighs one of the original."""
    typed = converted.typed
    if original is None:
        pair = PairedGraph(converted, converted, {node: node for node in typed.calls}, {})
        finding = check_contracts(typed) or failure_of(typed, Code.CRASH)
    else:
        pair, finding = _paired(original, converted)
    is_rerun = will_run and not pair.original.typed.failure
    if not finding and not is_rerun and (unjustified := first_unjustified(pair.changed, metric.dtype)):
        node, old, new = unjustified
        finding = finding_at(pair.twin(node), Code.GRAPH_CHANGED, f"the constant {old:g} has become {new:g}")
    finding = finding or failure_of(pair.original.typed, Code.ORIGINAL_CRASHES, "the original raises: ")
    finding = finding or (None if metric.may_stay_wide else check_dtype(typed, metric.dtype))
    return pair, finding or (None if is_rerun else check_accumulation(typed, metric.tolerance))


def _paired(original: Program, converted: Program) -> tuple[PairedGraph, Finding | None]:
    """Pair the graphs, and return any broken contract, call that raises, or difference between them."""
    match = match_graphs(original.typed, converted.typed)
    data, other_data = changed_data(original, converted)
    finding = check_contracts(converted.typed)
    if finding is None and converted.typed.failure:
        failed = converted.typed.failure[0]
        if not original.typed.failure or match.partners.get(original.typed.failure[0]) is not failed:
            finding = match.difference or failure_of(converted.typed, Code.CRASH)
    pair = PairedGraph(original, converted, match.partners, match.changed | data)
    return pair, finding or match.difference or other_data


def check_dtype(typed: TypedGraph, dtype: torch.dtype) -> Finding | None:
    """Return a finding if only a token of the graph is in `dtype`. A graph with no FLOPs may be wholly float32."""
    if typed.flops and (share := typed.flops_share(dtype)) < LEAST_LOW_FLOPS:
        call = max((call for call in typed.float_operations if call.dtype != dtype), key=lambda call: call.flops)
        what = f"only {share:.2g} of the FLOPs run" if share else "no matmul or convolution runs"
    elif not typed.flops and (halves := [call for call in typed.float_calls if call.dtype in HALF_DTYPES]):
        if any(call.dtype == dtype for call in halves):
            return None
        call, what = halves[0], "no value is"
    else:
        return None
    return finding_at(call, Code.NOT_CONVERTED, f"{what} in {dtype_name(dtype)}; this is {dtype_name(call.dtype)}")
