"""This package chooses a dtype for every value and rewrites the graph. All guesses about precision are here."""
