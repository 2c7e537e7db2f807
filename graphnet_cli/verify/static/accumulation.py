"""Find sums that would pass a rerun on a CPU, yet be wrong on CUDA, which rounds them at every step."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from graphnet_cli.diagnostics import Code, Finding
from graphnet_cli.graph.findings import finding_at
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.graph.meta import type_of
from graphnet_cli.ops.accumulation import rounding_error, terms_of
from graphnet_cli.ops.calls import HALF_DTYPES, Call
from graphnet_cli.options import dtype_name


def check_accumulation(typed: TypedGraph, tolerance: float) -> Finding | None:
    """Find a sum that is too long for its half type. Without values, count only the terms that it surely has."""
    findings = (_overlong(call, call, typed.known, tolerance) for call in typed.float_operations)
    return next(filter(None, findings), None)


def overlong_sum(converted: Call, original: Call, value_of: Callable[[Node], Any], tolerance: float) -> Finding | None:
    """Check the length of one sum during a rerun, on the shapes and the index that the original's call is given."""
    if converted.dtype not in HALF_DTYPES or not terms_of(original, {}):
        return None
    values = {node: value_of(node) for node in original.node.all_input_nodes}
    types = {name: map_arg(given, lambda node: type_of(values[node])) for name, given in original.arguments.items()}
    call = replace(original, types=types, result=types["input"])
    if not (terms := terms_of(call, {})) or rounding_error(terms.most, converted.dtype) <= tolerance:
        return None  # whatever its index, which a GPU would have to be waited for
    indices = {
        node: value.cpu() for node, value in values.items() if torch.is_tensor(value) and node not in call.floats
    }
    return _overlong(converted, call, indices, tolerance)


def _overlong(blamed: Call, call: Call, known: Mapping[Node, torch.Tensor], tolerance: float) -> Finding | None:
    if not blamed.dtype or blamed.dtype not in HALF_DTYPES or not (terms := terms_of(call, known)):
        return None
    if (error := rounding_error(terms.fewest, blamed.dtype)) <= tolerance:
        return None
    message = f"{terms.fewest:,} terms are added into one {dtype_name(blamed.dtype)} element"
    note = f"CUDA rounds at every step, for an error near {error:.2g}; a rerun on a CPU does not show it"
    return finding_at(blamed, Code.HALF_ACCUMULATION, message, note)
