"""Convert GraphNet samples to half precision. The public Python names are in `graphnet_cli.api`."""

__version__ = "0.4.0"
