from pathlib import Path

import click
from rich.console import Console

from graphnet_cli.batch.repairs import FILE_NAME
from graphnet_cli.cli import parameters
from graphnet_cli.cli.status import Status
from graphnet_cli.diagnostics import UsageError
from graphnet_cli.report.half import HalfProgress, plain_cast, print_cure, print_plain_cast, print_saved
from graphnet_cli.rules.loader import load_rules


def _tolerance(text: str) -> float | str:
    return text if text == "autocast" else parameters.positive(text)


@click.command(short_help="Check and repair your own model in half precision. Runs your file.")
@click.argument("model", metavar="FILE.py:FUNCTION")
@click.option("--dtype", type=parameters.DTYPE, required=True, help="The type of its weights and matmuls.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, help=f"For {FILE_NAME}.")
@click.option("--rules", type=parameters.RULES, default="default", help="A rules file, or a preset.")
@click.option(
    "--tolerance",
    type=parameters.Parsed("X|autocast", _tolerance, ("autocast",)),
    help="Relative L2 error per output; autocast is 1.1 times its error.  [default: bf16 0.05, fp16 0.01]",
)
def half(model: str, dtype: str, out: Path, rules: str, tolerance: float | None) -> Status:
    """Say where a plain model.half() fails, find the cure, and save it for `api.half`.

    FUNCTION takes no arguments, and returns the module with one call or a list of them. A call is a tensor, a tuple or
    a dict of keywords. This command runs FILE.py as Python, so give it only files that you trust.
    """
    loaded, console, progress = load_rules(rules), Console(highlight=False), HalfProgress()

    from graphnet_cli.model.half.baselines import after_a_plain_cast, under_autocast
    from graphnet_cli.model.half.halving import Halving
    from graphnet_cli.model.half.saved_cure import require_ours, save_cure
    from graphnet_cli.model.user_code import build_model, parse_reference
    from graphnet_cli.rules.resolved import check_rules

    (file, function), resolved = parse_reference(model), check_rules(loaded)
    require_ours(out / FILE_NAME)  # now as well, since the model may take minutes to load
    with progress.step("running the model in float32"):
        module, calls = build_model(file, function)
        halving = Halving(module, calls if isinstance(calls, list) else [calls], dtype, resolved)
    if not (reference := halving.reference):
        raise UsageError(f"{function}() returns no call to check the model on")
    with progress.step(f"trying {plain_cast(dtype)} and autocast"), halving.session():
        metric = halving.metric_for(tolerance)
        plain, autocast = after_a_plain_cast(reference, metric), under_autocast(reference, metric.dtype).row
    print_plain_cast(console, plain)
    with progress.step("checking and repairing the copy"):
        halved = halving.run(metric, progress.show_trial)
    print_cure(console, halved.result, {plain_cast(dtype): plain, "autocast": autocast}, halved.warnings)
    if halved.module is None:
        return Status.FAILURES
    save_cure(out / FILE_NAME, halved.layout, rules, loaded)
    print_saved(console, out / FILE_NAME, dtype)
    return Status.OK
