"""This package holds what is known of each function: its name, signature, family and kernel contracts."""
