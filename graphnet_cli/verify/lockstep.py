"""Run converted graphs beside their original, node by node on the same values, and measure as they go.

Every measurement is keyed by the original's node.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.ops.calls import Call, TensorType, leaves
from graphnet_cli.precision.masks import fill_thresholds
from graphnet_cli.run.interpreter import Crash, Interpreter
from graphnet_cli.run.typed_sample import TypedSample
from graphnet_cli.run.values import Values
from graphnet_cli.verify.cancellation import narrow_sums, unlucky_error
from graphnet_cli.verify.signal import ANY_FILL, Signal, error_where_masks_agree, is_continuous, share_that_differs
from graphnet_cli.verify.structure import operands_in_order

# An output with a smaller norm has died out, and its error is taken against this one.
FAINTEST_OUTPUT = 1e-3


@dataclass(frozen=True)
class PairedGraph:
    """A graph to run beside the original. `rounding` names arguments to round to a dtype and widen again.

    They are multiplied by `dither` while they are rounded, so that each factor gives other errors of the same size.
    """

    subject: TypedSample
    partners: dict[Node, Node]
    rounding: dict[str, torch.dtype] = field(default_factory=dict)
    dither: float = 1.0


@dataclass
class Reference:
    """What the original did."""

    peaks: dict[Node, float] = field(default_factory=dict)
    rms: dict[Node, float] = field(default_factory=dict)
    crash: Crash | None = None
    first_non_finite: Node | None = None
    outputs_are_nan: bool = False
    outputs_are_infinite: bool = False  # upwards: minus infinity may be a mask
    output_peak: float = 0.0
    output_is_faint: bool = False


@dataclass
class Comparison:
    """How one side differed. A node's error includes all that came before it."""

    errors: dict[Node, float] = field(default_factory=dict)
    crash: Crash | None = None
    output_error: float = 0.0
    unlucky_error: float = 0.0  # of a narrow sum, at other weights; see `cancellation`


class Arguments:
    """Draws each of the original's tensors once for all sides, and holds it only until the step ends."""

    def __init__(self, original: TypedSample, values: Values, device: torch.device) -> None:
        self.original, self.values, self.device = original, values, device
        self.drawn: dict[str, torch.Tensor] = {}

    def interpreter_for(self, side: PairedGraph | None = None) -> Interpreter:
        subject = side.subject if side else self.original

        def fetch(node: Node) -> Any:
            name = str(node.target)
            if name in subject.inputs.sizes:
                return subject.inputs.sizes[name]
            record = subject.inputs.records[name]
            if record.fields.get("data") is not None:
                return self._placed(subject.inputs.draw(name, self.values))
            if name not in self.drawn:
                self.drawn[name] = self._placed(self.original.inputs.draw(name, self.values))
            tensor = self.drawn[name]
            if side and name in side.rounding:
                tensor = _rounded(tensor, side.rounding[name], side.dither)
            return tensor.to(record.dtype, copy=subject.typed.is_written_after(node))

        return Interpreter(subject.typed, fetch, self.device, self.values.seed, is_reference=subject is self.original)

    def _placed(self, tensor: torch.Tensor) -> torch.Tensor:
        # A 0-dim tensor is a size or an eps, whose value is read on the host.
        return tensor.to(self.device) if tensor.dim() else tensor


def run_beside(
    original: TypedSample, sides: Sequence[PairedGraph], values: Values, device: torch.device
) -> tuple[Reference, list[Comparison]]:
    arguments = Arguments(original, values, device)
    leader, followers = arguments.interpreter_for(), [arguments.interpreter_for(side) for side in sides]
    reference, comparisons = Reference(), [Comparison() for _ in sides]
    fills, narrow = fill_thresholds(original.typed), narrow_sums(original.typed)
    for node, call in original.typed.calls.items():
        if node.op == "placeholder":
            continue
        try:
            expected = leader.run_to(node)
        except Crash as crash:
            reference.crash = crash
            break
        signal = None
        if is_continuous(expected) and not leader.vmaps and is_worth_measuring(call, original):
            signal = Signal.of(expected, fills.get(node, ANY_FILL))
            reference.peaks[node], reference.rms[node] = signal.peak, signal.rms
            if reference.first_non_finite is None and (signal.has_nan or signal.overflows):
                reference.first_non_finite = node
        outputs = _outputs(expected, fills.get(node, ANY_FILL), reference) if node.op == "output" else None
        operands = _operands(leader, node) if signal and node in narrow else []
        leader.release()
        for side, follower, comparison in zip(sides, followers, comparisons, strict=True):
            if comparison.crash or node not in side.partners:
                continue
            try:
                actual = follower.run_to(side.partners[node])
            except Crash as crash:
                comparison.crash = crash
                continue
            if outputs is not None:
                comparison.output_error = max(map(_output_error, outputs, leaves(actual)), default=0.0)
            elif signal and is_continuous(actual) and actual.shape == expected.shape:
                comparison.errors[node] = (
                    error_where_masks_agree(signal, actual) if node in fills else signal.error_of(actual)
                )
                if operands and not side.rounding:
                    error = unlucky_error(leader, call, operands, _operands(follower, side.partners[node]))
                    comparison.unlucky_error = max(comparison.unlucky_error, error)
            follower.release()
        arguments.drawn.clear()
    return reference, comparisons


def is_worth_measuring(call: Call, subject: TypedSample) -> bool:
    """False for a view of a tensor, which holds nothing new."""
    return not (call.is_view and call.view_of and isinstance(subject.typed.calls[call.view_of].result, TensorType))


def _rounded(tensor: torch.Tensor, dtype: torch.dtype, dither: float) -> torch.Tensor:
    return tensor.to(dtype) if dither == 1 else (tensor.float() * dither).to(dtype).float().div_(dither)


def _operands(interpreter: Interpreter, node: Node) -> list[Any]:
    return [interpreter.value_of(operand) for operand in operands_in_order(interpreter.typed.calls[node])]


def _outputs(value: Any, fill: float, reference: Reference) -> list[Any]:
    outputs = [Signal.of(leaf, fill) if is_continuous(leaf) else leaf for leaf in leaves(value)]
    signals = [output for output in outputs if isinstance(output, Signal) and output.values.numel()]
    reference.outputs_are_nan = any(signal.has_nan for signal in signals)
    reference.outputs_are_infinite = any(signal.overflows for signal in signals)
    reference.output_peak = max((signal.peak for signal in signals), default=0.0)
    reference.output_is_faint = any(signal.norm < FAINTEST_OUTPUT and signal.is_value is None for signal in signals)
    return outputs


def _output_error(expected: Any, actual: Any) -> float:
    if isinstance(expected, float):
        return Signal.of(torch.tensor(expected)).error_of(torch.tensor(actual), FAINTEST_OUTPUT)
    if isinstance(expected, Signal):
        # A top k that picks other elements can change a shape; that is an error, not an overflow.
        same_shape = actual.numel() * (1 + actual.is_complex()) == expected.values.numel()
        return expected.error_of(actual, FAINTEST_OUTPUT) if same_shape else 1.0
    if isinstance(expected, torch.Tensor):
        return share_that_differs(expected, actual)
    return float(expected != actual and not isinstance(expected, torch.dtype))
