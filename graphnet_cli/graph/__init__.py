"""A graph with its types: shapes, dtypes, aliases and sizes."""
