"""Check that a converted sample takes the original's arguments, with the same shapes and statistics."""

from graphnet_cli.diagnostics import Code, Finding
from graphnet_cli.sample.records import Record
from graphnet_cli.sample.sample import Sample, arguments_of


def changed_argument(sample: Sample, original: Sample) -> Finding | None:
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
    return None


def _changed_field(before: Record, after: Record) -> str | None:
    if before.dtype != after.dtype and not (before.dtype.is_floating_point and after.dtype.is_floating_point):
        return "dtype"
    if before.shape != after.shape:
        return "shape"
    if (before.data is None) != (after.data is None):
        return "data"  # its values are compared with the other constants
    return next((key for key in ("mean", "std", "min_val", "max_val") if before.number(key) != after.number(key)), None)
