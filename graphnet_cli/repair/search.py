"""Search for the cheapest cure: first what the rerun names, then free calls, then matmuls; and narrow it again."""

from dataclasses import replace

from graphnet_cli.diagnostics import Code
from graphnet_cli.repair.drift import CHEAP, blame, costly_cures, free_cures
from graphnet_cli.repair.named import named_cures, underflow_cures
from graphnet_cli.repair.narrowing import affordable_steps, narrowed
from graphnet_cli.repair.trials import Build, JudgedCandidate, Trials
from graphnet_cli.results import Verdict
from graphnet_cli.verify.rerun.examiner import Examiner

# Short of a cure, casts are spent only to bring the error down to the first of these shares, and FLOPs to the second.
_WORTH_CASTS, _WORTH_FLOPS = 0.8, 0.5


def repair(first: JudgedCandidate, examiner: Examiner, build: Build) -> JudgedCandidate:
    """The best conversion that is affordable, with its final verdict; `first` if there is no better."""
    if first.assessment.code is Code.ORIGINAL_CRASHES:
        return first
    trials = Trials(first.candidate, examiner, build)
    best = _search(first, trials)
    best = replace(best, assessment=examiner.examine(best.candidate.pair, trials.dtype)) if best.cures else first
    best = min(best, first, key=lambda judged: list(Verdict).index(judged.assessment.verdict))
    if best.assessment.verdict is not Verdict.FAILED:
        return best
    # A graph with no matmul may be wholly wide. That is no conversion, so it is the last resort.
    return (None if trials.typed.flops else trials.wholly_wide()) or first


def _search(first: JudgedCandidate, trials: Trials) -> JudgedCandidate:
    """Range is repaired at full scale. Drift is repaired at the first scale that has a verdict to give."""
    latest, is_excused = first, first.assessment.code in (Code.CHAOTIC, Code.NEAR_TIES)
    smaller = trials.examiner.smaller_scales if first.assessment.scale == 1 else (first.assessment.scale,)
    for scale in (1.0, *smaller):
        latest = replace(latest, assessment=trials.examiner.rerun(latest.candidate.pair, trials.dtype, scale))
        latest = _follow_names(latest, trials, scale)
        for cure in underflow_cures(latest.assessment, trials.typed) if latest.wants_a_cure else ():
            if (found := trials.adding(latest, cure, scale)) and _is_better(found, latest, _WORTH_FLOPS):
                latest = _follow_names(found, trials, scale)
        if latest.assessment.exceeds_range:
            continue
        if scale <= first.assessment.scale:
            # A margin at a smaller scale says nothing of the recorded one.
            is_wanted = latest.wants_a_cure if scale == 1 else latest.has_missed
            return _cure_drift(latest, trials, scale, is_excused) if is_wanted else latest
        if latest.assessment.code is Code.INACCURATE:
            # It passes at a smaller scale, but a cheap cure at the recorded one is worth more.
            found = trials.adding(latest, next(free_cures(latest.assessment, trials.regions)), scale)
            latest = found if found and _is_better(found, latest, _WORTH_CASTS) else latest
            if not latest.has_missed:
                break
    return latest


def _follow_names(latest: JudgedCandidate, trials: Trials, scale: float) -> JudgedCandidate:
    """Each rerun may name more. One that had not missed is not made to."""
    while True:
        attempts = (trials.adding(latest, cure, scale) for cure in named_cures(latest.assessment, trials.regions))
        better = next((found for found in attempts if found and (latest.has_missed or not found.has_missed)), None)
        if better is None:
            return latest
        latest = better


def _cure_drift(base: JudgedCandidate, trials: Trials, scale: float, is_excused: bool) -> JudgedCandidate:
    free = list(free_cures(base.assessment, trials.regions))
    costly = list(costly_cures(base.assessment, base.candidate, trials.regions)) if base.has_missed else []
    if not base.has_missed and not affordable_steps(trials.typed):
        free = free[:1]  # a margin is not worth casts all over a graph that is too large to narrow them again
    if is_excused or not base.has_missed:
        # Chaos and near misses seldom have a cure. If all that is affordable gains nothing, no part of it will.
        utmost = trials.adding(base, (costly or free)[-1], scale)
        if utmost and not trials.holds(utmost):
            if not _is_better(utmost, base, _WORTH_FLOPS if costly else _WORTH_CASTS):
                return base
            costly = costly[-1:] if utmost.has_missed else costly
    best = base
    for cure in (*free, *costly):
        if not best.has_missed and cure in costly and trials.regions.cost_of(cure.nodes) > CHEAP:
            break  # a margin is not worth more
        if found := trials.adding(base, cure, scale):
            found = _follow_names(found, trials, scale)
            if trials.holds(found):
                return narrowed(found, len(base.cures), blame(base.assessment), trials)
            if _is_better(found, best, _WORTH_FLOPS if cure in costly else _WORTH_CASTS):
                best = found
    return best


def _is_better(found: JudgedCandidate, best: JudgedCandidate, worth: float) -> bool:
    """A verdict counts most, then having nothing wrong but the error, then that error."""
    stages = [(item.has_missed, item.assessment.code not in (None, Code.INACCURATE)) for item in (found, best)]
    if stages[0] != stages[1]:
        return stages[0] < stages[1]
    return found.assessment.worst.error < worth * min(best.assessment.worst.error, 1.0)  # beyond 1, nothing is left
