"""One sample's way through a command, from top to bottom."""
