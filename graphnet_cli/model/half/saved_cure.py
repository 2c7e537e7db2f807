"""`DIR/repairs.yaml`: the rules that give a checked half copy again, with no examples."""

import os
from pathlib import Path

from graphnet_cli.batch.repairs import as_seen_from, is_repairs_file
from graphnet_cli.batch.signed_rules import SignedRules
from graphnet_cli.diagnostics import UsageError
from graphnet_cli.files.disk import replace_file
from graphnet_cli.model.half.layout import Layout
from graphnet_cli.options import dtype_name
from graphnet_cli.rules.printer import pattern_for
from graphnet_cli.rules.ruleset import RuleSet

_NEW_FILE = b"""# Written by graphnet half: the matmuls and matrices that stay in float32.
# Later runs may replace the lines that end in a checksum. A line that you add or change stays as it is.
version: 1
"""


def require_ours(path: Path) -> None:
    if os.path.lexists(path) and (path.is_symlink() or not is_repairs_file(path)):
        raise UsageError(f"{path} would be overwritten, and is not graphnet's; move it, or use another --out")


def save_cure(path: Path, layout: Layout, source: str, rules: RuleSet) -> None:
    """`rules` are those of this run, loaded from `source`. Entries for the other dtype stay."""
    require_ours(path)
    file, dtype = SignedRules(path.read_bytes() if path.exists() else _NEW_FILE, str(path)), dtype_name(layout.dtype)
    scope = {"sample": "*", "dtype": dtype, "precision": "float32"}
    entries = [scope | {"node": pattern_for(name)} for name in layout.wide_names]
    if path.resolve() in rules.files:  # its entries did their work in this run, so they stay
        present = file.entries
        file.append([entry for entry in entries if entry not in present])
    else:
        base = as_seen_from(path.parent, source)
        if file.extends != base and not file.extend(base):
            raise UsageError(f"{path} extends {file.extends}, but this cure was found under {base}; use another --out")
        file.replace({("*", dtype)}, entries)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, file.encode())
    except OSError as problem:
        raise UsageError(f"cannot write {path}: {problem.strerror or problem}") from problem
