"""Tell near ties and chaos from a bad conversion. Each takes more runs, so this is done only after a miss.

An excuse is found result by result, and turns that result's `inaccurate` into `near-ties` or `chaotic`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from graphnet_cli.blame.choices import is_choice, share_choices
from graphnet_cli.blame.own_errors import first_inaccurate
from graphnet_cli.blame.probes import Probes
from graphnet_cli.blame.record import Rerun
from graphnet_cli.diagnostics import Code
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.run.interpreter import Crash
from graphnet_cli.thresholds import CHAOTIC_FROM, NOISE_FROM, OVER_FLOOR
from graphnet_cli.verify.compare import Comparison
from graphnet_cli.verify.decide import Evidence, decide
from graphnet_cli.verify.metric import Deviation


def with_excuses(rerun: Rerun, probes: Probes, uses_tf32: bool) -> Rerun:
    if rerun.code is not Code.INACCURATE:
        return rerun
    arguments = probes.arguments(uses_tf32)
    try:
        if _is_unexplained(rerun):
            rerun = _with_near_ties(rerun, arguments)
        if _is_unexplained(rerun):
            rerun = _with_chaos(rerun, arguments, probes)
    except Crash as crash:
        return rerun if rerun.of_subject else replace(rerun, crash=crash, of_graph=Evidence(crash=str(crash)))
    excuse = decide(rerun.of_graph)
    if not rerun.of_subject or excuse not in (Code.NEAR_TIES, Code.CHAOTIC):
        return rerun
    # The graph explains a miss of the model that it was recorded from, unless the model errs far more.
    bound = OVER_FLOOR * rerun.of_graph.error
    return replace(rerun, of_subject=_excused(rerun.of_subject, excuse, lambda result: result.error <= bound))


def is_chaotic(result: Comparison, by_weights: Deviation | None) -> bool:
    """True if rounding only the original's weights moves it so far that the result's error needs no other cause."""
    if by_weights is None:
        return False
    unavoidable = by_weights.share_of(result.allowed)
    return by_weights.error > NOISE_FROM or (unavoidable > CHAOTIC_FROM and result.share <= OVER_FLOOR * unavoidable)


def _is_unexplained(rerun: Rerun) -> bool:
    """True for a miss that near ties or chaos may still explain. They never explain a ruined row or column."""
    return decide(rerun.of_graph) is Code.INACCURATE and rerun.of_graph.share > 1 and not rerun.ruined_choice


def _with_near_ties(rerun: Rerun, arguments: Arguments) -> Rerun:
    if not any(map(is_choice, rerun.pair.original.typed.float_operations)):
        return rerun
    outputs, differing = share_choices(rerun, arguments)
    rerun = replace(rerun, differing_choices=differing)
    if not outputs or rerun.ruined_choice:
        return rerun
    given = _by_name(rerun, outputs)

    def holds(result: Comparison) -> bool:
        return result.name in given and given[result.name].share_of(result.allowed) <= 1

    return replace(rerun, given_choices=given, of_graph=_excused(rerun.of_graph, Code.NEAR_TIES, holds))


def _with_chaos(rerun: Rerun, arguments: Arguments, probes: Probes) -> Rerun:
    def is_excused(result: Comparison) -> bool:
        return is_chaotic(result, rerun.by_weights.get(result.name))

    for moved in probes.with_rounded_weights(rerun.metric.dtype):
        rerun = replace(rerun, by_weights=_by_name(rerun, moved))
        excused = _excused(rerun.of_graph, Code.CHAOTIC, is_excused)
        if decide(excused) is not Code.INACCURATE:
            break
    dtypes = {call.dtype for call in rerun.pair.converted.typed.float_calls if call.dtype}
    has_stray_dtype = any(dtype.itemsize < 4 and dtype != rerun.metric.dtype for dtype in dtypes)
    if decide(excused) is Code.INACCURATE and not has_stray_dtype:
        return rerun  # no node could change the verdict, and none is likely to explain it
    culprit = first_inaccurate(rerun.pair, arguments, rerun.metric.tolerance)
    return replace(rerun, inaccurate_node=culprit) if culprit else replace(rerun, of_graph=excused)


def _by_name(rerun: Rerun, deviations: Sequence[Deviation | None]) -> dict[str, Deviation]:
    return {result.name: off for result, off in zip(rerun.of_graph.results, deviations, strict=True) if off}


def _excused(evidence: Evidence, excuse: Code, applies: Callable[[Comparison], bool]) -> Evidence:
    results = (
        replace(result, excuse=excuse) if result.share > 1 and not result.excuse and applies(result) else result
        for result in evidence.results
    )
    return replace(evidence, results=tuple(results))
