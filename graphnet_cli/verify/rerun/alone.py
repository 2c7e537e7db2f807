"""A sample with no original to compare with: all that can be asked is that it runs and stays finite."""

import torch

from graphnet_cli.diagnostics import Code, Finding
from graphnet_cli.graph.findings import finding_at
from graphnet_cli.inputs.draws import draws_of, smaller_scales
from graphnet_cli.inputs.typed_sample import TypedSample, spell_dims
from graphnet_cli.results import Verdict
from graphnet_cli.run.memory import check_fits
from graphnet_cli.verify.rerun.expected import Expected
from graphnet_cli.verify.rerun.measure import measure


def run_alone(
    sample: TypedSample, is_half: bool, seed: int, device: torch.device
) -> tuple[Verdict, Finding | None, float]:
    """The verdict, its cause, and the scale of the weights that it was reached at."""
    check_fits([sample.typed], device)
    for scale in (1.0, *smaller_scales(sample)):
        run, _ = measure(sample, [], draws_of(sample, seed, scale)[:1], device)
        if run.crash and sample.dims:
            message = f"it cannot run at {spell_dims(sample.dims)}: {run.crash}"
            return Verdict.UNVERIFIED, finding_at(run.crash.call, Code.SIZE_FIXED, message), scale
        if run.crash:
            return Verdict.FAILED, finding_at(run.crash.call, Code.CRASH, str(run.crash)), scale
        if not any(isinstance(result, Expected) and result.extent().has_exploded for result in run.results[0]):
            return Verdict.PASSED, None, scale
    call = sample.typed.calls[run.first_non_finite or sample.typed.graph.output_node()]
    message = f"{call.name} gives inf or NaN, at every scale of weights"
    if is_half:
        return Verdict.FAILED, finding_at(call, Code.NON_FINITE, message), 1.0
    return Verdict.UNVERIFIED, finding_at(call, Code.ORIGINAL_NON_FINITE, message), 1.0
