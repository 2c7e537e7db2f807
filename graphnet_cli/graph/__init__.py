"""This package gives a graph its types: shapes, dtypes, shared memory and sizes."""
