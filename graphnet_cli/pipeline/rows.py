"""Turn a check into a row of the report."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from graphnet_cli.check.check import Check
from graphnet_cli.diagnostics import Code
from graphnet_cli.inputs.benchmark import Benchmark
from graphnet_cli.options import HALF_NAMES
from graphnet_cli.pipeline.diagnosis import diagnose, node_at
from graphnet_cli.pipeline.profile import profile_of
from graphnet_cli.results import Repair, Result
from graphnet_cli.sample.model_printer import variable


def repair_of(reason: str, nodes: Sequence[Node], precision: str = "float32") -> Repair:
    """Describe one cure for a row. `nodes` are in the order of their graph."""
    first = next((node for node in nodes if node.op != "placeholder"), next(iter(nodes), None))
    place = first.meta.get("location") if first else None
    return Repair(reason, tuple(map(variable, nodes)), precision, place.line if place else None)


def row_of(name: str, dtype: str, found: Check, device: torch.device, notes: tuple[str, ...] = ()) -> Result:
    pair, typed, finding = found.pair, found.pair.converted.typed, diagnose(found)
    figures: dict[str, Any] = {
        "flops": typed.flops,
        "low_flops": typed.flops_share(found.metric.dtype) if dtype in HALF_NAMES else 0.0,
        "low_values": typed.values_share(found.metric.dtype),
        "bytes": typed.argument_bytes,
        "original_bytes": pair.original.typed.argument_bytes if pair.has_original else None,
        "float32_outputs": typed.outputs_in(torch.float32),
    }
    if found.deciding:
        case = next(rerun.case for rerun in found.reruns if not isinstance(rerun.case, Benchmark))
        figures |= {"evidence": device.type, "error": found.error, "values": case.kind, "scale": case.scale}
        file, line = (finding and finding.location) or (None, None)
        blamed = node_at(file, line, finding.source, pair) if finding else None
        figures |= {"benchmark": found.fitness and found.fitness.value, "profile": profile_of(found.deciding, blamed)}
        if found.at_full_scale:
            why = "is chaotic" if found.at_full_scale is Code.CHAOTIC else "explodes"
            notes = (f"weights drawn at {case.scale} of their std: the original {why} at more", *notes)
    if (
        dtype in HALF_NAMES
        and found.verdict.is_written
        and not typed.failure
        and not typed.flops
        and figures["low_values"] == 0
    ):
        notes += ("wholly wide: it has no matmul, and no value that it reads is low",)
    return Result.of(name, dtype, found.verdict, finding, notes, **figures)
