"""Which samples start first. A long one that starts last would leave all other workers idle while it runs."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from graphnet_cli.sample import limits
from graphnet_cli.sample.discovery import Entry
from graphnet_cli.sample.folder import INPUTS, MODEL, WEIGHTS

# Parsing a meta file needs torch, and takes many times as long. A record that this misses only spoils a guess.
_RECORD = re.compile(
    rb"""name = [(\s]*+["'](\w++)["'][)\s]*+shape = \[([\d,\s]{0,400}+)\](?:\s*+dtype = ["']torch\.(int))?"""
)
_WEIGHT = re.compile(rb"[Ll]_self_|w_\d|.*_(?:parameters|buffers)_")
_FLOATS_PER_TOKEN = 512  # a matrix of integers is mostly token ids, and each becomes a row of an embedding
# In picoseconds, as fitted to real models on a CPU. Only their ratios matter.
_PER_BYTE_OF_CODE = 1_000_000
_PER_WEIGHT = 12_000
_PER_BYTE_AND_INPUT_ELEMENT = 25


def dearest_first(entries: Sequence[Entry], are_rerun: bool) -> list[Entry]:
    return sorted(entries, key=lambda entry: 0 if entry.problem else guess_cost(entry.path, are_rerun), reverse=True)


def guess_cost(sample: Path, is_rerun: bool) -> int:
    """Guess the time to read and plan each line, to draw each weight, and to make an input-sized value per line."""
    code = _size_of(sample / MODEL)
    weights = largest_input = 0
    for file in (WEIGHTS, INPUTS) if is_rerun else ():
        for name, shape, is_integer in _RECORD.findall(_content_of(sample / file)):
            sizes = list(map(int, shape.replace(b",", b" ").split()))
            elements, is_text = math.prod(sizes), is_integer and len(sizes) <= 2
            if _WEIGHT.match(name):
                weights += elements
            else:
                largest_input = max(largest_input, elements * (_FLOATS_PER_TOKEN if is_text else 1))
    return code * (_PER_BYTE_OF_CODE + _PER_BYTE_AND_INPUT_ELEMENT * largest_input) + _PER_WEIGHT * weights


def _size_of(file: Path) -> int:
    with suppress(OSError, ValueError):  # the sample's turn will tell what is wrong with it
        return file.stat().st_size if file.is_file() else 0  # reading a pipe would wait for ever
    return 0


def _content_of(file: Path) -> bytes:
    with suppress(OSError):
        return file.read_bytes() if 0 < _size_of(file) <= limits.FILE_BYTES else b""
    return b""
