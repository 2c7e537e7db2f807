"""Make cases: the values that a graph is run on."""
