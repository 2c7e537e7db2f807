"""Choose a dtype for every float value, each with its reason.

- A pinned node (see `pins`) has its pin's precision.
- Any other follows its operands, and goes low where they are mixed.
- Arguments, factories, the sample's own casts and views of them cost nothing to retarget, so their users decide:
  wide if all of them want that, else low. This is what keeps a value from going down only to come up again.
- Memory that is written in place has one dtype, which is wide if any of its names is pinned wide.
- Where guesses alone would keep a graph wide, as they would a piece that is one `cos`, they are dropped: the rerun
  decides instead.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import torch
from torch.fx import Node

from graphnet_cli.graph import meta
from graphnet_cli.graph.findings import line_of
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import HALF_DTYPES, Call, TensorType, float_dtype
from graphnet_cli.ops.contracts import SAVED_STATISTICS, STATISTICS, fits, takes_wide_parameters
from graphnet_cli.precision.masks import Replacements, find_replacements
from graphnet_cli.precision.pins import NOTHING_KNOWN, PlanConstraints, Precision, find_pins
from graphnet_cli.thresholds import LEAST_LOW_FLOPS

# Given `dtype=torch.float32`, these take a half operand as it is and compute in float32.
_UPCASTING = families.REDUCTIONS | {"softmax", "log_softmax"}


@dataclass(slots=True)
class Decision:
    dtype: torch.dtype  # what the node computes in
    reason: str
    held_as: torch.dtype | None = None  # its result is cast to this at once, and no user sees it otherwise
    casts: dict[Node, torch.dtype] = field(default_factory=dict)  # the operands to cast first
    literals: Replacements = field(default_factory=dict)

    @property
    def value_dtype(self) -> torch.dtype:
        return self.held_as or self.dtype


Plan = dict[Node, Decision]


def plan(typed: TypedGraph, constraints: PlanConstraints) -> Plan:
    decisions = _Planner(typed, constraints, guessing=True).run()
    if _is_converted(typed, decisions, constraints.target):
        return decisions
    # What repair or an override has widened is no reason to drop the guesses elsewhere.
    unaided = replace(constraints, widened=frozenset(), rules=replace(constraints.rules, overrides=()))
    if unaided != constraints and _is_converted(
        typed, _Planner(typed, unaided, guessing=True).run(), constraints.target
    ):
        return decisions
    return _Planner(typed, constraints, guessing=False).run()


def _is_converted(typed: TypedGraph, decisions: Plan, target: torch.dtype) -> bool:
    """Return True if more than a token of the FLOPs runs low or, in a graph with none, if any float call does."""
    work = [call for call in typed.float_operations if call.floats and call.node.op != "output" and not call.is_cast]
    heavy = [call for call in work if call.name in families.HEAVY]
    low = [call for call in heavy or work if decisions[call.node].dtype == target]
    return not work or (bool(low) and sum(call.flops for call in low) >= LEAST_LOW_FLOPS * typed.flops)


def unknown_functions(typed: TypedGraph, decisions: Plan) -> list[str]:
    """Name the functions that stay wide only because nothing is known of them."""
    return sorted({typed.calls[node].name for node, decision in decisions.items() if decision.reason == NOTHING_KNOWN})


def is_retargetable(call: Call) -> bool:
    """Return True if the node's dtype is written down, as a factory's is, so that changing it takes no cast."""
    if call.dtype is None:
        return False
    if call.node.op == "placeholder" or call.is_cast:
        return True
    if call.floats:
        return call.name == "full"  # whose dtype is not that of a 0-dim fill value
    return call.name in families.FACTORIES or isinstance(call.value("dtype"), torch.dtype)


def _widened(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float64 else torch.float32


def _original_dtype(call: Call) -> torch.dtype:
    return call.dtype or max(call.floats.values(), key=lambda dtype: dtype.itemsize)


class _Planner:
    def __init__(self, typed: TypedGraph, constraints: PlanConstraints, guessing: bool) -> None:
        self.typed, self.target = typed, constraints.target
        self.masks = find_replacements(typed, constraints.target)
        self.pins = find_pins(typed, constraints, self.masks, guessing)
        self.calls = typed.float_calls
        self.decisions: Plan = {}
        self.undecided: set[Node] = set()  # left to their users; low until then
        self.low_effects: dict[Node, meta.Effect | None] = {}  # of calls with several results

    def run(self) -> Plan:
        wide_memory = self._wide_memory()
        for call in self.calls:
            self.decisions[call.node] = self._decide(call, wide_memory)
        self.low_effects.clear()  # users will yet change what some of those calls read
        wanted: dict[Node, set[torch.dtype]] = defaultdict(set)
        needs: dict[Node, dict[Node, torch.dtype]] = {}
        for call in reversed(self.calls):
            self._heed_users(call, wanted[call.node])
            needs[call.node] = self._needs(call) if call.floats else {}
            if call.node not in self.pins or self.pins[call.node].widens_arguments:
                for operand, dtype in needs[call.node].items():
                    wanted[operand].add(dtype)
        for call in self.typed.float_operations:
            decision = self.decisions[call.node]
            decision.casts, decision.literals = self._casts(call, needs[call.node]), self._literals(call)
            if call.picks_a_result and self._needs_settling(call):
                decision.held_as = decision.dtype
        return self.decisions

    def _pinned_dtype(self, call: Call) -> torch.dtype | None:
        pin = self.pins.get(call.node)
        if pin is None:
            return None
        if pin.precision is Precision.LOW:
            return self.target
        return _widened(_original_dtype(call)) if pin.precision is Precision.WIDE else _original_dtype(call)

    def _wide_memory(self) -> dict[Node, Decision]:
        """Find the memory that is written in place and is pinned wide under any of its names, keyed by its root."""
        wide = {}
        for call in self.calls if self.typed.writers else ():
            root, dtype = self.typed.root[call.node], self._pinned_dtype(call)
            if dtype and dtype != self.target and root not in wide and self.typed.is_written_after(call.node):
                reason = f"written in place, and {line_of(call.node)} stays wide: {self.pins[call.node].reason}"
                wide[root] = Decision(dtype, reason)
        return wide

    def _decide(self, call: Call, wide_memory: dict[Node, Decision]) -> Decision:
        node, root = call.node, self.typed.root[call.node]
        is_written, pinned = self.typed.is_written_after(node), self._pinned_dtype(call)
        if is_written and root is not node and root in self.decisions and self.typed.calls[root].dtype:
            shared = self.decisions[root].value_dtype
            reason = self.pins[node].reason if pinned == shared else f"shares memory with {line_of(root)}"
            return Decision(shared, reason)
        if pinned:
            decision = Decision(pinned, self.pins[node].reason)
        elif call.picks_a_result and self._is_side_result(call) and not is_written:
            decision = Decision(self.target, "its dtype depends on the device, so it is cast for its users")
            self.undecided.add(node)
        elif is_retargetable(call) or (call.is_view and call.view_of in self.undecided):
            decision = Decision(self.target, "goes low, which takes no cast")
            if not is_written:
                self.undecided.add(node)
        else:
            decision = self._follow(call)
        memory = wide_memory.get(node)
        if memory is None or memory.dtype == decision.dtype:
            return decision
        if call.name in families.HEAVY and isinstance(call.result, TensorType):
            return Decision(decision.dtype, f"{decision.reason}; its result is {memory.reason}", held_as=memory.dtype)
        return memory

    def _is_side_result(self, pick: Call) -> bool:
        """Return True for a result of a low call that may be float32, such as a `native_layer_norm`'s mean on CUDA."""
        source, index = self.typed.calls.get(pick.arguments["input"]), pick.types["index"]
        if not source or source.is_view or not source.floats or self.decisions[source.node].dtype != self.target:
            return False
        if source.node not in self.low_effects:
            self.low_effects[source.node] = meta.evaluate_as(source, self._needs(source), self.typed.calls)
        effect = self.low_effects[source.node] if type(index) is int else None
        return effect is not None and float_dtype(effect.result[index]) not in (None, self.target)

    def _needs_settling(self, pick: Call) -> bool:
        """Return True if a picked result must be cast once it is picked, since a tuple of results cannot be cast."""
        is_read = any(user.op != "output" or user in self.pins for user in pick.node.users)
        if not pick.dtype or not isinstance(pick.result, TensorType) or not is_read:
            return False
        own = self.decisions[pick.node].dtype
        return any(self.decisions[source].dtype != own for source in pick.floats) or self._is_side_result(pick)

    def _follow(self, call: Call) -> Decision:
        if not call.floats:
            return Decision(_original_dtype(call), "computed from integers, in torch's default dtype")
        dtypes = {self.decisions[operand].value_dtype for operand in self._leading_operands(call)}
        if call.name in families.COMPARISONS and len(dtypes) > 1:
            dtypes.discard(self.target)
        if len(dtypes) == 1 and call.is_view:
            return Decision(dtypes.pop(), "a view of its operand")
        if dtypes.isdisjoint(HALF_DTYPES):
            return Decision(max(dtypes, key=lambda dtype: dtype.itemsize), "follows its operands")
        return Decision(self.target, "follows its operands" if len(dtypes) == 1 else "its operands are mixed")

    def _leading_operands(self, call: Call) -> list[Node]:
        """List the float operands that have to be in the call's own dtype."""
        operands = list(call.floats)
        if takes_wide_parameters(call):
            data = [value for name, value in call.arguments.items() if name not in STATISTICS]
            return [operand for operand in operands if operand in data] or operands
        if call.name in families.PROMOTING and call.name not in ("cat", "stack"):
            shaped = [item for item in operands if getattr(self.typed.calls[item].result, "shape", True)]
            return shaped or operands
        return operands

    def _heed_users(self, call: Call, wanted: set[torch.dtype]) -> None:
        """Settle a dtype that was left open, now that it is known in which dtypes later calls want the value."""
        node, decision = call.node, self.decisions[call.node]
        wide = wanted.difference(HALF_DTYPES)
        if node in self.undecided:
            # If the sample's cast of a wide value went low, its wide users would read a value rounded for nothing.
            rounds = call.is_cast and any(self.decisions[item].value_dtype != self.target for item in call.floats)
            was_half = node.op == "placeholder" and call.dtype in HALF_DTYPES
            if (wide and not was_half and self.target not in wanted) or (rounds and (wide or not node.users)):
                decision.dtype, decision.reason = _widened(_original_dtype(call)), "its users need it wide"
        elif call.is_view and wanted == {self.target} and decision.dtype != self.target:
            base = self.typed.calls[call.view_of or node]
            if node not in self.pins and isinstance(base.result, TensorType) and not self.typed.is_written_after(node):
                decision.dtype, decision.reason = self.target, "a view for low users: one cast of its base serves all"

    def _needs(self, call: Call) -> dict[Node, torch.dtype]:
        """Return the dtype in which the call wants each of its operands."""
        pin, dtype = self.pins.get(call.node), self.decisions[call.node].dtype
        if pin and pin.precision is Precision.UNCHANGED:
            return call.floats
        if call.node.op == "output":
            return dict.fromkeys(call.floats, self.target) if pin and pin.precision is Precision.LOW else {}
        needs = dict.fromkeys(self._leading_operands(call), dtype)
        if takes_wide_parameters(call):
            parameters = [item for name in STATISTICS if (item := call.arguments.get(name)) in call.floats]
            has_saved = any(name in call.arguments for name in SAVED_STATISTICS)
            is_wide = dtype == self.target and (has_saved or any(self.decisions[x].dtype != dtype for x in parameters))
            needs = dict.fromkeys(parameters, torch.float32 if is_wide else dtype) | needs
        return needs

    def _casts(self, call: Call, needs: dict[Node, torch.dtype]) -> dict[Node, torch.dtype]:
        if call.is_cast or not needs or is_retargetable(call):
            return {}
        dtype = self.decisions[call.node].dtype
        have = {operand: self.decisions[operand].value_dtype for operand in needs}
        if call.name in families.PROMOTING and "out" not in call.arguments:
            # torch itself rounds what is written in place, and widens all operands if one is wide: no cast is needed.
            promotes = (
                dtype not in HALF_DTYPES and torch.float64 not in have.values() and set(needs.values()) == {dtype}
            )
            if call.writes or (promotes and dtype in have.values()):
                return {}
            needs = dict(list(needs.items())[:1]) if promotes else needs
        elif dtype not in HALF_DTYPES and call.name in _UPCASTING and call.types.get("dtype"):
            return {}
        return {
            operand: needed
            for operand, needed in needs.items()
            if have[operand] != needed and isinstance(self.typed.calls[operand].result, TensorType)
        }

    def _literals(self, call: Call) -> Replacements:
        replacements, pin = self.masks.get(call.node, {}), self.pins.get(call.node)
        if self.decisions[call.node].dtype == self.target:
            return replacements
        if call.name in families.BOUNDING or (pin and pin.keeps_literals):
            return {}
        # A mask that is built in float32 is cast to the target before it is used, so it must fit there too.
        return {old: new for old, new in replacements.items() if not fits(old, self.target)}
