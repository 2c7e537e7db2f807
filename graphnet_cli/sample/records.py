"""Read and print the meta files, which hold one class of literals for each argument of `forward`."""

import ast
import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from keyword import iskeyword
from typing import Any

import torch

from graphnet_cli.diagnostics import Code, Location, sample_error
from graphnet_cli.sample import limits, syntax

_DTYPES = {f"torch.{name}": value for name, value in vars(torch).items() if isinstance(value, torch.dtype)}
_NUMBERS = {float, int, bool, complex}
_NUMBER_OR_NONE = (float, int, bool, type(None))
# Only what JSON and Python read alike: numbers of a bounded length, flat lists of them, and strings with no escape.
_NUMBER = r"-?\d{1,30}(?:\.\d+)?(?:e[-+]?\d{1,2})?"
_PLAIN_CLASS = re.compile(r"class ([A-Za-z_]\w*):", re.ASCII)
_PLAIN_FIELD = re.compile(
    rf'    ([a-z]\w*) = (None|"[\w.:]*"|{_NUMBER}|\[(?:{_NUMBER}(?:, ?{_NUMBER})*+)?\])', re.ASCII
)
_SPREAD_OUT = re.compile(rf'= (\[\n(?: +{_NUMBER},\n)++ +\]|\(\n +"\w*"\n +\))$', re.ASCII | re.MULTILINE)


@dataclass(frozen=True)
class Record:
    """The description of one tensor. `fields` keeps every key of its class, known or not, in order."""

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
        return None if data is None else list(data) if isinstance(data, (list, tuple)) else [data]

    def number(self, key: str) -> float | None:
        """Return a statistic or a bound, or None if it is absent or not finite."""
        value = self.fields.get(key)
        return value if value is not None and math.isfinite(value) else None

    def updated(self, **fields: Any) -> "Record":
        return Record(self.class_name, self.fields | fields, self.location)


def read_records(text: str, file: str) -> list[Record]:
    records = _read_plain(text, file)
    if records is None:
        records = [_read_class(statement, file) for statement in syntax.parse(text, file)]
    for record in records:
        _check(record)
    return records


def print_records(records: Iterable[Record]) -> str:
    lines = []
    for record in records:
        lines.append(f"\n\nclass {record.class_name}:\n")
        lines += [f"    {key} = {syntax.print_literal(value)}\n" for key, value in record.fields.items()]
    return "".join(lines)[2:]


def _read_plain(text: str, file: str) -> list[Record] | None:
    """Read a file that is laid out as GraphNet's tools write it, or return None so that the full parser decides.

    Such a file has one literal to a line, and most of its lines repeat, so this is several times faster.
    """
    syntax.enforce_size(text, file)
    records: list[Record] = []
    fields: dict[str, Any] | None = None
    seen: dict[str, tuple[str, Any] | None] = {}
    for number, line in enumerate(_SPREAD_OUT.sub(_on_one_line, text).split("\n"), 1):
        if not line:
            continue
        if header := line[0] == "c" and _PLAIN_CLASS.fullmatch(line):
            fields = {}
            records.append(Record(header[1], fields, Location(file, number)))
            continue
        field = seen[line] = seen.get(line) or _plain_field(line)
        if not field or fields is None or field[0] in fields:
            return None
        fields[field[0]] = field[1]
    return records if all(record.fields and not iskeyword(record.class_name) for record in records) else None


def _on_one_line(match: re.Match[str]) -> str:
    """Join a literal that black has spread over lines. Its newlines move behind it, to keep the line numbers."""
    return "= " + "".join(match[1].split()).replace(",]", "]").strip("()") + "\n" * match[0].count("\n")


def _plain_field(line: str) -> tuple[str, Any] | None:
    field = _PLAIN_FIELD.fullmatch(line)
    if not field or iskeyword(field[1]):
        return None
    key, text = field.groups()
    try:
        return key, None if text == "None" else text[1:-1] if text[0] == '"' else json.loads(text)
    except ValueError:
        return None


def _read_class(tree: ast.stmt, file: str) -> Record:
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
    return Record(tree.name, fields, Location(file, tree.lineno))


def _check(record: Record) -> None:
    where = record.location or Location("")
    if problem := _header_problem(record.fields):
        raise sample_error(Code.MALFORMED, f"{record.class_name}: {problem}", *where)
    shape = record.shape
    limits.enforce(len(shape), limits.RANK, "dimensions in a tensor", *where)
    limits.enforce(math.prod(filter(None, shape)), limits.TENSOR_ELEMENTS, "elements in a tensor", *where)
    if problem := _values_problem(record):
        raise sample_error(Code.MALFORMED, f"{record.name}: {problem}", *where)


def _header_problem(fields: dict[str, Any]) -> str | None:
    shape, dtype = fields.get("shape"), fields.get("dtype")
    if not isinstance(fields.get("name"), str):
        return "name is missing, or is not a string"
    if not isinstance(shape, (list, tuple)) or not all(type(size) is int and size >= 0 for size in shape):
        return "shape is missing, or is not a list of sizes"
    if not isinstance(dtype, str) or dtype not in _DTYPES:
        return f"dtype is {dtype!r}, not a name such as 'torch.float32'"
    return None


def _values_problem(record: Record) -> str | None:
    for key in ("mean", "std", "min_val", "max_val"):
        if type(record.fields.get(key)) not in _NUMBER_OR_NONE:
            return f"{key} is not a number"
    low, high, data = record.number("min_val"), record.number("max_val"), record.data
    if low is not None and high is not None and low > high:
        return "min_val is above max_val"
    if data is not None and len(data) != math.prod(record.shape):
        return f"data has {len(data)} values, but shape {list(record.shape)} needs {math.prod(record.shape)}"
    if data is not None and not _NUMBERS.issuperset(map(type, data)):
        return "data is not a flat list of numbers"
    return None
