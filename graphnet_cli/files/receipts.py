"""The receipts below `--out`. They record what was written and found, so that a later run can skip a sample."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from graphnet_cli.files import earlier
from graphnet_cli.files.disk import replace_file
from graphnet_cli.files.written import Checksums, OwnFiles, own_files, read_info
from graphnet_cli.results import UNREADABLE, Result, parse_record
from graphnet_cli.sample.folder import FORMAT_FILES, MODEL, STATE_FOLDER, VALUES
from graphnet_cli.sample.large_files import checksum_of

DRAFT = Path(STATE_FOLDER, "draft")


@dataclass(frozen=True)
class Receipt:
    """A receipt with no `key` marks its files as ours, but does not let a run skip the sample."""

    key: str | None
    result: Result | None
    written: Checksums = ()
    matched: tuple[str, ...] = ()  # the patterns of the rules that matched in this sample
    files: str | None = None  # the first release kept one digest of the whole folder in place of `written`
    source: str | None = None  # the original's folder, as seen from --out
    sample: str | None = None  # a digest of the original's files
    rerun_under: tuple[str, ...] = ()  # a digest of each set of rules under which a rerun gave these files
    warning: str | None = None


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
        return self.out / STATE_FOLDER / self.dtype / f"{checksum_of(ascii(self.name).encode())[:32]}.json"

    def read_receipt(self) -> Receipt | None:
        receipt = read_receipt(self.receipt_file)
        if not receipt or (receipt.result and receipt.result.key != (self.name, self.dtype, "")):
            return None
        return replace(receipt, written=earlier.of_output(self.folder, receipt.files)) if receipt.files else receipt

    def own_files(self) -> OwnFiles:
        """Return the files of the folder that graphnet wrote, and so may replace or delete."""
        if self.folder.is_symlink():
            return OwnFiles()
        receipt, info = self.read_receipt(), read_info(self.folder)
        record = receipt.written if receipt else ()
        was_written = bool(record or receipt.files) if receipt else self.receipt_file.exists()
        # A conversion stays ours through an edit or the loss of its receipt, but not once an original took its place.
        is_marked = info.get("dtype_generalization_target_dtype") == self.dtype
        if (is_marked and (was_written or earlier.of_graph(self.folder))) or (was_written and not info):
            # Most conversions have no stored values, so a file of that name is ours only if the receipt lists it.
            unknown = tuple((name, "") for name in FORMAT_FILES if name != VALUES)
            return own_files(self.folder, (record or earlier.of_graph(self.folder)) + unknown)
        own = own_files(self.folder, record)
        unedited = {name: content for name, content in own.files.items() if name not in own.edited}
        # Two samples often share a file, such as an empty input_meta.py. That does not make a stranger's sample ours.
        return OwnFiles(unedited if MODEL in unedited or not (self.folder / MODEL).exists() else {})


def read_receipt(file: Path) -> Receipt | None:
    """Return None for a receipt that is absent or damaged."""
    with suppress(OSError, *UNREADABLE):
        return parse_record(file.read_bytes(), Receipt)
    return None


def write_receipt(file: Path, receipt: Receipt, out: Path) -> None:
    file.parent.mkdir(exist_ok=True)
    replace_file(file, json.dumps(asdict(receipt)), out / DRAFT)


def is_output(out: Path, dtype: str, name: str) -> bool:
    return bool(Output(out, dtype, name).own_files().files)
