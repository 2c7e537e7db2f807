"""What the owner of a reduced sample has to know before passing it on."""

from collections.abc import Collection

from graphnet_cli.reduction.privacy import RealValues, real_arguments, spells_out_content
from graphnet_cli.reduction.subject import Subject
from graphnet_cli.reduction.trials import Reduced
from graphnet_cli.sample.folder import VALUES
from graphnet_cli.sample.model_printer import variable
from graphnet_cli.sample.sample import arguments_of, is_weight


def notes_on(best: Reduced, whole: Subject, is_finished: bool, is_thorough: bool) -> tuple[tuple[str, ...], str | None]:
    """Return the notes on a result, and a warning if it holds values that may be private."""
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
    if best.subject.samples[0].values and not whole.samples[0].values:
        notes.append(f"statistics alone do not fail, so {VALUES} holds the values of the draw that did")
    return tuple(notes), _private(best, whole)


def _private(best: Reduced, whole: Subject) -> str | None:
    sample = best.subject.samples[0]
    real = best.real or RealValues(frozenset(map(variable, real_arguments(sample))))
    weights = {variable(node) for node in arguments_of(sample.graph) if is_weight(node)}

    def kinds(names: Collection[str]) -> str:
        found = {"weights": not weights.isdisjoint(names), "inputs": not weights.issuperset(names)}
        return f"real {' and '.join(kind for kind in found if found[kind])}"

    said = []
    has_values = any(each.values for each in best.subject.samples)
    # A conversion may have stored values though its original has none.
    if has_values and (stored := sample.records.keys() if whole.sample.values else real.arguments):
        said.append(f"{VALUES} holds {kinds(stored)}")
    elif spelled := [name for name in real.arguments if spells_out_content(sample.records[name])]:
        said.append(f"the meta files spell out {kinds(spelled)} ({len(spelled)} tensor{'s' * (len(spelled) > 1)})")
    if real.numbers:
        said.append(f"model.py holds the real value of {', '.join(real.numbers)}")
    return f"{', and '.join(said)}, which may be private" if said else None
