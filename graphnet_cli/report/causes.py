"""Group the rows that did not pass by their cause, in the order in which every format shows them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from graphnet_cli.report import text
from graphnet_cli.results import Result, Verdict

_SEVERITY = (Verdict.FAILED, Verdict.ERROR, Verdict.UNVERIFIED)
_PRECISIONS = {True: ", only in half precision", None: "", False: ", in float32 too"}


@dataclass(frozen=True)
class Cause:
    """Rows that did not pass for one reason. Where that is a compiler's failure, the smallest sample comes first."""

    rows: list[Result]

    @property
    def first(self) -> Result:
        return self.rows[0]

    @property
    def is_a_compilers(self) -> bool:
        return _fails_in_a_compiler(self.first)

    @property
    def only_in_half(self) -> bool | None:
        """Tell whether the float32 original is free of this fault, or return None if it was not tried."""
        in_float32 = self.first.compiler.in_float32 if self.first.compiler else None
        return None if in_float32 is None else not in_float32

    @property
    def title(self) -> str:
        first = self.first
        shared = first.op if all(row.op == first.op for row in self.rows) else None
        where = first.compiler_name if first.compiler else shared
        return text.printable(f"{first.code}{f' in {where}' if where else ''}{_PRECISIONS[self.only_in_half]}")

    @property
    def command(self) -> str | None:
        """Return the command that reduces the smallest sample, if a compiler is at fault."""
        return text.printable(self.first.commands[-1]) if self.is_a_compilers and self.first.commands else None


def causes(rows: Iterable[Result], by_operation: bool = True) -> list[Cause]:
    """Put the gravest first, then a compiler's bugs in half precision before its others, then the commonest."""
    groups = defaultdict(list)
    for row in rows:
        if row.verdict is not Verdict.PASSED:
            groups[row.verdict, row.code, key_of(row) or (row.op if by_operation else None)].append(row)
    found = [Cause(sorted(group, key=_size) if _fails_in_a_compiler(group[0]) else group) for group in groups.values()]
    order = list(_PRECISIONS)
    return sorted(found, key=lambda c: (_SEVERITY.index(c.first.verdict), order.index(c.only_in_half), -len(c.rows)))


def key_of(row: Result) -> tuple[str, str | None, bool | None] | None:
    """Return what the compiled rows of one cause share. Earlier releases recorded no cause, so their message serves."""
    if not (found := row.compiler):
        return None
    reason = found.cause or (text.without_figures(row.message or "") if _fails_in_a_compiler(row) else None)
    return found.name, reason, found.in_float32


def _fails_in_a_compiler(row: Result) -> bool:
    return bool(row.compiler) and row.verdict is Verdict.FAILED


def _size(row: Result) -> tuple[int, int, int]:
    return (row.compiler and row.compiler.calls) or 0, row.bytes or 0, row.flops or 0
