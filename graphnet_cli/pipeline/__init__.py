"""Take one sample through the steps of a command, and put the verdict into words."""
