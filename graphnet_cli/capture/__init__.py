"""Trace a user's model into a sample, and run such a sample as a module again."""
