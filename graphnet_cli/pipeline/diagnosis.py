"""Put a verdict into words, and find the line to blame. Nothing here changes the verdict."""

from dataclasses import replace

import torch
from torch.fx import Node

from graphnet_cli.blame.outputs import result_nodes
from graphnet_cli.blame.record import Rerun
from graphnet_cli.blame.shares import carried
from graphnet_cli.check.check import Check
from graphnet_cli.diagnostics import Code, Finding, Location, rounded
from graphnet_cli.graph.findings import finding_at, line_of
from graphnet_cli.inputs.benchmark import Benchmark
from graphnet_cli.inputs.typed_sample import spell_dims
from graphnet_cli.ops.calls import HALF_DTYPES
from graphnet_cli.options import dtype_name
from graphnet_cli.pipeline.layers import most_blamed
from graphnet_cli.run.tf32 import runs_in_tf32
from graphnet_cli.sample.model_printer import print_statement, variable
from graphnet_cli.verify.decide import decide
from graphnet_cli.verify.static.constants import doubtful
from graphnet_cli.verify.static.pairing import PairedGraph


def diagnose(found: Check) -> Finding | None:
    if found.finding or not found.code or not (rerun := found.deciding):
        return found.finding
    match code := found.code:
        case _ if rerun.of_subject and decide(rerun.of_graph) is not code:
            return _of_the_subject_alone(rerun, code)
        case Code.CRASH | Code.ORIGINAL_CRASHES:
            return _crash(rerun, code)
        case Code.GRAPH_CHANGED:
            finding = _changed_constant(rerun)
        case Code.HALF_ACCUMULATION:
            finding = next(iter(rerun.long_sums.values()))
        case Code.NON_FINITE | Code.ORIGINAL_NON_FINITE if not found.pair.has_original:
            call = found.pair.twin(rerun.reference.first_non_finite or found.pair.original.typed.graph.output_node())
            finding = finding_at(call, code, f"{call.name} gives inf or NaN, at every scale of weights")
        case Code.NON_FINITE:
            finding = overflow_of(rerun)
        case Code.OUT_OF_RANGE_WHEN_DRAWN if isinstance(found.reruns[-1].case, Benchmark):
            return replace(overflow_of(found.reruns[-1]), code=code)
        case Code.OUT_OF_RANGE_WHEN_DRAWN:
            finding = overflow_of(rerun) if rerun.evidence.overflowed else _underflow(rerun)
            finding = replace(
                finding, code=code, notes=(*finding.notes, "it holds with the weights drawn at another scale")
            )
        case Code.NEEDS_FULL_FLOAT32:
            finding = _in_tf32(rerun, found.without_tf32 or 0.0)
        case _:
            finding = _of_an_output(rerun, code, found.error)
    return replace(finding, notes=(*finding.notes, f"at {spell_dims(rerun.case.dims)}")) if rerun.case.dims else finding


def place_of(node: Node, pair: PairedGraph) -> Location:
    """Return the place that a finding names: the original's line in `convert`, and the conversion's in `validate`."""
    place: Location = pair.twin(node).node.meta.get("location") or node.meta.get("location", Location(""))
    return place


def node_at(file: str | None, line: int | None, source: str | None, pair: PairedGraph) -> Node | None:
    """Return the original's node that a row blames. One line may hold several calls; the source tells which."""
    on_the_line = [node for node in pair.original.typed.calls if place_of(node, pair) == (file, line)]
    return min(on_the_line, key=lambda node: print_statement(pair.twin(node).node) != source, default=None)


def first_overflow(rerun: Rerun) -> Node:
    """Return the first call that gives inf or NaN, or the argument that it reads, if that is already too large."""
    typed, peaks = rerun.pair.original.typed, rerun.reference.peaks
    node, end = rerun.overflow or typed.graph.output_node(), torch.finfo(rerun.metric.dtype).max
    for root in (typed.root[operand] for operand in node.all_input_nodes):
        is_stored_low = root.op == "placeholder" and rerun.pair.twin(root).dtype == rerun.metric.dtype
        if is_stored_low and peaks.get(root, 0) > end and "location" in root.meta:
            # The peak of a drawn argument is only a bound, which counts for less than a call's measured one.
            is_certain = rerun.case.kind == "real" or root in typed.known or rerun.reference.rms[root] > end
            if is_certain or peaks.get(node, 0) <= end:
                return root
    return node


def overflow_of(rerun: Rerun) -> Finding:
    pair, typed, blamed = rerun.pair, rerun.pair.original.typed, first_overflow(rerun)
    node = rerun.overflow or typed.graph.output_node()
    call, notes = pair.twin(blamed), []
    if call.dtype in HALF_DTYPES:
        end = torch.finfo(call.dtype).max
        for value in (blamed, *(typed.root[operand] for operand in blamed.all_input_nodes)):
            if (peak := rerun.reference.peaks.get(value, 0)) > end:
                size = f"{rounded(peak, end, digits=3):g}"
                notes.append(f"{variable(value)} reaches {size}, and {dtype_name(call.dtype)} ends at {end:g}")
    when = " on the values of GraphNet's benchmark" if isinstance(rerun.case, Benchmark) else ""
    message = f"{pair.twin(node).name} gives inf or NaN{when}, where the original is finite"
    if blamed is not node:
        reader = pair.twin(node)
        notes.append(f"{reader.name} at {line_of(reader.node)} is the first call that gives inf or NaN")
        message = f"the argument {variable(blamed)} overflows {dtype_name(call.dtype)}{when}"
    return finding_at(call, Code.NON_FINITE, message, *dict.fromkeys(notes))


def _crash(rerun: Rerun, code: Code) -> Finding:
    crash, dims = rerun.crash or rerun.reference.crash, rerun.case.dims
    assert crash
    if code is Code.CRASH:
        return finding_at(crash.call, code, rerun.evidence.crash or str(crash))
    if dims:
        return finding_at(crash.call, Code.SIZE_FIXED, f"the original cannot run at {spell_dims(dims)}: {crash}")
    return finding_at(crash.call, code, f"the original raises: {crash}")


def _changed_constant(rerun: Rerun) -> Finding:
    (node, pairs), *others = doubtful(rerun.pair.changed).items()
    old, new = next(iter(pairs.items()))
    notes = [f"constants have changed in {len(others)} more line(s)"] if others else []
    notes.append("given the same change, the original computes other outputs")
    return finding_at(rerun.pair.twin(node), Code.GRAPH_CHANGED, f"the constant {old:g} has become {new:g}", *notes)


def _in_tf32(rerun: Rerun, error_without: float) -> Finding:
    pair = rerun.pair
    wide = (node for node in pair.partners if runs_in_tf32(pair.twin(node)))
    call = pair.twin(max(wide, key=lambda node: rerun.shares.get(node, 0.0)))
    message = f"{call.name} is kept in float32, but a GPU runs it in TF32, with 10 bits of mantissa"
    note = f"the error is {rerun.error:.2g} with TF32, and {error_without:.2g} without"
    return finding_at(call, Code.NEEDS_FULL_FLOAT32, message, note)


def _underflow(rerun: Rerun) -> Finding:
    node = rerun.underflow
    assert node
    call = rerun.pair.twin(node)
    size, tiny = rerun.reference.rms[node], torch.finfo(call.dtype or rerun.metric.dtype).tiny
    message = f"{variable(node)} is about {size:.2g}, and {dtype_name(call.dtype)} loses digits below {tiny:.2g}"
    return finding_at(call, Code.INACCURATE, message)


def _of_the_subject_alone(rerun: Rerun, code: Code) -> Finding:
    """Describe a miss of a user's model that its recorded graph does not show, so that no line is to blame."""
    result = rerun.evidence.worst(code)
    if result:
        return Finding(code, result.describe(rerun.metric))
    return Finding(code, rerun.evidence.crash or "a value on the way is inf or NaN, where the original's is finite")


def _of_an_output(rerun: Rerun, code: Code, worst_error: float | None) -> Finding:
    pair, typed = rerun.pair, rerun.pair.original.typed
    result, in_graph = rerun.evidence.worst(code), rerun.of_graph.worst(code)
    assert result and in_graph
    node, off = _last_node_of(rerun, in_graph.name), result.describe(rerun.metric)
    if code is Code.ORIGINAL_NON_FINITE:
        at_any_scale = ", at every scale of weights that keeps a signal" if rerun.case.kind == "drawn" else ""
        return finding_at(typed.calls[rerun.reference.first_non_finite or node], code, off + at_any_scale)
    if code is Code.NO_SIGNAL:
        return finding_at(typed.calls[node], code, f"the original's {result.name} is zero whatever the input")
    if result.share <= 1:
        note = "the calls after the last matmuls round it away; the output's norm does not show that"
        return finding_at(pair.twin(node), code, off, note)
    if worst_error and result.error > result.allowed.error and rounded(worst_error) != rounded(result.error):
        off += f" (the worst of all results and draws is {rounded(worst_error):g})"
    if code is Code.NEAR_TIES:
        choice, share = next(iter(rerun.differing_choices.items()))
        call, rest = pair.twin(choice), rerun.given_choices[in_graph.name]
        message = f"{call.name} chooses otherwise among near ties, in {share:.2%} of its results"
        return finding_at(call, code, message, off, f"given the original's choices, its error is {rest.error:.2g}")
    moved = rerun.by_weights.get(in_graph.name)
    notes = [f"rounding the weights alone moves it by {moved.error:.2g}"] if moved else []
    if code is Code.CHAOTIC:
        return _where_it_grows(rerun, code, off, [*notes, "each node is accurate on the original's operands"])
    if ruined := rerun.ruined_choice:
        part = rerun.ruined_choices[ruined]
        note = f"of the values that this line chooses from, {part.name} errs by {part.error:.2g} of its spread"
        return finding_at(pair.twin(ruined), code, off, note)
    if rerun.underflow:
        return replace(_underflow(rerun), notes=(off,))
    if rerun.inaccurate_node:
        node, error = rerun.inaccurate_node
        own = f"this line, or a cast before it, errs by {error:.2g} on the original's operands"
        return finding_at(pair.twin(node), code, off, own)
    return _where_it_grows(rerun, code, off, notes)


def _where_it_grows(rerun: Rerun, code: Code, off: str, notes: list[str]) -> Finding:
    pair, typed = rerun.pair, rerun.pair.original.typed
    errors, worst = carried(typed, rerun.errors), most_blamed(typed, rerun.shares)[:3]
    before = {node: max(map(errors.__getitem__, typed.calls[node].floats), default=0.0) for node in worst}
    steps = [
        f"it grows from {before[node]:.2g} to {errors[node]:.2g} at {line_of(twin.node)} ({twin.name})"
        for node, twin in zip(worst, map(pair.twin, worst), strict=True)
        if code is Code.INACCURATE and rounded(errors[node]) > rounded(before[node])
    ]
    return finding_at(pair.twin(worst[0] if worst else typed.graph.output_node()), code, off, *steps, *notes)


def _last_node_of(rerun: Rerun, name: str) -> Node:
    """Return the node that gives the result of this name, or last writes to it."""
    typed, names = rerun.pair.original.typed, [result.name for result in rerun.of_graph.results]
    nodes = result_nodes(typed)
    if name.startswith("argument"):
        return typed.writers[nodes[names.index(name) - len(names)] or typed.graph.output_node()][-1]
    return (nodes[names.index(name)] if len(nodes) == len(names) else None) or typed.graph.output_node()
