"""A rule set is plain data, in which each rule knows where it was written."""

import hashlib
from dataclasses import dataclass, is_dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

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
    up_to: tuple[str, ...] = ()  # these nodes, and all that leads to them

    def applies_to(self, sample: str, dtype: str) -> bool:
        return self.dtype in (None, dtype) and fnmatchcase(sample, self.sample)


@dataclass(frozen=True)
class RuleSet:
    """Rules in the order in which they were read, starting with those of the extended file. A later rule wins."""

    functions: tuple[FunctionRule, ...] = ()
    preserved_arguments: tuple[PreservedArguments, ...] = ()
    preserved_names: tuple[PreservedName, ...] = ()
    overrides: tuple[Override, ...] = ()
    keep_upcasts: Location | None = None  # where it was switched on
    files: tuple[Path, ...] = ()  # the user's own that it was read from, resolved; no presets
    source: str = ""  # the preset or the file, as the user named it

    def for_sample(self, sample: str, dtype: str) -> "RuleSet":
        return replace(self, overrides=tuple(rule for rule in self.overrides if rule.applies_to(sample, dtype)))

    def digest(self) -> str:
        """Hash what the rules say, and not where they were written, so that the hash is the same on every machine."""
        return hashlib.sha256(ascii(_said(replace(self, files=(), source=""))).encode()).hexdigest()[:16]


def _said(value: Any) -> Any:
    if isinstance(value, Location):
        return "somewhere"
    if is_dataclass(value):
        return {key: _said(part) for key, part in vars(value).items() if part}
    return [_said(part) for part in value] if isinstance(value, tuple) else value
