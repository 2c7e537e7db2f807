"""From findings and assessments to the rows of a report."""

from dataclasses import replace

import torch

from graphnet_cli.diagnostics import Code, Finding
from graphnet_cli.graph.findings import failure_of
from graphnet_cli.inputs.typed_sample import TypedSample, resize
from graphnet_cli.options import HALF_NAMES, Options
from graphnet_cli.pipeline.diagnosis import diagnose, remarks
from graphnet_cli.pipeline.profile import profile_of
from graphnet_cli.results import Result, Verdict
from graphnet_cli.verify.rerun.assessment import Assessment


def runnable_at(recorded: TypedSample, options: Options) -> tuple[TypedSample, Finding | None]:
    """The original at the sizes asked for, with the reason if inference shows that it cannot run."""
    original, size_finding = resize(recorded, options.dims)
    return original, failure_of(recorded.typed, Code.ORIGINAL_CRASHES, "the original raises: ") or size_finding


def static_row(name: str, dtype: str, fault: Finding | None, unrunnable: Finding | None) -> Result:
    """A fault of the conversion outweighs an original that cannot run."""
    verdict = Verdict.FAILED if fault else Verdict.UNVERIFIED if unrunnable else Verdict.PASSED
    return Result.of(name, dtype, verdict, fault or unrunnable)


def rerun_row(name: str, dtype: str, assessment: Assessment, device: torch.device) -> Result:
    values = "real" if assessment.reference.draws[0].is_real else "drawn"
    figures = {"evidence": device.type, "error": assessment.error, "values": values, "scale": assessment.scale}
    finding = diagnose(assessment)
    profile = profile_of(assessment, finding)
    return Result.of(name, dtype, assessment.verdict, finding, remarks(assessment), profile=profile, **figures)


def with_figures(row: Result, sample: TypedSample, original: TypedSample | None = None) -> Result:
    """How much of `sample` is in the row's dtype."""
    typed, dtype, is_half = sample.typed, getattr(torch, row.dtype), row.dtype in HALF_NAMES
    low_values = typed.values_share(dtype)
    is_wholly_wide = is_half and row.verdict.is_written and not typed.flops and low_values == 0
    wholly_wide = ["wholly wide: it has no matmul, and no value that it reads is low"] * is_wholly_wide
    return replace(
        row,
        flops=typed.flops,
        low_flops=typed.flops_share(dtype) if is_half else 0.0,
        low_values=low_values,
        bytes=typed.argument_bytes,
        original_bytes=original.typed.argument_bytes if original else None,
        notes=(*row.notes, *(original or sample).notes, *wholly_wide),
    )
