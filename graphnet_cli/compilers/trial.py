"""A compiler on one conversion that has passed. It can only take that pass away, and the first fault ends the trial."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import torch

from graphnet_cli.blame.choices import is_choice
from graphnet_cli.compilers.calls import PLAIN_CALLS, ServedCall, Trait
from graphnet_cli.compilers.causes import CompilerCrash, cause_of_mismatch, without_dtypes
from graphnet_cli.compilers.eager import EagerModel, Expectation, NoYardstick
from graphnet_cli.compilers.native import same_bits
from graphnet_cli.compilers.sandbox import Sandbox
from graphnet_cli.compilers.server import Results
from graphnet_cli.diagnostics import Code, Finding, SampleError, rounded
from graphnet_cli.inputs.typed_sample import spell_dims
from graphnet_cli.options import dtype_name
from graphnet_cli.thresholds import CONFIRMING_DRAWS, RARE_MISSES, STILL_EAGER
from graphnet_cli.verify.compare import Comparison, compare_all, pooled
from graphnet_cli.verify.decide import Evidence, code_of, decide
from graphnet_cli.verify.expected import UNRELATED, is_continuous
from graphnet_cli.verify.metric import EAGER, Metric

OVERWRITTEN, WRITTEN = "a kept result is overwritten", "an argument is written to"


@dataclass(frozen=True)
class Fault:
    code: Code
    message: str
    cause: str
    call: ServedCall  # that showed it
    seen: Comparison | None  # of the result or argument at fault
    crash: CompilerCrash | None = None

    def is_like(self, other: "Fault") -> bool:
        """Tell whether both fail in the same way, though in another dtype or in another part of the graph."""
        if self.code is Code.COMPILER_CRASH:
            return without_dtypes(self.cause) == without_dtypes(other.cause)
        return self.cause.partition(": ")[0] == other.cause.partition(": ")[0]


@dataclass(frozen=True)
class Answer:
    expected: Expectation
    results: Results
    place: int  # among the calls of this build


class CompilerTrial:
    """`series` holds the calls to make: a list for each size and layout, and last the loud call, if there is one."""

    def __init__(
        self,
        eager: EagerModel,
        series: Sequence[Sequence[ServedCall]],
        tolerance: float,
        sandbox: Sandbox,
        is_dynamic: bool,
    ) -> None:
        """Run eager on every call. Raises `NoYardstick` if it fails on the first; any other is then left out."""
        self.eager, self.sandbox, self.is_dynamic = eager, sandbox, is_dynamic
        self.metric = Metric(eager.metric.dtype, tolerance, yardstick=EAGER)
        self.notes: list[str] = []
        self.call_in_hand = series[0][0]
        first = eager.expect(self.call_in_hand)
        self.series = [[first, *self._expect(series[0][1:])], *filter(None, map(self._expect, series[1:]))]
        self.eager_error = max(each.eager_error for calls in self.series for each in calls)
        self.answers: list[list[Answer]] = []
        self.fault: Fault | None = None
        self.error, self.calls_made, self.graphs, self.has_eagers_bits = 0.0, 0, 0, True
        self.kernels_still_run: list[str] = []
        self.compile_seconds: float | None = None
        self.seconds: tuple[float, float] | None = None  # of eager, and of the compiled graph

    def take(self, step: Callable[[], Fault | None]) -> None:
        """Take a step, and keep the first fault. A doubt gives way to a failure."""
        try:
            found = step()
        except CompilerCrash as crash:
            if crash.lacks_memory:
                raise SampleError(Finding(Code.OUT_OF_MEMORY, crash.message)) from crash
            seen = Evidence(ran_eagerly=True) if crash.was_never_called else Evidence(crash=crash.message)
            found = self._fault(seen, crash.message, crash.cause)
            found = found and replace(found, crash=crash)
        self.fault = self.fault if self.has_failed else found or self.fault

    @property
    def has_failed(self) -> bool:
        return self.fault is not None and self.fault.code in (Code.COMPILER_CRASH, Code.COMPILER_INACCURATE)

    @property
    def is_cut_short(self) -> bool:
        """True if a call gave no compiled result, so that there is nothing to time."""
        return self.fault is not None and self.fault.code in (Code.COMPILER_CRASH, Code.NOT_COMPILED)

    def compile(self) -> Fault | None:
        self.sandbox.start()
        self.sandbox.call("build", self.eager.source, self.eager.weights, self.eager.written, self.is_dynamic)
        for calls in (calls for calls in self.series if calls[0].call.trait is not Trait.LOUD):
            graphs = self.graphs
            self.answers.append([self._ask(each) for each in calls])
            if not graphs:
                self._note_what_ran()
            elif self.is_dynamic and calls[0].call.trait is Trait.RESIZED and self.graphs > graphs:
                self.notes.append(f"Dynamo compiled it again at {spell_dims(calls[0].call.dims)}")
            alone = [each for answer in self.answers[-1] for each in self._compare(answer)]
            self.error = max(self.error, *(math.inf if each.mismatch else each.error for each in alone), 0.0)
            self.fault = self._audit() or self._confirmed_miss(self.answers[-1], alone) or self.fault
            if self.has_failed:
                break
        return None

    def time(self) -> Fault | None:
        """Repeat the longest series: that at the sizes of `--dim`, if it gave any. These results count too."""
        _, answers = max(reversed([*zip(self.series, self.answers, strict=False)]), key=lambda pair: len(pair[0]))
        self.call_in_hand = replace(answers[0].expected.call, trait=Trait.TIMED)
        limit = (self.sandbox.timeout or math.inf) / 4  # eager's own time must not look like a hang
        self.seconds, strays, caveats = self.sandbox.call("time", [each.place for each in answers[:PLAIN_CALLS]], limit)
        self.notes += caveats
        latest = [replace(each, results=strays.get(each.place, each.results)) for each in answers]
        return self._audit() or (self._miss(latest, self.call_in_hand) if strays else None)

    def finish(self) -> None:
        for step in () if self.is_cut_short else (self._look_for_fallback, self._try_loud):
            if not self.has_failed:
                self.take(step)

    def _look_for_fallback(self) -> Fault | None:
        if not self.has_eagers_bits or self.sandbox.is_for_debugging:
            return None
        self.kernels_still_run, kernels = self.sandbox.call("count_kernels")
        still_run = len(self.kernels_still_run)
        message = f"every result has eager's bits, and {still_run} of eager's {kernels} kernels still run"
        message = message if kernels else "the graph only makes views, so there is no kernel to compile"
        return self._fault(Evidence(ran_eagerly=still_run >= STILL_EAGER * kernels), message, "it ran eagerly")

    def _try_loud(self) -> Fault | None:
        """Ask only for finite results. Sound compilers differ from eager by 3 times at this scale."""
        if (loud := self.series[-1][0]).call.trait is not Trait.LOUD:
            return None
        if _non_finite(loud.eager) > _non_finite(self.series[0][0].eager):  # then a mere rounding moves the overflow
            self.notes.append(f"not called {Trait.LOUD}, since eager overflows there")
            return None
        if loud.call.loud & loud.call.weights:
            self.sandbox.call(
                "build", self.eager.source, self.eager.values(loud.call, True), self.eager.written, self.is_dynamic
            )
        results = self._ask(loud).results
        name = next((name for name in results if _non_finite(results, name) > _non_finite(loud.eager, name)), None)
        return self._audit() or self._broken(name, "has inf or NaN where eager's is finite", f"overflow {Trait.LOUD}")

    def _expect(self, calls: Sequence[ServedCall]) -> list[Expectation]:
        found = []
        for call in calls:
            try:
                found.append(self.eager.expect(call))
            except NoYardstick as reason:
                self.notes.append(f"{_where(call)}, {reason}, so that call was left out")
        return found

    def _ask(self, expected: Expectation) -> Answer:
        self.call_in_hand = expected.call
        results, seconds, self.graphs = self.sandbox.call("call", expected.inputs)
        self.compile_seconds, self.calls_made = self.compile_seconds or seconds, self.calls_made + 1
        self.has_eagers_bits &= all(same_bits(results.get(name), value) for name, value in expected.eager.items())
        return Answer(expected, results, self.calls_made - 1)

    def _note_what_ran(self) -> None:
        reason, used_inductor = self.sandbox.call("describe")
        if reason:
            self.notes.append(
                f"Dynamo broke the graph into {self.graphs} part(s), and left the rest to eager: {reason}"
            )
        if used_inductor and self.sandbox.compiler != "inductor":
            self.notes.append("the backend handed a graph to Inductor, as some do when they fail")

    def _audit(self) -> Fault | None:
        result, argument = self.sandbox.call("audit")
        if result:
            return self._broken(result, "was overwritten by a later call", OVERWRITTEN)
        return self._broken(
            argument and f"argument {argument}", "was written to, though the graph only reads it", WRITTEN
        )

    def _broken(self, name: str | None, how: str, cause: str) -> Fault | None:
        """Describe what no comparison shows. Without a `name`, nothing is broken."""
        seen = Comparison(name or "", UNRELATED, self.metric.allowed(), mismatch=how)
        return self._fault(Evidence((seen,) if name else ()), seen.describe(self.metric), cause)

    def _confirmed_miss(self, answers: list[Answer], alone: Sequence[Comparison]) -> Fault | None:
        """Add fresh draws to those of a miss. A fault stays as large over all of them, and luck averages out."""
        if not any(each.is_miss for each in alone):
            return None
        last, deadline = answers[-1].expected.call, time.monotonic() + (self.sandbox.timeout or math.inf)
        for step in range(1, CONFIRMING_DRAWS - len(answers) + 1) if not any(each.mismatch for each in alone) else ():
            with suppress(NoYardstick):
                if time.monotonic() < deadline:
                    answers.append(self._ask(self.eager.expect(replace(last, number=last.number + step))))
        return self._miss(answers)

    def _miss(self, answers: Sequence[Answer], call: ServedCall | None = None) -> Fault | None:
        """Judge the float results of all calls together. A wrong type, integer or NaN counts in a single call."""
        draws, certain, missing, errors = defaultdict(list), [], [], []
        for answer in answers:
            exact, eager, found = answer.expected.exact, answer.expected.eager, self._compare(answer)
            missing += [answer.expected.call] if any(each.is_miss for each in found) else []
            for each in found:
                errors.append(each.error)
                if each.mismatch or math.isinf(each.share) or not is_continuous(eager[each.name]):
                    certain.append(each)
                else:
                    sides = exact[each.name], answer.results[each.name], eager[each.name]
                    draws[each.name, sides[0].shape].append(sides)
        for (name, _), several in draws.items():
            size, actual, yardstick = ({name: side} for side in pooled(several))
            certain += compare_all(size, actual, self.metric, yardstick)
        if not missing or not (misses := [each for each in certain if each.is_miss]):
            return None
        # After a `topk` or a threshold, the smallest difference picks another element, and all that follows differs.
        if len(missing) < RARE_MISSES * len(answers) and any(
            map(is_choice, self.eager.reference.typed.float_operations)
        ):
            misses = [replace(each, excuse=Code.NEAR_TIES) for each in misses]
        worst = max(misses, key=lambda each: (code_of(each) is not Code.NEAR_TIES, bool(each.mismatch), each.error))
        self.call_in_hand = call = call or missing[0]
        self.notes.append(f"{len(missing)} of {len(answers)} calls miss; they are judged together")
        trait = Trait.PLAIN if call.trait is Trait.RESIZED and not self.is_dynamic else call.trait  # a build of its own
        cause = f"wrong values {trait}{': inf or NaN' if math.isinf(worst.error) else ''}"
        cause = cause_of_mismatch(*worst.types, dtype_name(self.metric.dtype)) if worst.types else cause
        message = worst.describe(self.metric)
        if worst.allowed.error < worst.error < math.inf and not worst.mismatch:
            self.error = max(self.error, *errors)
            if rounded(self.error) != rounded(worst.error):
                message += f" (the worst single call's is {self.error:.2g})"
        return self._fault(Evidence((worst, *misses)), message, cause)

    def _compare(self, answer: Answer) -> tuple[Comparison, ...]:
        return compare_all(answer.expected.exact, answer.results, self.metric, answer.expected.eager)

    def _fault(self, evidence: Evidence, message: str, cause: str) -> Fault | None:
        code, call = decide(replace(evidence, is_of_a_compiler=True)), self.call_in_hand
        is_telling = call.trait is not Trait.PLAIN or (call.number and cause.startswith("wrong values"))
        said = f"{_where(call)}, {message}" if is_telling and code is not Code.NOT_COMPILED else message
        return Fault(code, said, cause, call, next(iter(evidence.results), None)) if code else None


def _where(call: ServedCall) -> str:
    if call.trait is Trait.PLAIN:
        return f"in call {call.number + 1}, with other inputs"
    return f"{call.trait} ({spell_dims(call.dims)})" if call.trait is Trait.RESIZED else call.trait


def _non_finite(results: Results, only: str | None = None) -> int:
    tensors = (value for name, value in results.items() if only in (None, name) and torch.is_tensor(value))
    return sum(int(value.isfinite().logical_not().sum()) for value in tensors)
