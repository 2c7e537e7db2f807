"""Choose a dtype for every value, and rewrite the graph. This is where the guesses are."""
