"""The search for the smallest part of a sample that fails in the same way."""
