"""This package finds, reads and writes samples on disk, as data. Nothing in a sample is executed."""
