"""Evaluate graphs on a device. Nothing here makes values or judges a result."""
