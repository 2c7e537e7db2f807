"""A thin file per command. None imports torch until it runs."""
