"""Find the faults of a conversion that show without running it."""
