"""`DIR/repairs.yaml`: the rules that give a checked half copy again, with no examples. A file serves one model."""

import os
import re
from pathlib import Path
from typing import NoReturn

from graphnet_cli.diagnostics import UsageError
from graphnet_cli.files.signed_rules import SignedRules, require_ours, save_overrides
from graphnet_cli.model.half.layout import Layout
from graphnet_cli.model.model_rules import ModelRules
from graphnet_cli.options import dtype_name
from graphnet_cli.rules.printer import pattern_for
from graphnet_cli.rules.ruleset import RuleSet

_HEADING = "Written by graphnet half for {}: the weights and matmuls that stay in float32."


class CureFile:
    """Making one raises `UsageError` if `path` is not graphnet's, or was written for another function."""

    def __init__(self, path: Path, file: Path, function: str) -> None:
        require_ours(path)
        self.path, self.model = (
            path,
            ascii(f"{os.path.relpath(file.resolve(), path.parent.resolve())}:{function}")[1:-1],
        )
        self.earlier = SignedRules(path.read_bytes(), str(path)) if path.exists() else None
        named = re.search(_HEADING.format("(.*)"), "".join(self.earlier.lines)) if self.earlier else None
        if named and named[1] != self.model:
            self._refuse(f"{path} holds the cure of {named[1]}")

    def require_its_model(self, rules: ModelRules) -> None:
        """Refuse a file whose entries name weights that this model lacks, since it is another model's cure."""
        names = {pattern_for(name) for name in (*rules.paths, *rules.modules)}
        for entry in self.earlier.entries if self.earlier else ():
            node = entry.get("node")  # a person's entry seldom has every key that ours have
            if entry.get("sample") == "*" and isinstance(node, str) and node.partition("/")[0] not in names:
                self._refuse(f"{self.path} holds the cure of another model, which has {node}")

    def save(self, layout: Layout, model_rules: ModelRules, source: str, rules: RuleSet) -> None:
        """Write the cure, and keep the other dtype's entries. `rules` are this run's, loaded from `source`."""
        ruled = model_rules.forms() if self.path.resolve() in rules.files else {}  # what the file says already
        paths = [path for path in layout.reasons if path not in ruled or ruled[path][0] is not layout.forms[path]]
        entries, scope = list(map(layout.entry_of, paths)), {("*", dtype_name(layout.dtype))}
        save_overrides(self.path, _HEADING.format(self.model), entries, scope, source, rules, self._refuse)

    def _refuse(self, reason: str) -> NoReturn:
        raise UsageError(f"{reason}; use another --out")
