"""A rule set is plain data, in which each rule knows where it was written."""

import glob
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

    def names_folders_above(self, sample: str, folder: Path) -> bool:
        """True if the pattern names this sample with more folders than its name has: `timm/*` for `resnet18`.

        Those folders must be spelled out, or `*bert*/*` would match all samples of a user named robert.
        """
        depth = sample.count("/") + 1
        above, *own = self.sample.rsplit("/", depth)
        if len(own) < depth or not fnmatchcase(sample, "/".join(own)):
            return False
        return glob.escape("/".join(folder.absolute().parts[:-depth])).endswith(f"/{above}")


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

    def at(self, sample: str, folder: Path) -> "RuleSet":
        """Return rules in which the overrides for this folder match `sample`, its name below the run's PATH."""
        overrides = (
            replace(rule, sample=glob.escape(sample)) if rule.names_folders_above(sample, folder) else rule
            for rule in self.overrides
        )
        return replace(self, overrides=tuple(overrides))

    def digest(self) -> str:
        """Hash what the rules say, and not where they were written, so that the hash is the same on every machine."""
        return hashlib.sha256(ascii(_said(replace(self, files=(), source=""))).encode()).hexdigest()[:16]


def _said(value: Any) -> Any:
    if isinstance(value, Location):
        return "somewhere"
    if is_dataclass(value):
        return {key: _said(part) for key, part in vars(value).items() if part}
    return [_said(part) for part in value] if isinstance(value, tuple) else value
