"""The on-disk format: discover, read and write samples, as data."""
