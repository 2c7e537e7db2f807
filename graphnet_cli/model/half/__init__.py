"""`api.half`: a copy of a user's model with its weights in half, checked end to end."""
