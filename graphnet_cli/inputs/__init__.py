"""This package makes cases, which are the values that a graph is run on."""
