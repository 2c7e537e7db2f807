"""Judge a converted graph. It shares none of the guesses of `precision`, so it cannot agree with their mistakes."""
