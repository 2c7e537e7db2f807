"""Judge a `torch.compile` backend on a conversion that has passed: run it, compare it, time it, and reproduce it."""
