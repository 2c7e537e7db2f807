"""Text as editors save it."""

import io
import json


def decode(content: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a BOM and with any line ending, or raise `UnicodeError`."""
    return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
