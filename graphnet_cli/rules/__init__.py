"""Rules files: YAML to a checked rule set."""
