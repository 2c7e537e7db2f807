"""Make tensors and evaluate graphs. Nothing here judges a result."""
