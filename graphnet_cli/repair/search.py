"""Search for the cheapest cure: what the rerun names, then a wide tail, then other free calls, then matmuls.

The search checks at most 12 conversions. In a large graph it uses the worst case alone, and brings the others back,
with a fresh draw, to confirm the cure. It then has no budget left to narrow the cure, as it does in a small graph.
Only a tail that is wide throughout needs no fresh draw, since luck has had no part in choosing it.
"""

from collections.abc import Sequence
from dataclasses import replace

from graphnet_cli.diagnostics import Code
from graphnet_cli.inputs.benchmark import Benchmark
from graphnet_cli.inputs.case import Case
from graphnet_cli.inputs.cases import with_a_fresh_draw
from graphnet_cli.repair.candidate import Cure
from graphnet_cli.repair.drift import CHEAP, costly_cures, free_cures
from graphnet_cli.repair.named import is_near_miss, named_cures, tail_cures, troubled_tails, underflow_cures
from graphnet_cli.repair.narrowing import narrowed
from graphnet_cli.repair.trials import Build, Checker, Trial, Trials
from graphnet_cli.results import Verdict

_MOST_ROUNDS = 3  # of searching, and then confirming on a fresh draw
_CASTS_FOR_A_TAIL_THAT_PASSES = 4
# A step that cures nothing is still kept if the error falls to 0.8 of what it was; or to 0.5, if the step costs FLOPs.
_WORTH_CASTS, _WORTH_FLOPS = 0.8, 0.5


def repair(build: Build, check: Checker, cases: Sequence[Case], plain: Trial) -> Trial:
    """Return the conversion to write, with its final verdict. `plain` has no cures, and no excuses for its misses."""
    trials, steps, best = Trials(plain, build, check), [plain], plain
    for _ in range(_MOST_ROUNDS if plain.check.reruns and plain.check.code is not Code.ORIGINAL_CRASHES else 0):
        trials.cases, earlier = _cases_to_search_on(best, cases, trials), best
        for cure in (_follow_names, _cure_underflow, _undo_the_cast_back, _cure_tail, _cure_drift):
            steps.append(best := cure(best, trials))
        if best.has_missed or best.candidate is earlier.candidate:
            break
        cases = cases if trials.is_the_floor(best) else with_a_fresh_draw(cases)
        best = Trial(best.candidate, check(best.candidate, cases, False))
        if not best.has_missed:
            break
    if best.check.verdict is Verdict.PASSED:
        return Trial(best.candidate, check(best.candidate, cases, True))
    return _short_of_a_cure(steps, cases, trials)


def _short_of_a_cure(steps: list[Trial], cases: Sequence[Case], trials: Trials) -> Trial:
    """Pick the earliest step that does not fail, when none has passed. A benchmark would time useless casts."""
    judged = []
    for candidate in {trial.candidate.program: trial.candidate for trial in steps}.values():
        judged.append(Trial(candidate, trials.check(candidate, cases, True)))
        if not judged[-1].has_missed:
            return judged[-1]
    written = next((trial for trial in judged if trial.check.verdict.is_written), None)
    if written or trials.typed.flops or not judged[0].check.reruns:
        return written or judged[0]
    # A graph with no matmul may be wholly wide. That is no conversion, so it is the last resort.
    wide = trials.build((Cure("nothing short of float32 throughout holds", trials.overrides(trials.plain.plan)),))
    last = Trial(wide, trials.check(wide, cases, True))
    return last if last.check.verdict.is_written else judged[0]


def _cases_to_search_on(trial: Trial, cases: Sequence[Case], trials: Trials) -> list[Case]:
    """Return all cases if the graph is small, and else the worst. The others come back to confirm the cure."""
    reruns = [rerun for rerun in trial.check.reruns if not isinstance(rerun.case, Benchmark)]
    benchmarks = [case for case in cases if isinstance(case, Benchmark)]
    needs_all_draws = any(item.few and item.part.is_near_ruin for rerun in reruns for item in rerun.of_graph.results)
    if needs_all_draws or trials.spare_reruns >= trials.reruns_left * len(reruns):
        return [*(rerun.case for rerun in reruns), *benchmarks]
    worst = max(
        reruns,
        key=lambda rerun: (rerun.code is not None, is_near_miss(rerun), bool(troubled_tails(rerun)), rerun.share),
    )
    return [worst.case, *(benchmarks if len(reruns) < len(trial.check.reruns) else ())]


def _follow_names(latest: Trial, trials: Trials) -> Trial:
    """Add the cures that the rerun names, one at a time, since the rerun of each may show a further fault.

    A conversion that has passed takes no cure that would make it miss.
    """
    while True:
        attempts = (trials.adding(latest, cure) for cure in named_cures(latest.check))
        better = next((found for found in attempts if found and (latest.has_missed or not found.has_missed)), None)
        if better is None:
            return latest
        latest = better


def _cure_underflow(latest: Trial, trials: Trials) -> Trial:
    for cure in underflow_cures(latest.check.deciding) if latest.is_off and latest.check.deciding else ():
        if (found := trials.adding(latest, cure)) and _is_better(found, latest, _WORTH_FLOPS):
            latest = _follow_names(found, trials)
    return latest


def _undo_the_cast_back(base: Trial, trials: Trials) -> Trial:
    """Leave the results in float32 if a fresh draw has shown that casting them back ruins a part."""
    rerun, cures = base.check.deciding, base.candidate.cures
    if not (base.candidate.constraints.casts_back and rerun and rerun.has_only_a_ruined_part):
        return base
    return trials.attempt(tuple(replace(cure, casts_back=False) for cure in cures)) or base


def _cure_tail(base: Trial, trials: Trials) -> Trial:
    """Widen the calls after the last matmuls. A conversion that has passed spends only a few casts on that."""
    if not base.has_a_troubled_tail:
        return base
    (short, long), best = tail_cures(base.check, trials.regions), base
    few = base.candidate.casts + _CASTS_FOR_A_TAIL_THAT_PASSES
    cheap, dear = [(long, few), (short, few)], [(short, None), (long, None), (replace(long, casts_back=False), None)]
    for cure, most_casts in cheap[:1] + dear if base.has_missed else cheap:
        if (found := trials.adding(base, cure, most_casts)) and (base.has_missed or not found.has_missed):
            if not found.has_a_troubled_tail:
                return found
            best = found if best.has_missed and not found.has_missed else best
    return best


def _cure_drift(base: Trial, trials: Trials) -> Trial:
    """Cure an error that builds up over many nodes: first with casts alone, and then with float32 matmuls."""
    rerun = base.check.deciding
    if not base.is_off or not rerun or rerun.exceeds_range:
        return base
    if rerun.has_only_a_ruined_part and not rerun.of_subject:  # a sample's cure for that is a wide tail
        return base
    free = list(free_cures(rerun, trials.regions))
    costly = list(costly_cures(rerun, base.candidate, trials.regions)) if base.has_missed else []
    if not base.has_missed and not trials.spare_reruns:
        free = free[:1]  # a margin is not worth casts all over a graph that is too large to narrow them again
    best = base
    for cure in (*free, *costly):
        # Chaos has no cure. So once cheap cures have failed, try the dearest: if that misses, every part of it will.
        looks_hopeless = costly and best.has_missed and (cure is costly[0] or (cure is free[-1] and best is base))
        if looks_hopeless and (utmost := trials.adding(base, costly[-1])) and utmost.has_missed:
            return utmost if _is_better(utmost, best, _WORTH_FLOPS) else best
        if not best.has_missed and cure in costly and trials.regions.cost_of(cure.nodes) > CHEAP:
            break  # it passes already, and a safer margin is worth at most 3% of the FLOPs
        if found := trials.adding(base, cure):
            found = _cure_tail(_follow_names(found, trials), trials)
            if trials.holds(found):
                return narrowed(found, len(base.candidate.cures), rerun.shares, trials)
            if _is_better(found, best, _WORTH_FLOPS if cure in costly else _WORTH_CASTS):
                best = found
    return best


def _is_better(found: Trial, best: Trial, worth: float) -> bool:
    """True if `found` has the milder verdict or, with the same, if its error has fallen to `worth` of the best's."""
    stages = [(item.has_missed, item.check.code not in (None, Code.INACCURATE)) for item in (found, best)]
    if stages[0] != stages[1]:
        return stages[0] < stages[1]
    return found.error < worth * min(best.error, 1.0)  # any error above 1 is as bad as 1
