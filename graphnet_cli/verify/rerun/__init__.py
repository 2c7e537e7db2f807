"""Run a conversion beside its original, and measure."""
