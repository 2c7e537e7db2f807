"""Limit what a sample may ask of the machine. Each limit is well above the dataset's largest sample."""

from graphnet_cli.diagnostics import Code, sample_error

FILE_BYTES = 64 * 2**20
FOLDER_BYTES = 256 * 2**20
VALUES_BYTES = 2**39  # of values.safetensors, which is never read whole
PUNCTUATION = 3_000_000  # bounds the size of a syntax tree before it is built
IN_LONG_LISTS = 400_000  # each takes up to 1.5 kB of a syntax tree
OPERATIONS = 200_000
NESTING = 32
RANK = 32
TENSOR_ELEMENTS = 2**34


def enforce(amount: int, limit: int, what: str, file: str, line: int | None = None) -> None:
    if amount > limit:
        raise sample_error(Code.LIMIT_EXCEEDED, f"more than the limit of {limit:,} {what}", file, line)


def enforce_long_lists(items: int, file: str, line: int | None = None) -> None:
    enforce(items, IN_LONG_LISTS, "items and operators in the long lists of a file", file, line)
