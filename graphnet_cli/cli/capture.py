from pathlib import Path

import click

from graphnet_cli.cli import parameters


@click.command(short_help="Save your own model as a sample. Runs your file.")
@click.argument("model", metavar="FILE.py:FUNCTION")
@click.option("--out", type=parameters.NEW_FOLDER, required=True, help="The sample's folder.")
@click.option("--dynamic", is_flag=True, help="Keep the inputs' free dimensions symbolic, as S0, S1, ...")
@click.option("--values", is_flag=True, help="Also save the real weights and inputs, as values.safetensors.")
def capture(model: str, out: Path, dynamic: bool, values: bool) -> None:
    """Save a model as a sample. FUNCTION takes no arguments and returns (module, inputs).

    Unlike the other commands, this one runs FILE.py as Python, so give it only files that you trust.
    """
    from graphnet_cli.capture.tracing import capture_to_folder

    capture_to_folder(model, out, dynamic, values)
    click.echo(f"Saved {out}")
