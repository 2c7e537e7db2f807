"""List the dtypes that kernels accept. A converted sample must run on CUDA and on a CPU, so it keeps to both.

These are facts, not policy: no rule can break one. A row for a missing half kernel also holds for every function
that runs that kernel. `tests/test_conformance.py` tries every row on real kernels.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.diagnostics import Code
from graphnet_cli.ops import families
from graphnet_cli.ops.calls import HALF_DTYPES, Call, TensorType, float_dtype, leaves
from graphnet_cli.ops.families import names
from graphnet_cli.ops.kernels import operators_like
from graphnet_cli.ops.names import function_name
from graphnet_cli.options import dtype_name
from graphnet_cli.torch_private.kernels import OpOverload

MASKS = ("attn_mask", "attn_bias", "key_padding_mask", "mask")
# What a forward kernel keeps for its backward one. CUDA has these in float32, whatever the dtype of the rest.
SAVED_STATISTICS = ("save_mean", "save_invstd", "logsumexp")
STATISTICS = ("running_mean", "running_var", "weight", "bias", *SAVED_STATISTICS)


class Demand(Enum):
    MASK_AS_QUERY = "a float mask has the query's dtype"
    EQUAL = "float operands are equal"
    STATISTICS_AGREE = "statistics and parameters are all float32, or all as the input"
    SAVED_IN_FLOAT32 = "statistics saved by the forward pass are float32"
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


_LINEAR_ALGEBRA = operators_like(
    "linalg_(cholesky|det|eig|householder|inv|ldl|lstsq|lu|pinv|qr|slogdet|solve|svd).*"
    "|cholesky.*|geqrf|ormqr|lu_unpack|triangular_solve"
)
_SPECIAL_FUNCTIONS = operators_like("special_(airy_ai|.*bessel.*|.*polynomial.*|erfcx|log_ndtr|ndtri|zeta)")
_ATTENTION_BACKWARD = operators_like(".*attention.*_backward")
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
        "norm statistics", names("batch_norm instance_norm native_batch_norm_backward"), Demand.STATISTICS_AGREE,
        Code.NORM_PARAMETER_DTYPE, "a CPU refuses any other mix, and CUDA most of them",
    ),
    Contract(
        "saved statistics", _ATTENTION_BACKWARD | names("native_batch_norm_backward"), Demand.SAVED_IN_FLOAT32,
        Code.OPERAND_DTYPE, "CUDA's kernel reads them as float32",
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
        "scatter", operators_like("put|index_(put|add|copy|reduce)|masked_scatter|scatter(_add|_reduce)?"),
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
        "Fourier transform", names("fft_r2c fft_c2r fft_c2c"), Demand.NO_HALF, Code.NO_HALF_KERNEL,
        "a CPU refuses it; CUDA takes float16 only at powers of two, and bfloat16 only in some releases",
    ),
    Contract("linear algebra", _LINEAR_ALGEBRA, Demand.NO_HALF, Code.NO_HALF_KERNEL, _BOTH),
    Contract("special function", _SPECIAL_FUNCTIONS, Demand.NO_HALF, Code.NO_HALF_KERNEL, _BOTH),
    Contract(
        "distance or quantile", operators_like("[cp]dist.*|(nan)?quantile"), Demand.NO_HALF, Code.NO_HALF_KERNEL,
        "CUDA and a CPU both refuse it, at all but some sizes",
    ),
    Contract(
        "complex", names("polar complex view_as_complex"), Demand.NO_HALF, Code.NO_HALF_KERNEL,
        "most releases refuse it, and few kernels take a half complex result",
    ),
    Contract(
        "CPU-only half", names("histc igamma igammac angle"), Demand.NO_HALF, Code.NO_HALF_KERNEL,
        "CUDA has no half kernel for it; a CPU accepts it",
    ),
    Contract(
        "CUDA-only half", operators_like("(avg_pool3d|upsample_.*_aa|multi(label)?_margin_loss|ctc_loss).*"),
        Demand.NO_HALF, Code.NO_HALF_KERNEL, "a CPU has no half kernel for it; CUDA accepts it",
    ),
    Contract(
        "norm gradient", operators_like("(native_layer_norm|fused_rms_norm|weight_norm_interface)_backward"),
        Demand.NO_HALF, Code.NO_HALF_KERNEL, "CUDA wants the saved statistics in float32, and a CPU in half",
    ),
    Contract(
        "sampling grid", operators_like("grid_sampler.*"), Demand.NO_HALF, Code.NO_HALF_KERNEL,
        "a half grid lands on the wrong pixels, and a CPU's kernel gives NaN on large images",
    ),
)  # fmt: skip

_TAKE_WIDE_PARAMETERS = {"rms_norm"}.union(
    *(row.functions for row in CONTRACTS if row.demand in (Demand.STATISTICS_AGREE, Demand.SAVED_IN_FLOAT32))
)


def contracts_of(call: Call) -> list[Contract]:
    return [contract for contract in _contracts_for(call.name, call.kernels) if contract.when(call)]


@cache
def _contracts_for(name: str, kernels: frozenset[OpOverload]) -> list[Contract]:
    inner = set(map(function_name, kernels))
    return [
        row for row in CONTRACTS if name in row.functions or (row.demand is Demand.NO_HALF and inner & row.functions)
    ]


def takes_wide_parameters(call: Call) -> bool:
    """Return True if the kernel takes half input with float32 parameters, and answers in the input's dtype."""
    return call.name in _TAKE_WIDE_PARAMETERS


def is_untested_in(call: Call, dtype: torch.dtype) -> bool:
    """Return True for the few kernels that accept float16 although PyTorch's operator database does not list it."""
    is_unlisted = call.name in ("polygamma", "special_polygamma") or (call.name == "round" and call.value("decimals"))
    return dtype == torch.float16 and bool(is_unlisted)


def fits(number: float, dtype: torch.dtype) -> bool:
    return not torch.finfo(dtype).max < abs(number) < math.inf


def first_breach(call: Call) -> Breach | None:
    if not _contracts_for(call.name, call.kernels):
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
    """Return True for an empty tensor, which stands for an absent one, and for the 0-dim weight of a `lerp`."""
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
            yield from differing([item for item in operands if item.parameter not in SAVED_STATISTICS], operands[0])
        case Demand.SAVED_IN_FLOAT32:
            for operand in operands:
                if operand.parameter in SAVED_STATISTICS and operand.dtype in HALF_DTYPES:
                    yield Breach(contract, f"{operand} but {call.name} needs it in float32", operand.node)
        case Demand.STATISTICS_AGREE if operands:
            first = min(operands, key=lambda operand: operand.parameter in STATISTICS)
            rest = [operand for operand in operands if operand.parameter in STATISTICS]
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
