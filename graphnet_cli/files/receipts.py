"""What graphnet wrote below `--out`: the receipts that say so, and which files of a folder are therefore its own."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from graphnet_cli.diagnostics import SampleError
from graphnet_cli.encoding import decode
from graphnet_cli.files.disk import replace_file
from graphnet_cli.results import UNREADABLE, Result, parse_record
from graphnet_cli.sample import limits
from graphnet_cli.sample.folder import FORMAT_FILES, HASH, INFO, MODEL, STATE_FOLDER, VALUES, Files, digest, read_folder
from graphnet_cli.sample.large_files import FileOnDisk, LargeFile, checksum_of

DRAFT = Path(STATE_FOLDER, "draft")
_OUR_PREAMBLE = "from torch import device, inf, nan\n"  # of every model.py that graphnet prints

Checksums = tuple[tuple[str, str], ...]  # each file's name and SHA-256


@dataclass(frozen=True)
class Receipt:
    """One without a `key` only claims files: their job is to be done again."""

    key: str | None
    result: Result | None
    written: Checksums = ()
    matched: tuple[str, ...] = ()  # the patterns of the rules that matched in this sample
    files: str | None = None  # earlier releases kept one digest of the whole folder in place of `written`
    source: str | None = None  # the original's folder, as seen from --out
    sample: str | None = None  # a digest of the original's files
    rerun_under: tuple[str, ...] = ()  # a digest of each set of rules under which a rerun gave these files


@dataclass(frozen=True)
class Output:
    """The place of one sample in one dtype."""

    out: Path
    dtype: str
    name: str

    @property
    def folder(self) -> Path:
        return self.out / self.dtype / self.name

    @property
    def receipt_file(self) -> Path:
        stem = hashlib.sha256(ascii(self.name).encode()).hexdigest()[:32]
        return self.out / STATE_FOLDER / self.dtype / f"{stem}.json"

    def read_receipt(self) -> Receipt | None:
        """None if it is absent or damaged."""
        with suppress(OSError, *UNREADABLE):
            receipt = parse_record(self.receipt_file.read_bytes(), Receipt)
            if not receipt.result or receipt.result.key == (self.name, self.dtype):
                return receipt
        return None

    def write_receipt(self, receipt: Receipt) -> None:
        self.receipt_file.parent.mkdir(exist_ok=True)
        replace_file(self.receipt_file, json.dumps(asdict(receipt)), self.out / DRAFT)

    def content(self, file: str) -> bytes | LargeFile | None:
        return None if self.folder.is_symlink() else content_at(self.folder / file)

    def holds(self, file: str, content: bytes | LargeFile) -> bool:
        present = self.content(file)
        return present is not None and checksum_of(present) == checksum_of(content)

    def own_files(self) -> Files:
        """The files in the folder that graphnet wrote, and so may replace or delete. Some may be edited."""
        receipt = self.read_receipt()
        written = receipt.written if receipt else ()
        # Most conversions have no stored values, so a file of that name is ours only if the receipt lists it.
        names = {*FORMAT_FILES} - {VALUES} | {name for name, _ in written}
        present: Files = {name: content for name in names if (content := self.content(name)) is not None}
        if receipt and receipt.files and not self.folder.is_symlink():
            with suppress(SampleError):
                if digest(whole := read_folder(self.folder).files) == receipt.files:
                    return whole
        own: Files = {name: present[name] for name, checksum in checksums(present) if (name, checksum) in written}
        was_written = bool(written or receipt.files) if receipt else self.receipt_file.exists()
        if self._is_our_conversion(present, was_written):
            own |= present
        # Two samples often share a file, such as an empty input_meta.py. That does not make a stranger's sample ours.
        return {} if MODEL in present and MODEL not in own else own

    def edited_files(self, own: Files, new: Checksums) -> list[str]:
        """Those of `own` that hold what is in neither the receipt nor the `new` files, and so may be a person's."""
        receipt = self.read_receipt()
        if receipt and receipt.files == digest(own):
            return []
        known = {*new, *(receipt.written if receipt else ())}
        if MODEL in own and own.get(HASH) == checksum_of(own[MODEL]).encode() and not (receipt and receipt.written):
            known.update(checksums({name: own[name] for name in (MODEL, HASH)}))  # the two vouch for each other
        return [name for name, checksum in checksums(own) if (name, checksum) not in known]

    def _is_our_conversion(self, present: Files, was_written: bool) -> bool:
        """Also after an edit by hand or the loss of its receipt, but not once an original has taken its place."""
        if not (info := read_info(present)):
            return was_written
        is_marked = info.get("dtype_generalization_target_dtype") == self.dtype
        return is_marked and (was_written or is_printed_by_us(present.get(MODEL)))


def content_at(path: Path) -> bytes | LargeFile | None:
    """None for what graphnet cannot have written: a link, a folder, or a file too large for a sample."""
    with suppress(OSError, ValueError):
        is_plain = path.is_file() and not path.is_symlink()
        if is_plain and path.name == VALUES:
            return FileOnDisk.at(path)
        return path.read_bytes() if is_plain and path.stat().st_size <= limits.FILE_BYTES else None
    return None


def read_info(files: Files) -> dict[str, Any]:
    """Empty if graph_net.json is absent or damaged."""
    with suppress(*UNREADABLE):
        if isinstance(content := files.get(INFO), bytes) and isinstance(info := json.loads(content), dict):
            return info
    return {}


def is_printed_by_us(model: bytes | LargeFile | None) -> bool:
    with suppress(UnicodeError):
        return isinstance(model, bytes) and _OUR_PREAMBLE in decode(model)
    return False


def checksums(files: Files) -> Checksums:
    return tuple((name, checksum_of(content)) for name, content in sorted(files.items()))


def is_output(out: Path, dtype: str, name: str) -> bool:
    return bool(Output(out, dtype, name).own_files())
