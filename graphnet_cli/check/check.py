"""Check a graph: with values or without, beside an original or alone, and at another scale where that tells more."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from graphnet_cli.blame.record import Rerun
from graphnet_cli.check.fitness import Fitness
from graphnet_cli.check.runner import Runner
from graphnet_cli.diagnostics import UNVERIFIED, Code, Finding
from graphnet_cli.graph.program import Program
from graphnet_cli.inputs.benchmark import Benchmark
from graphnet_cli.inputs.case import Case
from graphnet_cli.inputs.cases import at_another_scale, with_a_fresh_draw
from graphnet_cli.ops.calls import HALF_DTYPES
from graphnet_cli.results import Verdict
from graphnet_cli.thresholds import FEW_ELEMENTS, LARGER_SCALES, SMALLER_SCALES
from graphnet_cli.verify.compare import Comparison, judged_together
from graphnet_cli.verify.decide import GRAVEST_FIRST, code_of
from graphnet_cli.verify.expected import Expected
from graphnet_cli.verify.metric import Metric
from graphnet_cli.verify.static.pairing import PairedGraph, pair_up

_SAYS_NOTHING = (Code.ORIGINAL_NON_FINITE, Code.NO_SIGNAL)  # such a draw counts only if all are like it
_OFF = (Code.INACCURATE, Code.CHAOTIC, Code.NEAR_TIES)


@dataclass(frozen=True)
class Check:
    pair: PairedGraph
    metric: Metric
    finding: Finding | None = None  # of what needs no values
    reruns: tuple[Rerun, ...] = ()
    instead: Code | None = None  # the verdict's code, where that is not the deciding rerun's own
    at_full_scale: Code | None = None  # why the weights were scaled down
    fitness: Fitness | None = None  # on the benchmark's values
    without_tf32: float | None = None  # the error, where it holds only so

    @cached_property
    def deciding(self) -> Rerun | None:
        """The rerun with the gravest code. Among equals, it is the one that comes nearest to a miss."""
        telling = {rerun.case.dims for rerun in self.reruns if rerun.code not in _SAYS_NOTHING}
        counted = [rerun for rerun in self.reruns if rerun.code not in _SAYS_NOTHING or rerun.case.dims not in telling]
        return min(counted, key=lambda rerun: (GRAVEST_FIRST.index(rerun.code), -rerun.share), default=None)

    @property
    def code(self) -> Code | None:
        return self.finding.code if self.finding else self.instead or (self.deciding.code if self.deciding else None)

    @property
    def verdict(self) -> Verdict:
        return Verdict.PASSED if not self.code else Verdict.UNVERIFIED if self.code in UNVERIFIED else Verdict.FAILED

    @property
    def error(self) -> float | None:
        """The worst relative L2 error of a result, on any case."""
        worst = max((rerun.error for rerun in self.reruns), default=math.inf)
        was_compared = self.pair.has_original and self.code in (None, *_OFF, Code.NEEDS_FULL_FLOAT32)
        return worst if was_compared and math.isfinite(worst) else None

    def doubted(self, finding: Finding | None) -> "Check":
        """Put `finding` in place of a pass, as when a size that `--dim` asked for could not be tried."""
        return replace(self, finding=finding) if finding and not self.code else self


def check(
    original: Program | None,
    converted: Program,
    cases: Sequence[Case],
    metric: Metric,
    runner: Runner,
    explains: bool = True,
) -> Check:
    """Judge `converted` on the cases. With none, nothing is run. With no original, it must only run and stay finite.

    Without `explains`, a miss is `failed` whatever its cause. That spares repair the runs that look for one.
    """
    pair, finding = pair_up(original, converted, metric, will_run=bool(cases))
    found = Check(pair, metric, finding)
    if finding or not cases:
        return found
    found = _rerun(found, [case for case in cases if not isinstance(case, Benchmark)], runner, explains)
    if explains and found.code in _OFF and runner.rounds_to_tf32(pair):
        exact = check(original, converted, cases, metric, runner.in_full_float32(), explains=False)
        if not exact.code:
            return replace(found, instead=Code.NEEDS_FULL_FLOAT32, fitness=exact.fitness, without_tf32=exact.error)
    if found.code in (Code.ORIGINAL_NON_FINITE, Code.CHAOTIC):
        found = _at_a_calmer_scale(found, runner, explains)
    elif explains and _holds_when_in_range(found, runner):
        found = replace(found, instead=Code.OUT_OF_RANGE_WHEN_DRAWN)
    if not pair.has_original:
        return _as_its_own_original(found)
    for case in cases:
        if isinstance(case, Benchmark) and found.verdict is not Verdict.FAILED:
            found = _on_the_benchmark(found, case, runner)
    return found


def _rerun(found: Check, cases: Sequence[Case], runner: Runner, explains: bool) -> Check:
    reruns = runner.rerun({found.pair: found.metric}, cases)
    reruns = [runner.explained(rerun) for rerun in reruns] if explains else reruns
    return replace(found, reruns=tuple(_with_small_results_judged(rerun, reruns) for rerun in reruns))


def _with_small_results_judged(rerun: Rerun, reruns: Sequence[Rerun]) -> Rerun:
    """Judge each result of a few elements together with its other draws at the same sizes."""
    draws = [other for other in reruns if other.case.dims == rerun.case.dims]

    def judged(kind: Callable[[Rerun], Sequence[Comparison]]) -> tuple[Comparison, ...]:
        of_all_draws = [result for draw in draws for result in kind(draw)]
        return tuple(judged_together(result, of_all_draws, rerun.metric) for result in kind(rerun))

    of_graph = replace(rerun.of_graph, results=judged(lambda draw: draw.of_graph.results))
    return replace(rerun, of_graph=of_graph, cast_back=judged(lambda draw: draw.cast_back))


def _at_a_calmer_scale(full: Check, runner: Runner, explains: bool) -> Check:
    """Check again with smaller weights, where the drawn ones make the original explode or chaotic.

    Small weights can also kill the signal, and then any conversion would pass. So a pass there counts only if the
    outputs that were in trouble still depend on the input.
    """
    troubled = {at for rerun in full.reruns for at, result in enumerate(rerun.of_graph.results) if code_of(result)}
    is_chaotic, results = full.code is Code.CHAOTIC, full.reruns[0].reference.results
    if is_chaotic and any(
        isinstance(results[at], Expected) and results[at].values.numel() < FEW_ELEMENTS for at in troubled
    ):
        return full  # a single sum that cancels does so at any scale, so a pass at another would be luck

    def attempt(cases: list[Case]) -> Check | None:
        found = _rerun(full, cases, runner, explains=False)
        if found.code is Code.ORIGINAL_NON_FINITE or (is_chaotic and found.code):
            return None
        if full.pair.has_original and not runner.signal_lives(found.reruns[0], troubled):
            return full
        found = _rerun(full, with_a_fresh_draw(cases), runner, explains and not is_chaotic)
        return None if is_chaotic and found.code else replace(found, at_full_scale=full.code)

    found = at_another_scale([rerun.case for rerun in full.reruns], SMALLER_SCALES, attempt) or full
    is_still_chaotic = not is_chaotic and found.code is Code.CHAOTIC
    return _at_a_calmer_scale(found, runner, explains) if is_still_chaotic else found


def _holds_when_in_range(full: Check, runner: Runner) -> bool:
    """True if drawn weights take values above or below the dtype's range, and nothing is wrong where they do not."""
    rerun = full.deciding
    if not rerun or full.code not in (Code.NON_FINITE, Code.INACCURATE) or not (rerun.exceeds_range or rerun.underflow):
        return False

    def holds(cases: list[Case]) -> bool:
        (found,) = runner.rerun({full.pair: full.metric}, cases)
        found = found if found.underflow else runner.explained(found)
        return found.code in (None, Code.CHAOTIC, Code.NEAR_TIES) or found.has_only_a_ruined_part

    return bool(at_another_scale([rerun.case], SMALLER_SCALES if rerun.exceeds_range else LARGER_SCALES, holds))


def _on_the_benchmark(found: Check, case: Benchmark, runner: Runner) -> Check:
    """Ask only that the result is finite on the benchmark's values. Accuracy has been judged on ours."""
    fitness = runner.replays.fitness(found.pair, case, found.metric.tolerance)
    if fitness is not Fitness.NON_FINITE or found.code:
        return replace(found, fitness=fitness)
    reruns = (*found.reruns, *runner.rerun({found.pair: found.metric}, [case]))
    return replace(found, reruns=reruns, instead=Code.OUT_OF_RANGE_WHEN_DRAWN, fitness=fitness)


def _as_its_own_original(found: Check) -> Check:
    """Blame a crash or an overflow on the graph itself, when it was checked with no original beside it."""
    if found.code is Code.ORIGINAL_CRASHES and found.deciding and not found.deciding.case.dims:
        return replace(found, instead=Code.CRASH)
    is_overflow = found.code is Code.ORIGINAL_NON_FINITE and found.metric.dtype in HALF_DTYPES
    return replace(found, instead=Code.NON_FINITE) if is_overflow else found
