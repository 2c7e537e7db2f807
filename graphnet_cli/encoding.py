"""Text as editors save it."""

import io
import json


def decode(content: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a mark, and with any line ending. Raises `UnicodeError` otherwise."""
    return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
