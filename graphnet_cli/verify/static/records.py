"""Check that a converted sample takes the original's arguments, with the same shapes, statistics and values."""

import torch

from graphnet_cli.diagnostics import Code, Finding, Location
from graphnet_cli.sample.folder import VALUES
from graphnet_cli.sample.records import Record
from graphnet_cli.sample.sample import ParsedSample, arguments_of
from graphnet_cli.thresholds import INFINITE


def changed_argument(sample: ParsedSample, original: ParsedSample) -> Finding | None:
    arguments = {str(node.target): node for node in arguments_of(sample.graph)}
    expected = {str(node.target): node for node in arguments_of(original.graph)}
    for name, node in (expected | arguments).items():
        if name not in arguments or name not in expected:
            problem = f"the argument {name} is {'new' if name in arguments else 'gone'}"
        elif field := _changed_field(original.records[name], sample.records[name]):
            problem = f"the {field} of {name} is not the original's"
        else:
            continue
        return Finding(Code.GRAPH_CHANGED, problem, node.meta["location"], "argument", name)
    for name in sample.values if original.values else ():
        if not _is_rounding(original.values[name], sample.values[name]):
            problem = f"in {VALUES}, {name} is not the original's, rounded"
            return Finding(Code.GRAPH_CHANGED, problem, Location(sample.folder.path_of(VALUES)), "argument", name)
    return None


def _is_rounding(before: torch.Tensor, after: torch.Tensor) -> bool:
    """True if `after` is `before` in another dtype. A mask's fill need only keep its sign: the rerun judges it."""
    is_same = before.to(after.dtype) == after
    if not is_same.all() and before.is_floating_point():
        is_same |= before.isnan() & after.isnan() | (before.abs() >= INFINITE) & (before.sign() == after.sign())
    return bool(is_same.all())


def _changed_field(before: Record, after: Record) -> str | None:
    if before.dtype != after.dtype and not (before.dtype.is_floating_point and after.dtype.is_floating_point):
        return "dtype"
    if before.shape != after.shape:
        return "shape"
    if (before.data is None) != (after.data is None):
        return "data"  # its values are compared with the other constants
    return next((key for key in ("mean", "std", "min_val", "max_val") if before.number(key) != after.number(key)), None)
