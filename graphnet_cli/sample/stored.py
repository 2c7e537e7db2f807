"""Read and write `values.safetensors`, which holds the real value of each tensor argument, one tensor at a time."""

import json
import math
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from graphnet_cli.diagnostics import Code, SampleError, first_line, sample_error
from graphnet_cli.options import dtype_name
from graphnet_cli.sample.folder import VALUES
from graphnet_cli.sample.large_files import FileOnDisk, LargeFile
from graphnet_cli.sample.records import Record
from graphnet_cli.thresholds import INFINITE

_HEADER_ALIGNMENT = 8

Tensors = Mapping[str, torch.Tensor]


class StoredValues(Tensors):
    """The tensors of a file, which must be exactly those that `records` describe. Each is read when it is asked for."""

    def __init__(self, file: FileOnDisk, records: Mapping[str, Record]) -> None:
        self.file, self.records = file, records
        if problem := self._mismatch():
            raise self._error(problem)

    def __getitem__(self, name: str) -> torch.Tensor:
        self.file.require_unchanged()
        tensor: torch.Tensor = self._reader.get_tensor(self.records[name].name)
        self.file.require_unchanged()
        return tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredValues, (self.file, self.records)  # an open file cannot be sent to another process

    @cached_property
    def _reader(self) -> Any:
        self.file.require_unchanged()
        try:
            # A mapped file would count toward the process's memory, whole, once each tensor had been read.
            return safe_open(self.file.path, "pt", backend="pread")
        except (SafetensorError, OSError) as problem:
            raise self._error(f"is damaged: {first_line(problem)}") from problem

    def _mismatch(self) -> str | None:
        stored = set(self._reader.keys())
        if surplus := sorted(stored - self.records.keys()):
            return f"holds {surplus[0]}, which is no tensor argument of the graph"
        for name, record in self.records.items():
            if name not in stored:
                return f"lacks {name}"
            entry = self._reader.get_slice(name)
            if (entry.get_dtype(), tuple(entry.get_shape())) != (dtype_code(record.dtype), record.shape):
                recorded = f"{dtype_name(record.dtype)} {list(record.shape)}"
                return f"holds {name} as {entry.get_dtype()} {entry.get_shape()}, and its record says {recorded}"
        return None

    def _error(self, problem: str) -> SampleError:
        return sample_error(Code.MISMATCHED_VALUES, f"{VALUES} {problem}", str(self.file.path))


class EncodedValues(Tensors, LargeFile):
    """Tensors that are still to be written as a file. If `records` are given, each is stored in its record's dtype.

    The library can write only what is in memory all at once, so the header is put together here.
    """

    def __init__(self, tensors: Tensors, records: Mapping[str, Record] | None = None) -> None:
        self.tensors = tensors
        self.types: Mapping[str, Record | torch.Tensor] = (
            {name: records[name] for name in tensors} if records else tensors
        )

    def __getitem__(self, name: str) -> torch.Tensor:
        return stored_as(self.tensors[name], self.types[name].dtype)

    def __iter__(self) -> Iterator[str]:
        return iter(self.tensors)

    def __len__(self) -> int:
        return len(self.tensors)

    def chunks(self) -> Iterator[bytes | memoryview]:
        # Wider elements first, so that every tensor is aligned.
        names = sorted(self, key=lambda name: (-self.types[name].dtype.itemsize, name))
        entries, end = {}, 0
        for name in names:
            dtype, shape = self.types[name].dtype, list(self.types[name].shape)
            start, end = end, end + math.prod(shape) * dtype.itemsize
            entries[name] = {"dtype": dtype_code(dtype), "shape": shape, "data_offsets": [start, end]}
        header = json.dumps(entries, separators=(",", ":")).encode()
        header += b" " * (-len(header) % _HEADER_ALIGNMENT)
        yield len(header).to_bytes(8, "little") + header
        for name in names:
            elements = torch.empty(math.prod(self.types[name].shape), dtype=self.types[name].dtype, device="cpu")
            elements.view(self.types[name].shape).copy_(self[name].detach())
            yield elements.view(torch.uint8).numpy().data


def stored_as(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Cast a tensor so that a finite stand-in for infinity, such as a mask's fill, stays finite: `0 * inf` is NaN."""
    if tensor.dtype == dtype or not tensor.is_floating_point() or not tensor.numel():
        return tensor.to(dtype)
    limit = torch.finfo(dtype).max / 2
    if dtype.itemsize > 2 or (tensor.is_cpu and all(abs(float(end)) < INFINITE for end in tensor.aminmax())):
        return tensor.to(dtype)  # on a GPU, asking would make the host wait
    return tensor.clamp(-limit, limit).where(tensor.isfinite() & (tensor.abs() >= INFINITE), tensor).to(dtype)


@cache
def dtype_code(dtype: torch.dtype) -> str | None:
    """Return what safetensors calls a dtype, such as `BF16`, or None if it has no such type."""
    try:
        saved = safetensors.torch.save({"": torch.empty(1, dtype=dtype, device="cpu")})
        return str(safetensors.deserialize(saved)[0][1]["dtype"])
    except (KeyError, SafetensorError):
        return None
