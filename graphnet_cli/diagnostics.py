"""Findings: what went wrong, where, and the cure. Passes build them and `report` formats them."""

import signal
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum
from typing import NamedTuple


class Code(StrEnum):
    """The stable name of a cause."""

    ATTENTION_BIAS_DTYPE = "attention-bias-dtype"
    NORM_PARAMETER_DTYPE = "norm-parameter-dtype"
    OPERAND_DTYPE = "operand-dtype"
    SCALAR_OUT_OF_RANGE = "scalar-out-of-range"
    NO_HALF_KERNEL = "no-half-kernel"
    HALF_ACCUMULATION = "half-accumulation"
    GRAPH_CHANGED = "graph-changed"
    NOT_CONVERTED = "not-converted"
    CRASH = "crash"
    NON_FINITE = "non-finite"
    INACCURATE = "inaccurate"
    COMPILER_CRASH = "compiler-crash"
    COMPILER_INACCURATE = "compiler-inaccurate"

    ORIGINAL_CRASHES = "original-crashes"
    ORIGINAL_NON_FINITE = "original-non-finite"
    NO_SIGNAL = "no-signal"
    SIZE_FIXED = "size-fixed"
    CHAOTIC = "chaotic"
    NEAR_TIES = "near-ties"
    OUT_OF_RANGE_WHEN_DRAWN = "out-of-range-when-drawn"
    NEEDS_FULL_FLOAT32 = "needs-full-float32"
    NOT_COMPARED = "not-compared"
    NOT_COMPILED = "not-compiled"

    MISSING_FILE = "missing-file"
    MALFORMED = "malformed"
    MISMATCHED_VALUES = "mismatched-values"
    REFUSED = "refused"
    UNKNOWN_FUNCTION = "unknown-function"
    UNSUPPORTED_FRAMEWORK = "unsupported-framework"
    LIMIT_EXCEEDED = "limit-exceeded"
    OUT_OF_MEMORY = "out-of-memory"
    DEVICE_ERROR = "device-error"
    TIMEOUT = "timeout"
    WORKER_DIED = "worker-died"
    INTERNAL_ERROR = "internal-error"


UNVERIFIED = (
    *(Code.ORIGINAL_CRASHES, Code.ORIGINAL_NON_FINITE, Code.NO_SIGNAL, Code.SIZE_FIXED, Code.CHAOTIC, Code.NEAR_TIES),
    *(Code.OUT_OF_RANGE_WHEN_DRAWN, Code.NEEDS_FULL_FLOAT32, Code.NOT_COMPARED, Code.NOT_COMPILED),
)
_RECONVERT = "or let `graphnet convert` convert the original"
_REPORT_IT = "`graphnet reduce --compiler` finds the calls that show it, and writes a script for a bug report"
_MEND_THE_STATISTICS = "mend the statistics in the original's meta files; or check only its dtypes, with --check static"
# What holds for anyone. `pipeline/advice.py` adds the flags and rules that fit the command and the sample.
CURES = {
    Code.ATTENTION_BIAS_DTYPE: f"make the mask in the query's dtype, or as bool; {_RECONVERT}",
    Code.NORM_PARAMETER_DTYPE: f"store the parameters in the input's dtype, or cast the input to theirs; {_RECONVERT}",
    Code.OPERAND_DTYPE: f"cast the operands to one dtype; {_RECONVERT}",
    Code.SCALAR_OUT_OF_RANGE: f"use a value that fits, such as half the dtype's largest; {_RECONVERT}",
    Code.NO_HALF_KERNEL: f"cast the operands of this call to float32; {_RECONVERT}",
    Code.HALF_ACCUMULATION: f"make this sum in float32, and cast its result; {_RECONVERT}",
    Code.GRAPH_CHANGED: f"only casts and constants that change nothing may differ: restore this line, {_RECONVERT}",
    Code.NOT_CONVERTED: "run its matmuls and convolutions in the dtype that it is marked with",
    Code.CRASH: "cast the operands of this call to float32",
    Code.NON_FINITE: "keep this value and its users in float32",
    Code.INACCURATE: "keep this line, and the calls that feed it, in float32",
    Code.COMPILER_CRASH: f"{_REPORT_IT}; if it ran out of time, raise --timeout",
    Code.COMPILER_INACCURATE: _REPORT_IT,
    Code.CHAOTIC: "use it as it is, since rounding these drawn weights alone causes such an error",
    Code.NEAR_TIES: "use it as it is, if either of two near ties will do",
    Code.OUT_OF_RANGE_WHEN_DRAWN: "keep this value and its users in float32",
    Code.NEEDS_FULL_FLOAT32: "set `torch.backends.cudnn.allow_tf32 = False` before you run it on a GPU",
    Code.ORIGINAL_CRASHES: "mend the original sample: it does not run before conversion either",
    Code.ORIGINAL_NON_FINITE: _MEND_THE_STATISTICS,
    Code.NO_SIGNAL: _MEND_THE_STATISTICS,
    Code.SIZE_FIXED: "drop --dim; or, if you have the model, capture it again with `graphnet capture --dynamic`",
    Code.NOT_COMPARED: "convert its float32 original instead; or run `graphnet validate --against` that original",
    Code.NOT_COMPILED: "switch off the compiler's fallback to eager, so that it says why it gave up",
    Code.MISSING_FILE: "restore the file; a sample needs model.py, weight_meta.py and graph_net.json",
    Code.MALFORMED: "restore the file, or write the sample again with `graphnet capture`",
    Code.MISMATCHED_VALUES: "capture it again with --values; or remove the file, and values are drawn",
    Code.REFUSED: "remove it: a sample holds only literals and straight-line tensor operations",
    Code.UNKNOWN_FUNCTION: "check the spelling, or install the torch that the sample was captured with",
    Code.UNSUPPORTED_FRAMEWORK: "leave the sample out with --list; only torch samples are converted",
    Code.LIMIT_EXCEEDED: "cut the graph into smaller samples",
    Code.OUT_OF_MEMORY: "lower --jobs or --dim, use a larger device, or use --check static",
    Code.DEVICE_ERROR: "rerun this sample with --device cpu, whose errors say more",
    Code.TIMEOUT: "raise --timeout, or use --check static",
    Code.WORKER_DIED: "run again, which retries it; if it was killed for memory, lower --jobs",
    Code.INTERNAL_ERROR: "this is a bug in graphnet: report it with the sample",
}


class Location(NamedTuple):
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Finding:
    code: Code
    message: str
    location: Location | None = None
    op: str | None = None
    source: str | None = None
    notes: tuple[str, ...] = ()


class SampleError(Exception):
    """This sample cannot be handled; the batch goes on."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding

    def __str__(self) -> str:
        where = f"{self.finding.location}: " if self.finding.location else ""
        return where + self.finding.message


def sample_error(code: Code, message: str, file: str, line: int | None = None) -> SampleError:
    return SampleError(Finding(code, message, Location(file, line)))


class UsageError(Exception):
    """The options, rules or paths are wrong; nothing can run."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    close = get_close_matches(word, sorted(choices), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def rounded(value: float, *limits: float, digits: int = 2) -> float:
    """Round a figure, but never onto or across a limit: 65500 fits float16, and 66000 does not."""

    def sides(number: float) -> list[tuple[bool, bool]]:
        return [(number < limit, number > limit) for limit in limits]

    tries = (float(f"{value:.{count}g}") for count in range(digits, 18))
    return next(short for short in tries if sides(short) == sides(value))


def first_line(problem: BaseException) -> str:
    """Return the first line of an exception's message, since torch's messages go on for pages."""
    return (str(problem).strip() or type(problem).__name__).splitlines()[0][:300]


def describe_exit(status: int) -> str:
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"
