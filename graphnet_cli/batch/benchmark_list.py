"""`--benchmark-list`: the conversions below `--out` that are fit to benchmark, as GraphNet's `--allow-list` reads them.

A line stands on the output's receipt, not on a row. So it holds for the very files that are there, whether this run
wrote them, recalled them or left them alone, and runs of other shards or dtypes can add to the same list.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from graphnet_cli.batch.store import Store
from graphnet_cli.diagnostics import UsageError
from graphnet_cli.files.disk import replace_file, stream_to
from graphnet_cli.files.receipts import Output
from graphnet_cli.files.written import checksums
from graphnet_cli.options import HALF_NAMES
from graphnet_cli.results import Result


def write_list(path: Path, store: Store, rows: Sequence[Result]) -> int:
    """Bring the list up to date with a run's rows, and return how many conversions it names."""
    with store.locked():
        earlier, ours = read_list(path), {f"{row.dtype}/{row.sample}" for row in rows}
        fit = {line for line in earlier | ours if _is_fit(store.out, line)}
        if dropped := sorted(earlier - ours - fit):
            store.warn(f"left out of {path}, since {store.out} has no such fit conversion: {', '.join(dropped)}")
        for line in sorted(fit):
            if [line] != line.strip().splitlines():
                store.warn(f"{line} is fit to benchmark, but no line of {path} can spell its name")
                fit.remove(line)
        replace_file(path, os.fsencode("".join(f"{line}\n" for line in sorted(fit))))
    return len(fit)


def read_list(path: Path) -> set[str]:
    """Read the lines of an earlier run, or raise `UsageError` for a file that is no such list."""
    try:
        is_a_list = path.is_file() and not stream_to(path)
        lines = set(filter(None, os.fsdecode(path.read_bytes()).splitlines())) if is_a_list else set()
    except OSError as problem:
        raise UsageError(f"cannot read {path}: {problem.strerror}") from problem
    if any(line.partition("/")[0] not in HALF_NAMES for line in lines):
        raise UsageError(f"{path} would be overwritten, and is not a benchmark list; move it, or name another file")
    return lines


def _is_fit(out: Path, line: str) -> bool:
    dtype, _, name = line.partition("/")
    output = Output(out, dtype, name)
    receipt = output.read_receipt()
    if not (receipt and receipt.result and receipt.result.is_fit_to_benchmark):
        return False
    return checksums(output.own_files().files) == receipt.written
