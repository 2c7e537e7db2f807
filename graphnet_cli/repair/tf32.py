"""Repair a sample, whose float32 convolutions will run in TF32 unless its user says otherwise."""

from collections.abc import Sequence

from graphnet_cli.inputs.case import Case
from graphnet_cli.inputs.cases import with_a_fresh_draw
from graphnet_cli.repair.search import repair
from graphnet_cli.repair.trials import Build, Checker, Trial
from graphnet_cli.run.tf32 import has_tf32_calls


def repair_for_tf32(
    build: Build, check: Checker, check_in_full_float32: Checker, cases: Sequence[Case], plain: Trial
) -> Trial:
    """First find the cheapest cure in full float32. If TF32 undoes it, search on from there; failing that, keep it."""
    if has_tf32_calls(plain.candidate.typed):
        plain = Trial(plain.candidate, check_in_full_float32(plain.candidate, cases, False))
    cured = repair(build, check_in_full_float32, cases, plain)
    if not has_tf32_calls(cured.candidate.typed):
        return cured
    cases = with_a_fresh_draw(cases) if cured.candidate is not plain.candidate else cases
    if not cured.check.code and (as_run := Trial(cured.candidate, check(cured.candidate, cases, False))).has_missed:
        return repair(build, check, cases, as_run)
    return Trial(cured.candidate, check(cured.candidate, cases, True))
