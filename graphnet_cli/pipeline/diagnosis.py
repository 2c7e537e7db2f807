"""Put a verdict into words, and find the line to blame. Nothing here changes the verdict."""

import math
from dataclasses import replace

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Code, Finding
from graphnet_cli.graph.findings import finding_at, line_of
from graphnet_cli.inputs.typed_sample import spell_dims
from graphnet_cli.ops.calls import HALF_DTYPES
from graphnet_cli.options import dtype_name
from graphnet_cli.sample.model_printer import variable
from graphnet_cli.verify.rerun.assessment import Assessment
from graphnet_cli.verify.rerun.growth import error_growth
from graphnet_cli.verify.rerun.shares import error_shares
from graphnet_cli.verify.static.constants import doubtful
from graphnet_cli.verify.static.structure import returned, written_arguments
from graphnet_cli.verify.verdict import Bounds, Deviation, OutputEvidence


def diagnose(assessment: Assessment) -> Finding | None:
    match assessment.code:
        case None:
            return None
        case Code.CRASH | Code.ORIGINAL_CRASHES:
            return _crash(assessment)
        case Code.GRAPH_CHANGED:
            return _changed_constant(assessment)
        case Code.NON_FINITE:
            return _overflow(assessment)
        case Code.OUT_OF_RANGE_WHEN_DRAWN:
            finding = _overflow(assessment) if assessment.evidence.overflowed else _underflow(assessment)
            notes = (*finding.notes, "it holds with the weights drawn at another scale")
            return replace(finding, code=Code.OUT_OF_RANGE_WHEN_DRAWN, notes=notes)
        case Code.INACCURATE if Code.INACCURATE not in assessment.output_codes:
            ruin = assessment.ruins[0]
            return finding_at(assessment.pair.twin(ruin.node), Code.INACCURATE, ruin.message)
        case code:
            return _of_an_output(assessment, code)


def remarks(assessment: Assessment) -> tuple[str, ...]:
    """What qualifies the verdict."""
    if assessment.full_scale is None:
        return ()
    why = "is chaotic" if assessment.full_scale is Code.CHAOTIC else "explodes"
    return (f"weights drawn at {assessment.scale} of their std: the original {why} at more",)


def _crash(assessment: Assessment) -> Finding:
    crash, dims = assessment.comparison.crash or assessment.reference.crash, assessment.pair.original.dims
    assert crash
    if assessment.code is Code.CRASH:
        return finding_at(crash.call, Code.CRASH, str(crash))
    if dims:
        return finding_at(crash.call, Code.SIZE_FIXED, f"the original cannot run at {spell_dims(dims)}: {crash}")
    return finding_at(crash.call, Code.ORIGINAL_CRASHES, f"the original raises: {crash}")


def _changed_constant(assessment: Assessment) -> Finding:
    (node, pairs), *others = doubtful(assessment.pair.changed).items()
    old, new = next(iter(pairs.items()))
    notes = [f"constants have changed in {len(others)} more line(s)"] if others else []
    notes.append("given the same change, the original computes other outputs")
    return finding_at(
        assessment.pair.twin(node), Code.GRAPH_CHANGED, f"the constant {old:g} has become {new:g}", *notes
    )


def _overflow(assessment: Assessment) -> Finding:
    typed = assessment.pair.original.typed
    node = assessment.comparison.overflow or typed.graph.output_node()
    call, notes = assessment.pair.twin(node), []
    if call.dtype in HALF_DTYPES:
        largest = torch.finfo(call.dtype).max
        for value in (node, *(typed.root[operand] for operand in node.all_input_nodes)):
            if (peak := assessment.reference.peaks.get(value, 0)) > largest:
                notes.append(f"{variable(value)} reaches {peak:.3g}, and {dtype_name(call.dtype)} ends at {largest:g}")
    when = " on GraphNet's replay values" if assessment.is_replay else ""
    message = f"{call.name} gives inf or NaN{when}, where the original is finite"
    return finding_at(call, Code.NON_FINITE, message, *dict.fromkeys(notes))


def _underflow(assessment: Assessment) -> Finding:
    node = assessment.underflow
    assert node
    call = assessment.pair.twin(node)
    size, tiny = assessment.reference.rms[node], torch.finfo(call.dtype or assessment.dtype).tiny
    message = f"{variable(node)} is about {size:.2g}, and {dtype_name(call.dtype)} loses digits below {tiny:.2g}"
    return finding_at(call, Code.INACCURATE, message)


def _of_an_output(assessment: Assessment, code: Code) -> Finding:
    pair, typed, outputs = assessment.pair, assessment.pair.original.typed, assessment.evidence.outputs
    places = [at for at, found in enumerate(assessment.output_codes) if found is code]
    at = max(places, key=lambda at: (outputs[at].deviation or Deviation()).error)
    name, node = _name_of_result(assessment, at)
    if code is Code.ORIGINAL_NON_FINITE:
        call = typed.calls[assessment.reference.first_non_finite or node]
        return finding_at(call, code, f"the original's {name} is NaN, at every scale of weights that keeps a signal")
    if code is Code.NO_SIGNAL:
        return finding_at(typed.calls[node], code, f"the original's {name} is zero whatever the input")
    off = _describe(name, outputs[at], assessment.bounds)
    if code is Code.NEAR_TIES:
        choice, share = next(iter(assessment.differing_choices.items()))
        call, rest = pair.twin(choice), outputs[at].given_choices or Deviation()
        message = f"{call.name} chooses otherwise among near ties, in {share:.2%} of its results"
        return finding_at(call, code, message, off, f"given the original's choices, its error is {rest.error:.2g}")
    notes = [f"rounding the weights alone moves it by {moved.error:.2g}" for moved in [outputs[at].by_weights] if moved]
    if code is Code.CHAOTIC:
        return finding_at(pair.twin(node), code, off, *notes, "each node is accurate on the original's operands")
    return _inaccuracy(assessment, off, notes)


def _inaccuracy(assessment: Assessment, off: str, notes: list[str]) -> Finding:
    pair, errors = assessment.pair, assessment.comparison.errors
    if assessment.underflow:
        return replace(_underflow(assessment), notes=(off,))
    if assessment.inaccurate_node:
        node, error = assessment.inaccurate_node
        own = f"this line, or a cast before it, errs by {error:.2g} on the original's operands"
        return finding_at(pair.twin(node), Code.INACCURATE, off, own)
    growth = error_growth(pair.original.typed, errors)
    shares = error_shares(pair.original.typed, errors, assessment.reference.rms)
    worst = sorted(growth, key=lambda node: (shares.get(node, 0.0), growth[node]), reverse=True)[:3]
    steps = [
        f"it grows from {errors[node] - growth[node]:.2g} to {errors[node]:.2g} "
        f"at {line_of(pair.twin(node).node)} ({pair.twin(node).name})"
        for node in worst
    ]
    blamed = worst[0] if worst else pair.original.typed.graph.output_node()
    return finding_at(pair.twin(blamed), Code.INACCURATE, off, *steps, *notes)


def _describe(name: str, output: OutputEvidence, bounds: Bounds) -> str:
    found = output.deviation or Deviation()
    if found.error > bounds.error:
        return f"the relative error of {name} is {found.error:.2g}; the tolerance is {bounds.error:g}"
    if math.isinf(found.worst_element):
        return f"some elements of {name} are not the original's"
    return f"an element of {name} errs by {found.worst_element:.2g} of its size; {bounds.worst_element:g} is allowed"


def _name_of_result(assessment: Assessment, at: int) -> tuple[str, Node]:
    typed = assessment.pair.original.typed
    output, written = typed.graph.output_node(), written_arguments(typed)
    count, nodes = len(assessment.evidence.outputs) - len(written), returned(typed.calls[output])
    if at >= count:
        return f"argument {written[at - count].target}", typed.writers[written[at - count]][-1]
    return f"output {at}", (nodes[at] if len(nodes) == count else None) or output
