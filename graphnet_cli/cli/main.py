"""The entry point. Loading the commands takes a moment, and Ctrl-C within it is no bug."""

from graphnet_cli.cli.signals import exit_on_signal

with exit_on_signal():
    from graphnet_cli.cli.group import main

__all__ = ["main"]
