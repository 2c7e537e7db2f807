"""Read and write a sample's files. Workers get and return them as bytes, except for the stored values."""

import hashlib
import shutil
import stat
from dataclasses import dataclass
from pathlib import Path

from graphnet_cli.diagnostics import Code, sample_error
from graphnet_cli.encoding import decode
from graphnet_cli.sample import limits
from graphnet_cli.sample.large_files import FileOnDisk, LargeFile

MODEL = "model.py"
WEIGHTS = "weight_meta.py"
INPUTS = "input_meta.py"
INFO = "graph_net.json"
CONSTRAINTS = "input_tensor_constraints.py"
HASH = "graph_hash.txt"
VALUES = "values.safetensors"
REQUIRED = (MODEL, WEIGHTS, INFO)
FORMAT_FILES = (*REQUIRED, INPUTS, CONSTRAINTS, HASH, VALUES)
STATE_FOLDER = ".graphnet"  # below --out; the names of scratch folders start with it too
WRITTEN = f"{STATE_FOLDER}-written.json"  # the checksums of a saved sample's files; no part of the sample

Files = dict[str, bytes | LargeFile]


@dataclass(frozen=True)
class Folder:
    path: str
    files: Files

    def path_of(self, name: str) -> str:
        return str(Path(self.path, name))

    def text(self, name: str) -> str:
        """Return the text of a file, or an empty string if an optional file is absent."""
        if name in REQUIRED and name not in self.files:
            raise sample_error(Code.MISSING_FILE, f"{name} is missing", self.path_of(name))
        content = self.files.get(name, b"")
        assert isinstance(content, bytes)
        try:
            return decode(content)
        except UnicodeError as problem:
            raise sample_error(Code.MALFORMED, f"{name} is not UTF-8 text", self.path_of(name)) from problem


def is_sample(path: Path) -> bool:
    """Return True if the folder has any required file, so that a damaged sample is reported and not skipped."""
    return any((path / name).exists() for name in REQUIRED)


def read_folder(path: Path) -> Folder:
    files, total = Files(), 0
    try:
        for entry in sorted(path.iterdir()):
            if entry.is_dir() or entry.name == WRITTEN:
                continue
            # Other files are copied unread, so a link could carry any file of this machine into the output.
            if entry.is_symlink() and entry.name not in FORMAT_FILES:
                raise sample_error(Code.REFUSED, f"{entry.name} is a symbolic link", str(entry))
            status = entry.stat()
            if not stat.S_ISREG(status.st_mode):
                raise sample_error(Code.REFUSED, f"{entry.name} is not a regular file", str(entry))
            if entry.name == VALUES:
                limits.enforce(status.st_size, limits.VALUES_BYTES, f"bytes in {VALUES}", str(entry))
                files[VALUES] = FileOnDisk.at(entry)
                continue
            total += status.st_size
            limits.enforce(status.st_size, limits.FILE_BYTES, "bytes in a file", str(entry))
            limits.enforce(total, limits.FOLDER_BYTES, "bytes in a sample", str(entry))
            files[entry.name] = entry.read_bytes()
    except OSError as problem:
        file = str(problem.filename or path)
        raise sample_error(Code.MISSING_FILE, f"cannot read {file}: {problem.strerror}", file) from problem
    return Folder(str(path), files)


def write_folder(path: Path, files: Files) -> None:
    path.mkdir(parents=True)
    try:
        for name, content in files.items():
            with (path / name).open("wb") as file:
                file.writelines(content.chunks() if isinstance(content, LargeFile) else [content])
    except BaseException:
        shutil.rmtree(path)
        raise


def digest(files: Files) -> str:
    total = hashlib.sha256()
    for name, content in sorted(files.items()):
        content = content.checksum.encode() if isinstance(content, LargeFile) else content
        total.update(f"{name!a} {len(content)}\n".encode())
        total.update(content)
    return total.hexdigest()
