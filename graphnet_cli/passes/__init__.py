"""Infer, plan, rewrite and check: graphs in, graphs and reasons out, no I/O."""
