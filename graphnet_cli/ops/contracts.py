"""The dtypes that kernels accept. A converted sample must run on CUDA and on a CPU, so it keeps to both.

These are facts, not policy: no rule can break one. `tests/test_conformance.py` tries every row on real kernels.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Code
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import HALF_DTYPES, Call, TensorType, float_dtype, leaves
from graphnet_cli.ops.families import names
from graphnet_cli.options import dtype_name

MASKS = ("attn_mask", "key_padding_mask", "mask")
STATISTICS = ("running_mean", "running_var", "weight", "bias")


class Demand(Enum):
    MASK_AS_QUERY = "a float mask has the query's dtype"
    EQUAL = "float operands are equal"
    STATISTICS_AGREE = "statistics and parameters are all float32, or all as the input"
    SCALARS_FIT = "a finite scalar fits the dtype"
    NO_HALF = "there is no half kernel to rely on"


@dataclass(frozen=True)
class Contract:
    name: str
    functions: frozenset[str]
    demand: Demand
    code: Code
    symptom: str
    when: Callable[[Call], bool] = lambda call: True


@dataclass(frozen=True)
class Breach:
    contract: Contract
    message: str
    operand: Node | None = None


def _contracts_an_index(call: Call) -> bool:
    inputs, arrow, output = str(call.value("equation")).partition("->")
    indices = [letter for letter in inputs if letter.isalpha()]
    return any(indices.count(letter) > 1 and not (arrow and letter in output) for letter in indices)


def _has_tensor_index(call: Call) -> bool:
    index = call.value("index")
    parts = index if isinstance(index, tuple) else (index,)
    indexed = any(isinstance(part, list) or (isinstance(part, TensorType) and part.shape) for part in parts)
    return indexed and bool(getattr(call.value("value"), "shape", ()))


_FFTS = {f"fft_{kind}{rank}" for kind in names("fft ifft rfft irfft hfft ihfft") for rank in ("", "2", "n")}
_LINEAR_ALGEBRA = names(
    "cholesky cholesky_ex det eig eigh eigvals eigvalsh inv inv_ex lstsq lu lu_factor matrix_rank "
    "pinv qr slogdet solve solve_triangular svd svdvals"
)
_BOTH = "CUDA and a CPU both refuse it"

CONTRACTS = (
    Contract(
        "attention mask", families.ATTENTION, Demand.MASK_AS_QUERY, Code.ATTENTION_BIAS_DTYPE,
        "CUDA raises \"invalid dtype for bias - should match query's dtype\", or misreads the mask; a CPU accepts it",
    ),
    Contract(
        "norm parameters", names("layer_norm group_norm"), Demand.EQUAL, Code.NORM_PARAMETER_DTYPE,
        'CUDA raises "expected scalar type ... but found ..."; a CPU accepts half input with float32 parameters',
    ),
    Contract(
        "norm statistics", names("batch_norm instance_norm"), Demand.STATISTICS_AGREE, Code.NORM_PARAMETER_DTYPE,
        "a CPU refuses any other mix, and CUDA most of them",
    ),
    Contract("attention", families.ATTENTION, Demand.EQUAL, Code.OPERAND_DTYPE, _BOTH),
    Contract(
        "convolution", families.CONVOLUTIONS, Demand.EQUAL, Code.OPERAND_DTYPE,
        "CUDA refuses it; a CPU accepts only a float32 bias of a transposed convolution",
    ),
    Contract("matmul", families.MATMULS - {"einsum"} | families.RECURRENT, Demand.EQUAL, Code.OPERAND_DTYPE, _BOTH),
    Contract("einsum", names("einsum"), Demand.EQUAL, Code.OPERAND_DTYPE, _BOTH, _contracts_an_index),
    Contract(
        "no promotion", names("prelu lerp cross linalg_cross weight_norm grid_sample"), Demand.EQUAL,
        Code.OPERAND_DTYPE, _BOTH,
    ),
    Contract(
        "scatter", names("index_put index_add index_copy masked_scatter scatter scatter_add scatter_reduce"),
        Demand.EQUAL, Code.OPERAND_DTYPE, _BOTH,
    ),
    Contract("indexed write", names("setitem"), Demand.EQUAL, Code.OPERAND_DTYPE, _BOTH, _has_tensor_index),
    Contract(
        "fill value", names("masked_fill full full_like new_full fill pad threshold scatter index_fill where"),
        Demand.SCALARS_FIT, Code.SCALAR_OUT_OF_RANGE,
        'CUDA raises "value cannot be converted to type ... without overflow"; a CPU lets some of these through',
    ),
    Contract(
        "bound", names("clamp clamp_min clamp_max hardtanh"), Demand.SCALARS_FIT, Code.SCALAR_OUT_OF_RANGE,
        'a CPU raises "value cannot be converted to type ... without overflow"; CUDA accepts it',
    ),
    Contract(
        "Fourier transform", frozenset(_FFTS) | names("stft istft"), Demand.NO_HALF, Code.NO_HALF_KERNEL,
        "a CPU refuses it; CUDA takes float16 only at powers of two, and bfloat16 only in some releases",
    ),
    Contract(
        "linear algebra",
        frozenset(f"linalg_{name}" for name in _LINEAR_ALGEBRA) | names("cholesky det logdet slogdet inverse qr svd"),
        Demand.NO_HALF, Code.NO_HALF_KERNEL, _BOTH,
    ),
    Contract(
        "distance or quantile", names("cdist pdist quantile nanquantile"), Demand.NO_HALF, Code.NO_HALF_KERNEL,
        "CUDA and a CPU both refuse it, at all but some sizes",
    ),
    Contract(
        "complex", names("polar complex view_as_complex"), Demand.NO_HALF, Code.NO_HALF_KERNEL,
        "most releases refuse it, and few kernels take a half complex result",
    ),
    Contract(
        "CPU-only half", names("histc igamma angle"), Demand.NO_HALF, Code.NO_HALF_KERNEL,
        "CUDA has no half kernel for it; a CPU accepts it",
    ),
    Contract(
        "CUDA-only half", names("avg_pool3d local_response_norm"), Demand.NO_HALF, Code.NO_HALF_KERNEL,
        "a CPU has no half kernel for it; CUDA accepts it",
    ),
    Contract(
        "antialiasing", names("interpolate"), Demand.NO_HALF, Code.NO_HALF_KERNEL,
        "a CPU has no half kernel for it; CUDA accepts it", lambda call: bool(call.value("antialias")),
    ),
    Contract(
        "sampling grid", names("grid_sample"), Demand.NO_HALF, Code.NO_HALF_KERNEL,
        "a half grid lands on the wrong pixels, and a CPU's kernel gives NaN on large images",
    ),
)  # fmt: skip

_BY_FUNCTION: dict[str, list[Contract]] = defaultdict(list)
for _contract in CONTRACTS:
    for _function in _contract.functions:
        _BY_FUNCTION[_function].append(_contract)
_TAKE_WIDE_PARAMETERS = {"rms_norm"}.union(
    *(row.functions for row in CONTRACTS if row.demand is Demand.STATISTICS_AGREE)
)


def contracts_of(call: Call) -> list[Contract]:
    return [contract for contract in _BY_FUNCTION.get(call.name, ()) if contract.when(call)]


def takes_wide_parameters(call: Call) -> bool:
    """True if the kernel takes half input with float32 parameters, and answers in the input's dtype."""
    return call.name in _TAKE_WIDE_PARAMETERS


def fits(number: float, dtype: torch.dtype) -> bool:
    return not torch.finfo(dtype).max < abs(number) < math.inf


def first_breach(call: Call) -> Breach | None:
    if call.name not in _BY_FUNCTION:
        return None
    return next((breach for contract in contracts_of(call) for breach in _breaches(contract, call)), None)


@dataclass(frozen=True)
class _Operand:
    parameter: str
    node: Node
    dtype: torch.dtype

    def __str__(self) -> str:
        return f"{self.parameter} is {dtype_name(self.dtype)}"


def _operands(call: Call) -> list[_Operand]:
    return [
        _Operand(parameter if value is node else node.name, node, call.floats[node])
        for parameter, value in call.arguments.items()
        for node in leaves(value)
        if isinstance(node, Node) and node in call.floats and not _is_exempt(call, call.types[parameter])
    ]


def _is_exempt(call: Call, given: Any) -> bool:
    """Empty tensors stand for absent ones, and `lerp` takes a 0-dim weight as a number."""
    return isinstance(given, TensorType) and (not given.numel or (call.name == "lerp" and not given.shape))


def _breaches(contract: Contract, call: Call) -> Iterator[Breach]:
    if contract.demand is Demand.EQUAL and len(set(call.floats.values())) < 2:
        return
    operands = _operands(call)

    def differing(group: list[_Operand], anchor: _Operand) -> Iterator[Breach]:
        for operand in group:
            if operand.dtype != anchor.dtype:
                stray = anchor if operand.dtype in HALF_DTYPES and anchor.dtype not in HALF_DTYPES else operand
                yield Breach(contract, f"{operand} but {anchor}", stray.node)

    match contract.demand:
        case Demand.MASK_AS_QUERY if operands:
            yield from differing([operand for operand in operands if operand.parameter in MASKS], operands[0])
        case Demand.EQUAL if operands:
            yield from differing(operands, operands[0])
        case Demand.STATISTICS_AGREE if operands:
            first, *rest = sorted(operands, key=lambda operand: operand.parameter in STATISTICS)
            wide = [operand for operand in rest if operand.dtype == torch.float32]
            yield from differing(rest, wide[0] if wide and first.dtype in HALF_DTYPES else first)
        case Demand.SCALARS_FIT:
            dtype: Any = call.value("dtype") or call.dtype or float_dtype(call.value("input"))
            for number in call.numbers() if dtype in HALF_DTYPES else ():
                if not fits(number, dtype):
                    yield Breach(contract, f"{number:g} does not fit {dtype_name(dtype)}")
        case Demand.NO_HALF:
            for operand in operands:
                if operand.dtype in HALF_DTYPES:
                    yield Breach(contract, f"{operand} but {call.name} needs float32", operand.node)
