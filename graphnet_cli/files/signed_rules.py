"""A rules file that graphnet and a person both edit.

Each line that graphnet writes ends in a checksum of itself, and only such lines are ever removed. All others stay byte
for byte and in their order, which is their precedence. A round-trip YAML library cannot promise that: it lays the whole
file out anew, and drops the comments around an entry that is deleted.
"""

import json
import os
import re
from collections.abc import Callable, Collection, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml

from graphnet_cli.diagnostics import UsageError
from graphnet_cli.files.disk import replace_file, writing
from graphnet_cli.rules.document import Value, parse_document
from graphnet_cli.rules.loader import KEYS, PRESETS
from graphnet_cli.rules.printer import inline
from graphnet_cli.rules.ruleset import RuleSet
from graphnet_cli.sample.large_files import checksum_of

Override = dict[str, Any]
Scopes = Collection[tuple[str, str]]  # each a pattern of samples, and a dtype

REPAIRS = "repairs.yaml"
_NOTICE = "# Later runs may replace the lines that end in a checksum. A line that you add or change stays as it is."
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")  # `splitlines` would also break at U+0085
_SIGNED = re.compile(r"\s*(?P<text>.*)  # (?P<checksum>[0-9a-f]{8})\s*")


def is_repairs_file(path: Path) -> bool:
    try:
        lines = SignedRules(path.read_bytes(), str(path)).lines
    except (OSError, UnicodeError):
        return False
    return any(_signed_text(line) or "# Written by graphnet " in line for line in lines)


def require_ours(path: Path) -> None:
    if os.path.lexists(path) and (path.is_symlink() or not is_repairs_file(path)):
        raise UsageError(f"{path} would be overwritten, and is not graphnet's; move it, or use another --out")


def save_overrides(
    path: Path,
    heading: str,
    entries: Sequence[Override],
    redone: Scopes,
    source: str,
    rules: RuleSet,
    warn: Callable[[str], None],
) -> bool:
    """Put `entries` in the place of our lines for the scopes that were `redone`. Return whether the file has any.

    The entries were found under `rules`, loaded from `source`, so the file extends those.
    """
    require_ours(path)
    before = path.read_bytes() if path.exists() else None
    file = SignedRules(before or f"# {heading}\n{_NOTICE}\nversion: 1\n".encode(), str(path))
    if path.resolve() in rules.files:
        # The entries that are there did their work in this run, so they stay. What it had to add overrules them.
        file.append(entries)
    else:
        base = as_seen_from(path.parent, source)
        is_a_cure = any(sample == "*" for sample, _ in redone)  # which holds only under its rules, even when empty
        if (entries or is_a_cure) and file.extends != base:
            if not file.extend(base):
                warn(f"{path} extends {file.extends}, but this run's repairs were found under {base}")
            elif any((entry.get("sample"), entry.get("dtype")) not in redone for entry in file.entries):
                warn(f"{path} is to extend {base}, but some of its entries were found under other rules")
        file.replace(redone, entries)
    has_entries = bool(file.entries)  # which also shows that the file still parses
    if file.encode() != before:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, file.encode())
    return has_entries


def as_seen_from(out: Path, source: str) -> str:
    """Spell a preset or a rules file as a file in `out` must, to extend it."""
    if source in PRESETS:
        return source
    relative = os.path.relpath(Path(source).parent.resolve() / Path(source).name, out.resolve())
    return f"./{relative}" if relative in PRESETS else relative


class SignedRules:
    """The lines of a rules file. If the file is damaged, the methods raise a `RulesError` that names the line."""

    def __init__(self, content: bytes, name: str) -> None:
        self.name, self.encoding = name, json.detect_encoding(content)
        self.lines: list[str] = _LINE.findall(content.decode(self.encoding))
        self.newline = "\r\n" if self.lines and self.lines[0].endswith("\r\n") else "\n"

    def encode(self) -> bytes:
        return "".join(self.lines).encode(self.encoding)

    @property
    def extends(self) -> str | None:
        value = self._keys().get("extends")
        return value.text() if value else None

    @property
    def entries(self) -> list[Override]:
        overrides = self._keys().get("overrides")
        items = [item.node for item in overrides.items()] if overrides else []
        mappings = (item for item in items if isinstance(item, yaml.MappingNode))
        return [{str(key.value): _plain(value) for key, value in item.value} for item in mappings]

    def extend(self, base: str) -> bool:
        """Make the file extend `base`. Return False if a person has written the `extends` that is there."""
        keys, line = self._keys(), self._signed(f"extends: {inline(base)}")
        if "extends" not in keys:
            self._insert(self._line_of_key("overrides"), [line])
        elif _signed_text(self.lines[at := self._line_of_key("extends")]):
            self.lines[at] = line
        else:
            return False
        return True

    def replace(self, samples: Scopes, entries: Sequence[Override]) -> None:
        """Make `entries` the only ones of ours for these samples and dtypes. New ones go first: a person's win."""
        wanted = {_item(entry) for entry in entries}
        for at in reversed(range(len(self.lines))):
            if self._is_our_entry(at) and (text := _signed_text(self.lines[at])) not in wanted:
                (entry,) = yaml.safe_load(text)
                if (entry["sample"], entry["dtype"]) in samples:
                    del self.lines[at]
        present = self.entries
        if new := [entry for entry in entries if entry not in present]:
            start, end, indent = self._open_list()
            self._merge(list(takewhile(self._is_our_entry, range(start, end))), start, indent, new)
        elif not present:
            self.lines = [re.sub(r"^overrides:(?=\s*$)", "overrides: []", line) for line in self.lines]

    def append(self, entries: Sequence[Override]) -> None:
        """Add entries at the end, where they win over all others."""
        if entries:
            start, end, indent = self._open_list()
            ours = list(takewhile(self._is_our_entry, reversed(range(start, end))))
            self._merge(ours, end - len(ours), indent, entries)

    def _merge(self, ours: Sequence[int], start: int, indent: int, entries: Sequence[Override]) -> None:
        """Sort entries in among our own lines. None overrules another, so the order of shards makes no difference."""
        texts = {_signed_text(self.lines[at]) for at in ours} | set(map(_item, entries))
        del self.lines[start : start + len(ours)]
        self._insert(start, [" " * indent + self._signed(text) for text in sorted(texts)])

    def _open_list(self) -> tuple[int, int, int]:
        """Return where the list of overrides starts and ends, and its indentation. Add its key if that is absent."""
        keys, at = self._keys(), self._line_of_key("overrides")
        if "overrides" not in keys:
            self._insert(at, [f"overrides:{self.newline}"])
        elif not keys["overrides"].items():
            self.lines[at] = re.sub(r":\s*(\[\s*\]|null|~)", ":", self.lines[at], count=1)
        elif isinstance(node := keys["overrides"].node, yaml.SequenceNode) and not node.flow_style:
            return at + 1, self._line_of(node.end_mark), node.start_mark.column
        else:
            raise keys["overrides"].error("repairs cannot be added here; write each override behind a `- ` of its own")
        return at + 1, at + 1, 0

    def _insert(self, at: int, lines: list[str]) -> None:
        if at and not self.lines[at - 1].endswith(("\r", "\n")):
            self.lines[at - 1] += self.newline
        self.lines[at:at] = lines

    def _is_our_entry(self, at: int) -> bool:
        return _signed_text(self.lines[at]).startswith("- ")

    def _signed(self, text: str) -> str:
        return f"{text}  # {_checksum(text)}{self.newline}"

    def _document(self) -> Value:
        return parse_document("".join(line.rstrip("\r\n") + "\n" for line in self.lines), self.name)

    def _keys(self) -> dict[str, Value]:
        return self._document().mapping(KEYS)

    def _line_of_key(self, name: str) -> int:
        """Return the line of a top-level key, or the end of the document if it lacks that key."""
        node = self._document().node
        return self._line_of(next((key.start_mark for key, _ in node.value if key.value == name), node.end_mark))

    def _line_of(self, mark: Any) -> int:
        """Count the lines before a mark. YAML's own count takes U+2028 in a comment for the end of a line."""
        return int(mark.buffer.count("\n", 0, mark.pointer))


def _item(entry: Override) -> str:
    return f"- {inline(entry)}"


def _plain(node: yaml.Node) -> Any:
    return [item.value for item in node.value] if isinstance(node, yaml.SequenceNode) else node.value


def _signed_text(line: str) -> str:
    """Return a line without its indentation and checksum, or nothing if a person wrote or changed it."""
    found = _SIGNED.fullmatch(line)
    return found["text"] if found and found["checksum"] == _checksum(found["text"]) else ""


def _checksum(text: str) -> str:
    return checksum_of(text.encode())[:8]
