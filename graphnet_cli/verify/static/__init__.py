"""Faults that need no values."""
