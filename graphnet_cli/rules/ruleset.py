"""A rule set as plain data. Each rule knows where it was written."""

from dataclasses import dataclass
from pathlib import Path

from graphnet_cli.diagnostics import Location, UsageError


class RulesError(UsageError):
    """A rules file is wrong."""


def rules_error(origin: Location, message: str) -> RulesError:
    return RulesError(f"{origin}: {message}")


@dataclass(frozen=True)
class FunctionRule:
    function: str
    wide: bool  # FP32-only, or else low precision
    origin: Location


@dataclass(frozen=True)
class PreservedArguments:
    function: str
    arguments: tuple[str, ...]
    origin: Location


@dataclass(frozen=True)
class PreservedName:
    pattern: str
    origin: Location


@dataclass(frozen=True)
class Override:
    sample: str
    dtype: str | None
    nodes: tuple[str, ...]
    wide: bool
    origin: Location
    modules: tuple[str, ...] = ()


@dataclass(frozen=True)
class RuleSet:
    """Rules in the order they were read, the extended file's first; a later one wins."""

    functions: tuple[FunctionRule, ...] = ()
    preserved_arguments: tuple[PreservedArguments, ...] = ()
    preserved_names: tuple[PreservedName, ...] = ()
    overrides: tuple[Override, ...] = ()
    keep_upcasts: Location | None = None  # where it was switched on
    files: tuple[Path, ...] = ()  # the user's own that it was read from, resolved; no presets
