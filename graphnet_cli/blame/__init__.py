"""Explain a result by looking at the nodes: where error arises, and whether ties or chaos excuse it."""
