from graphnet_cli.files.signed_rules import SignedRules

__all__ = ["SignedRules"]
