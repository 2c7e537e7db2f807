"""Text as editors save it."""


def decode(content: bytes) -> str:
    """UTF-8 or marked UTF-16, with any line ending. Raises `UnicodeError` for anything else."""
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return content.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
