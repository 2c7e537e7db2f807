"""Work out the record of a folder that an earlier release wrote without one."""

import json
from contextlib import suppress
from pathlib import Path

from graphnet_cli.diagnostics import SampleError
from graphnet_cli.encoding import decode
from graphnet_cli.files.written import Checksums, checksums, content_at, read_info
from graphnet_cli.sample.folder import FORMAT_FILES, HASH, INFO, MODEL, VALUES, Files, digest, read_folder

REDUCED = "graphnet_reduced"  # the key of graph_net.json that marks a reproducer
_PREAMBLE = "from torch import device, inf, nan\n"  # of every model.py that graphnet prints


def of_output(folder: Path, whole: str) -> Checksums:
    """Return the checksums of an output of the first release, whose receipt has one digest of the `whole` folder."""
    with suppress(SampleError):
        present = read_folder(folder).files
        for files in (present, {name: content for name, content in present.items() if name in FORMAT_FILES}):
            if digest(files) == whole:
                return checksums(files)
    return ()


def of_saved_sample(folder: Path) -> Checksums:
    """Return the checksums of an unedited reproducer or captured sample, from the digest or hash that it holds."""
    info = read_info(folder)
    names = (*FORMAT_FILES, "rules.yaml", "repro.py") if REDUCED in info else FORMAT_FILES
    files: Files = {name: content for name in names if (content := content_at(folder / name)) is not None}
    if whole := info.pop(REDUCED, None):
        unmarked = files | {INFO: f"{json.dumps(info, indent=4)}\n".encode()}
        return checksums(files) if digest(unmarked) == whole else ()
    others = files.keys() - {MODEL} - (set() if "call" in info else {VALUES})  # its values always came with a `call`
    return (graph := of_graph(folder)) and graph + checksums({name: files[name] for name in others})


def of_graph(folder: Path) -> Checksums:
    """Return the checksums of a model.py that graphnet printed, and of the graph_hash.txt that records it."""
    model, graph_hash = content_at(folder / MODEL), content_at(folder / HASH)
    with suppress(UnicodeError):
        if isinstance(model, bytes) and isinstance(graph_hash, bytes) and _PREAMBLE in decode(model):
            return ((MODEL, decode(graph_hash).strip()), *checksums({HASH: graph_hash}))
    return ()
