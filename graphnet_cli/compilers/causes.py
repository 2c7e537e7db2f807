"""Turn a compiler's exception into the line that tells why, and a key that is equal for crashes with one cause."""

import re
import traceback
from dataclasses import dataclass, replace
from pathlib import Path

from graphnet_cli.diagnostics import Code
from graphnet_cli.run.faults import fault_of

QUOTED_OUTPUT = 2000  # characters of what a compiler has printed
_LONGEST_LINE = 300  # characters
_LONGEST_TRACEBACK = 8000  # characters; a failed build quotes pages of C++
_TRAILER = re.compile(
    r"^\s*(While executing|Original traceback|from user code|Set TORCH\w+=|Invoked with).*", re.M | re.S
)
_DIAGNOSTIC = re.compile(r"(?:^|: )(?:fatal )?error(?: #[\w-]+)?: (.+)")  # as C++ compilers, nvcc and MLIR print one
_RAISED = re.compile(r"[\w.]+(Error|Exception): .")
_HEADLINE = re.compile(r"\b(fail(ed|ure|s)?|error|exception|traceback)\b|:$", re.I)
_NOT_INSTALLED = re.compile(r"(is not|n't) installed|please install", re.I)
# What differs between two crashes with one cause, and what stands for it in the key. They are applied in this order.
_ACCIDENTS = {
    # What follows a whole sentence only gives details.
    r"^((?:(?![Ff]ail|[Ee]rror)\S+(?: |(?=\.\s))){7,}?\.)\s+[A-Z].*": r"\1",
    r" : \(.*\) -> .*": "",  # the types of an MLIR operation
    r"(?<=\w)\(.*[,=].*\)": "()",  # the arguments of a call that is quoted
    r"\[['\"].*['\"]\]": "NAMES",  # a list, as of all the operators in this graph that a frontend lacks
    r"(?<![\w.])(?:[\w.~-]*/[\w.+@-]+){2,}|(?<!\w)/[\w.+-]+": "PATH",
    r"%[\w.]+|\b[Ll]_\w+_(?!\w)|\b(?:arg|primals_|buf|val_)\d\w*": "NAME",
    r"(?<=\b[Nn]ode )(?:(?:with )?named? )?(?:(['\"`]).*?\1|[\w.]+)": "NAME",
    r"(?<=[A-Za-z\d])_+\d+\b": "",  # as in `linear_3`
    r"\b(?:bfloat16|float16|bf16|fp16|f16|half|BFloat16|Half)(?:_t)?\b|(?<=x)b?f16\b": "half",
    r"\b0x[\da-fA-F]+|\b(?=[a-f]*\d)[\da-f]{8,}\b|\b(?:\d+x)+\d*|\b[su]\d+\b|(?<!\w)-?\d[\d.]*(?:e[-+]?\d+)?": "N",
    r"N(?:, ?N)*,?(?= ?[\])])|N(?:, ?N)+": "N",  # a shape of any rank
}


@dataclass
class CompilerCrash(Exception):
    message: str
    cause: str
    traceback: str | None = None
    lacks_package: bool = False
    lacks_memory: bool = False
    is_hidden: bool = False  # Dynamo ran eagerly instead of raising
    was_never_called: bool = False  # which is no fault of the compiler's


def crash_of(who: str, problem: BaseException) -> CompilerCrash:
    """Describe the innermost exception, since those that wrap it say only that compiling has failed."""
    chain = [problem]
    while (inner := getattr(chain[-1], "inner_exception", chain[-1].__cause__)) and inner not in chain:
        chain.append(inner)
    root = chain[-1]
    frame = (traceback.extract_tb(root.__traceback__) or traceback.extract_tb(problem.__traceback__))[-1]
    function = frame.name.partition("(")[0].rpartition(" ")[2]  # TVM gives C++ frames their whole signature
    line, raised = telling_line(str(root)) or frame.line or "", f"{type(root).__name__} in {function}"
    text, keep = "".join(traceback.format_exception(problem)), _LONGEST_TRACEBACK // 2
    return CompilerCrash(
        f"{who} raises {raised}: {line[:_LONGEST_LINE]} ({Path(frame.filename).name}:{frame.lineno})",
        f"{raised}: {without_accidents(line)[:_LONGEST_LINE]}",
        text if len(text) <= _LONGEST_TRACEBACK else f"{text[:keep]}\n...\n{text[-keep:]}",
        any(isinstance(each, ImportError) or _NOT_INSTALLED.search(str(each)) for each in chain),
        (fault := fault_of(root)) is not None and fault.code is Code.OUT_OF_MEMORY,
    )


def with_what_it_printed(crash: CompilerCrash, printed: str) -> CompilerCrash:
    """Add the first error that a compiler has printed, where its exception says only "see diagnostics"."""
    error = _first_diagnostic(printed)
    if not error or _first_diagnostic(crash.traceback or ""):
        return crash
    return replace(
        crash,
        message=f"{crash.message}, after: {error[:_LONGEST_LINE]}",
        cause=f"{crash.cause} {without_accidents(error)[:_LONGEST_LINE]}",
        traceback=f"{printed[:QUOTED_OUTPUT]}\n{crash.traceback or ''}",
    )


def cause_of_mismatch(got: str, wanted: str, dtype: str) -> str:
    """Turn two types, such as `float32 on cpu` and `float16 on cpu`, into a key that is equal in both half types."""
    types = re.sub(rf"\b{dtype}\b", "half", f"it is {got}, and eager's is {wanted}")
    return "a result's shape is wrong" if got == wanted else f"a result's type is wrong: {types}"


def telling_line(message: str) -> str:
    """Pick a build's first error, or the last exception that is quoted, or the last line below a mere headline."""
    message = _TRAILER.sub("", message)
    lines = [line.strip() for line in message.splitlines() if re.search(r"\w", line)] or [""]
    raised = next(filter(_RAISED.match, reversed(lines)), None)
    return _first_diagnostic(message) or raised or (lines[-1] if _HEADLINE.search(lines[0]) else lines[0])


def _first_diagnostic(text: str) -> str | None:
    return next((found[1] for line in text.splitlines() if (found := _DIAGNOSTIC.search(line.strip()))), None)


def without_accidents(line: str) -> str:
    for pattern, stand_in in _ACCIDENTS.items():
        line = re.sub(pattern, stand_in, line)
    return line


def without_dtypes(cause: str) -> str:
    return re.sub(r"half|[Ff]loat(32)?|fp?32", "", cause)
