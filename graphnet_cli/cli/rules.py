import click

from graphnet_cli.cli import parameters
from graphnet_cli.rules.loader import load_rules
from graphnet_cli.rules.printer import print_rules
from graphnet_cli.rules.ruleset import RuleSet

_source = click.argument("source", metavar="[FILE|PRESET]", type=parameters.RULES, default="default")


@click.group(short_help="Show or check a rules file or a preset.")
def rules() -> None:
    """Show or check a rules file, or one of the presets: default, conservative and autocast."""


@rules.command()
@_source
def show(source: str) -> None:
    """Print the effective rules as one file, each with where it was written."""
    click.echo(print_rules(_checked(source)))


@rules.command()
@_source
def check(source: str) -> None:
    """Look for unknown keys, functions and arguments."""
    _checked(source)
    click.echo(f"{source}: ok")


def _checked(source: str) -> RuleSet:
    loaded = load_rules(source)  # before torch is imported, so that a typo is answered at once
    from graphnet_cli.rules.resolved import effective_rules

    return effective_rules(loaded)
