"""Parse a whole sample from its files, and print it back to them."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Graph, Node

from graphnet_cli.diagnostics import Code, sample_error
from graphnet_cli.options import dtype_name
from graphnet_cli.sample import modules
from graphnet_cli.sample.constraints import Constraints, read_constraints
from graphnet_cli.sample.folder import CONSTRAINTS, HASH, INFO, INPUTS, MODEL, VALUES, WEIGHTS, Files, Folder
from graphnet_cli.sample.large_files import FileOnDisk
from graphnet_cli.sample.model_printer import variable
from graphnet_cli.sample.model_reader import read_graph
from graphnet_cli.sample.records import Record, print_records, read_records
from graphnet_cli.sample.stored import EncodedValues, StoredValues, Tensors

_TARGET = "dtype_generalization_target_dtype"
_PRECISION = "dtype_generalization_precision"
_GENERATED = "dtype_generalization_generated"
_UNVERIFIED = "dtype_generalization_unverified"
_SCALE = "dtype_generalization_scale"
_WEIGHT_NAME = re.compile(r"[Ll]_self_.*|w_\d+")


@dataclass(frozen=True)
class ParsedSample:
    folder: Folder
    graph: Graph
    records: dict[str, Record]
    meta_files: dict[str, list[str]]  # file -> the tensors it records, in order
    info: dict[str, Any]
    constraints: Constraints
    values: Tensors = field(default_factory=dict)  # of every tensor argument, or of none

    @property
    def converted_to(self) -> str | None:
        return dtype_name(self.info.get(_TARGET)) if self.info.get(_GENERATED) is True else None


Sample = ParsedSample


def arguments_of(graph: Graph) -> list[Node]:
    return list(graph.find_nodes(op="placeholder"))


def is_size(argument: Node) -> bool:
    return argument.meta.get("spelling") == "torch.SymInt"


def is_weight(argument: Node) -> bool:
    """Return True if the argument has a weight's marks: Dynamo's `L_self_`, a piece's `w_0`, or the annotation."""
    annotation = argument.meta.get("spelling") or ""
    return any(map(_WEIGHT_NAME.fullmatch, names_of(argument))) or annotation.endswith("Parameter")


def names_of(node: Node) -> tuple[str, ...]:
    """Return what a rule may call a node: its variable and, for a piece's argument, its name in the whole model."""
    original = node.meta.get("original_name")
    return (variable(node), original) if original else (variable(node),)


def parse_sample(folder: Folder) -> ParsedSample:
    info = _read_info(folder)
    graph = read_graph(folder.text(MODEL), folder.path_of(MODEL))
    records: dict[str, Record] = {}
    meta_files: dict[str, list[str]] = {WEIGHTS: [], INPUTS: []}
    for file, names in meta_files.items():
        for record in read_records(folder.text(file), folder.path_of(file)):
            first = records.setdefault(record.name, record)
            if first is not record and first.fields != record.fields:
                raise sample_error(Code.MALFORMED, f"{record.name} has two records that differ", folder.path_of(file))
            names.append(record.name)
    for argument in arguments_of(graph):
        if argument.target not in records:
            message = f"{argument.target} has no record in {WEIGHTS} or {INPUTS}"
            raise sample_error(Code.MALFORMED, message, *argument.meta["location"])
        if is_size(argument) and records[str(argument.target)].shape:
            message = f"{argument.target} is a size, but its record has a shape"
            raise sample_error(Code.MALFORMED, message, *argument.meta["location"])
        if isinstance(original_name := records[str(argument.target)].fields.get("original_name"), str):
            argument.meta["original_name"] = original_name
    constraints = read_constraints(folder.text(CONSTRAINTS), folder.path_of(CONSTRAINTS))
    modules.mark_modules(graph, info.get(modules.INFO_KEY))
    return ParsedSample(folder, graph, records, meta_files, info, constraints, _read_values(folder, graph, records))


def converted_files(
    original: ParsedSample,
    model: str,
    records: Mapping[str, Record],
    dtype: torch.dtype,
    unverified: str | None,
    scale: float | None = None,
) -> Files:
    """Return all files of a converted sample. `unverified` is the code that says why it could not be compared."""
    info = original.info | {_TARGET: dtype_name(dtype), _PRECISION: dtype_name(dtype), _GENERATED: True}
    texts = {file: print_records(records[name] for name in names) for file, names in original.meta_files.items()}
    # Two dtypes often have the very same code, and GraphNet deletes all but one of the samples that share a hash.
    model = f"{model}\n\n# Converted to {dtype_name(dtype)}.\n"
    values: Files = {VALUES: EncodedValues(original.values, records)} if original.values else {}
    files = encode_files(model, _with_verdict(info, unverified, scale), texts)
    return Files({CONSTRAINTS: b""}) | original.folder.files | files | values


def marked_files(sample: ParsedSample, unverified: str) -> Files:
    """Return a converted sample's files, with the code `unverified` added to its `graph_net.json`."""
    return sample.folder.files | {INFO: _printed(sample.info | {_UNVERIFIED: unverified}).encode()}


def encode_files(model: str, info: Mapping[str, Any], others: Mapping[str, str]) -> Files:
    texts = {MODEL: model, HASH: hashlib.sha256(model.encode()).hexdigest(), INFO: _printed(info)}
    return {name: text.encode() for name, text in (texts | dict(others)).items()}


def _with_verdict(info: Mapping[str, Any], unverified: str | None, scale: float | None) -> dict[str, Any]:
    marks = {_UNVERIFIED: unverified, _SCALE: None if scale == 1 else scale}
    kept = {key: value for key, value in info.items() if key not in marks}
    return kept | {key: value for key, value in marks.items() if value}


def _printed(info: Mapping[str, Any]) -> str:
    return json.dumps(info, indent=4) + "\n"


def _read_values(folder: Folder, graph: Graph, records: Mapping[str, Record]) -> Tensors:
    file = folder.files.get(VALUES)
    if isinstance(file, FileOnDisk):
        names = (str(node.target) for node in arguments_of(graph) if not is_size(node))
        return StoredValues(file, {name: records[name] for name in names})
    return file if isinstance(file, EncodedValues) else {}


def _read_info(folder: Folder) -> dict[str, Any]:
    file = folder.path_of(INFO)

    def without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, value in pairs:
            if key in mapping:
                raise sample_error(Code.MALFORMED, f"the key {key!r} is given twice", file)
            mapping[key] = value
        return mapping

    try:
        info = json.loads(folder.text(INFO), object_pairs_hook=without_duplicates)
    except json.JSONDecodeError as problem:
        raise sample_error(Code.MALFORMED, f"not valid JSON: {problem.msg}", file, problem.lineno) from problem
    except (RecursionError, ValueError) as problem:
        raise sample_error(Code.LIMIT_EXCEEDED, "a value is too deep or too long", file) from problem
    if not isinstance(info, dict):
        raise sample_error(Code.MALFORMED, "expected a JSON object", file)
    framework = info.get("framework", "torch")
    if str(framework).strip().lower() not in ("torch", "pytorch"):
        raise sample_error(Code.UNSUPPORTED_FRAMEWORK, f"the framework is {framework!r}, not 'torch'", file)
    return info
