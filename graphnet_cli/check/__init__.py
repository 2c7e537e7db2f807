"""Check one conversion of a graph: run it, judge its results, and explain a miss, in that order."""
