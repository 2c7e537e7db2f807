"""Find sums that would pass a rerun on a CPU, yet be wrong on CUDA, which rounds them at every step."""

from collections.abc import Iterator

from graphnet_cli.diagnostics import Code, Finding
from graphnet_cli.graph.findings import finding_at
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops.accumulation import rounding_error, terms_of
from graphnet_cli.ops.calls import HALF_DTYPES, Call
from graphnet_cli.options import dtype_name
from graphnet_cli.verify.rerun.ruins import Ruin
from graphnet_cli.verify.static.pairing import PairedGraph


def check_accumulation(typed: TypedGraph, tolerance: float) -> Finding | None:
    for call, terms, error in _overlong_sums(typed, tolerance):
        message = f"{terms:,} terms are added into one {dtype_name(call.dtype)} element"
        note = f"CUDA rounds at every step, for an error near {error:.2g}; a rerun on a CPU does not show it"
        return finding_at(call, Code.HALF_ACCUMULATION, message, note)
    return None


def overlong_ruins(pair: PairedGraph, tolerance: float) -> list[Ruin]:
    """For repair. The plan keeps long sums wide, but under a tight tolerance a short one is too long."""
    twins = {call.node for call, _, _ in _overlong_sums(pair.converted.typed, tolerance)}
    sums = [node for node, twin in pair.partners.items() if twin in twins] if twins else []
    return [Ruin(sums[0], "CUDA would round this sum at every step, too often", frozenset(sums))] if sums else []


def _overlong_sums(typed: TypedGraph, tolerance: float) -> Iterator[tuple[Call, int, float]]:
    """The half sums that surely have too many terms for the tolerance, with those terms and the error to expect."""
    for call in typed.float_operations:
        if call.dtype and call.dtype in HALF_DTYPES and (terms := terms_of(call, typed.known)):
            error = rounding_error(terms.fewest, call.dtype)
            if error > tolerance:
                yield call, terms.fewest, error
