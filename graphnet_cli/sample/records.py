"""The meta files: a class of literals per argument of `forward`."""

import ast
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch

from graphnet_cli.diagnostics import Code, Location, sample_error
from graphnet_cli.sample import limits, syntax

_DTYPES = {f"torch.{name}": value for name, value in vars(torch).items() if isinstance(value, torch.dtype)}


@dataclass(frozen=True)
class Record:
    """One tensor. `fields` keeps every key of its class, known or not, in order."""

    class_name: str
    fields: dict[str, Any]
    location: Location | None = None

    @property
    def name(self) -> str:
        return str(self.fields["name"])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.fields["shape"])

    @property
    def dtype(self) -> torch.dtype:
        return _DTYPES[self.fields["dtype"]]

    @property
    def data(self) -> list[Any] | None:
        data = self.fields.get("data")
        return None if data is None else list(data) if isinstance(data, list | tuple) else [data]

    def number(self, key: str) -> float | None:
        """A statistic or a bound; None if it is absent or not finite."""
        value = self.fields.get(key)
        return value if value is not None and math.isfinite(value) else None

    def updated(self, **fields: Any) -> "Record":
        return replace(self, fields=self.fields | fields)


def read_records(text: str, file: str) -> list[Record]:
    return [_read_record(statement, file) for statement in syntax.parse(text, file)]


def print_records(records: Iterable[Record]) -> str:
    return "\n\n".join(
        f"class {record.class_name}:\n"
        + "".join(f"    {key} = {syntax.print_literal(value)}\n" for key, value in record.fields.items())
        for record in records
    )


def _read_record(tree: ast.stmt, file: str) -> Record:
    if not isinstance(tree, ast.ClassDef) or tree.bases or tree.keywords or tree.decorator_list:
        raise syntax.refuse(tree, "a meta file holds only plain classes of literals", file)
    fields = {}
    for statement in syntax.without_prose(tree.body):
        pair = syntax.assignment(statement)
        if pair is None or pair[0].startswith("__"):
            raise syntax.refuse(statement, "a record holds only `key = literal` lines", file)
        if pair[0] in fields:
            raise syntax.refuse(statement, f"{pair[0]} is given twice in one record", file, Code.MALFORMED)
        fields[pair[0]] = syntax.literal(pair[1], file)
    record = Record(tree.name, fields, Location(file, tree.lineno))
    if problem := _header_problem(fields):
        raise sample_error(Code.MALFORMED, f"{tree.name}: {problem}", file, tree.lineno)
    limits.enforce(len(record.shape), limits.RANK, "dimensions in a tensor", file, tree.lineno)
    elements = math.prod(max(size, 1) for size in record.shape)
    limits.enforce(elements, limits.TENSOR_ELEMENTS, "elements in a tensor", file, tree.lineno)
    if problem := _values_problem(record):
        raise sample_error(Code.MALFORMED, f"{record.name}: {problem}", file, tree.lineno)
    return record


def _header_problem(fields: dict[str, Any]) -> str | None:
    shape, dtype = fields.get("shape"), fields.get("dtype")
    if not isinstance(fields.get("name"), str):
        return "name is missing, or is not a string"
    if not isinstance(shape, list | tuple) or not all(type(size) is int and size >= 0 for size in shape):
        return "shape is missing, or is not a list of sizes"
    if not isinstance(dtype, str) or dtype not in _DTYPES:
        return f"dtype is {dtype!r}, not a name such as 'torch.float32'"
    return None


def _values_problem(record: Record) -> str | None:
    for key in ("mean", "std", "min_val", "max_val"):
        if not isinstance(record.fields.get(key), int | float | None):
            return f"{key} is not a number"
    low, high, data = record.number("min_val"), record.number("max_val"), record.data
    if low is not None and high is not None and low > high:
        return "min_val is above max_val"
    if data is not None and len(data) != math.prod(record.shape):
        return f"data has {len(data)} values, but shape {list(record.shape)} needs {math.prod(record.shape)}"
    if data is not None and not all(isinstance(value, int | float | complex) for value in data):
        return "data is not a flat list of numbers"
    return None
