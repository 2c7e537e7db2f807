"""Search for the cheapest cure of a conversion that does not hold."""
