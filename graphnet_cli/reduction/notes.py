"""What the owner of a reduced sample has to know before passing it on."""

from graphnet_cli.reduction.case import Case
from graphnet_cli.reduction.trials import Reduced
from graphnet_cli.sample.folder import VALUES
from graphnet_cli.sample.model_printer import variable
from graphnet_cli.sample.sample import arguments_of, is_size, is_weight


def notes_on(best: Reduced, whole: Case, is_finished: bool, is_thorough: bool) -> tuple[tuple[str, ...], str | None]:
    """The notes, and a warning if the result holds what may be private."""
    notes = []
    if not is_finished:
        notes.append("the search was cut short; reduce this result to go on from here")
    elif not best.is_cut:
        notes.append("no part of it fails in the same way, so this is the whole sample")
    elif not is_thorough:
        notes.append("it is too large to try without each call in turn, so it may hold some that it does not need")
    if best.is_elsewhere:
        notes.append("it lacks the call that the whole sample's failure names, since no small part around that fails")
    if not best.is_measured:
        notes.append("no run reached some of the values that were cut off, so their statistics are not measured ones")
    if best.case.samples[0].values and not whole.samples[0].values:
        notes.append(f"statistics alone do not fail, so {VALUES} holds the values of the draw that did")
    return tuple(notes), _private(best.case, whole)


def _private(case: Case, whole: Case) -> str | None:
    sample, source = case.samples[0], whole.samples[0]
    weights = {variable(node) for node in arguments_of(sample.graph) if is_weight(node)}
    if any(each.values for each in case.samples) and any(each.values for each in whole.samples):
        what = "real weights and inputs" if weights else "real inputs, or values computed from them"
        return f"{VALUES} holds {what}, which may be private"
    # Small tensors and token ids are spelled out. Without stored values, only those that the whole spells out are real.
    tensors = [variable(node) for node in arguments_of(sample.graph) if not is_size(node)]
    spelled = [name for name in tensors if sample.records[name].data is not None]
    if real := [name for name in spelled if source.values or name in source.records]:
        what = "inputs" if weights.isdisjoint(real) else "weights"
        return f"the meta files spell out real {what} ({len(real)} tensor{'s' * (len(real) > 1)}), which may be private"
    return None
