"""Plain records of what `graphnet explain` shows."""

from dataclasses import dataclass

from graphnet_cli.results import Result


@dataclass(frozen=True)
class Step:
    """One operation of an explained sample."""

    node: str
    op: str
    line: int | None
    source: str
    operands: tuple[str, ...]
    dtype: str
    reason: str
    casts: tuple[str, ...]
    literals: tuple[str, ...]
    error: float | None
    is_input: bool


@dataclass(frozen=True)
class Explanation:
    result: Result
    steps: tuple[Step, ...]
    sizes: tuple[str, ...]
