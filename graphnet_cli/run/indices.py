"""Keep an index that is out of range from a GPU's kernels, where it would end the process's use of the device.

A NaN that is cast to an integer gives one. Asking the device first would mean a wait at every look-up, so each index is
clamped on the device, and a flag there records whether that changed it. The flags are read with the other figures.
"""

from typing import Any

import torch

from graphnet_cli.ops.calls import Call, TensorType, leaves
from graphnet_cli.run.arithmetic import KernelMode
from graphnet_cli.torch_private.kernels import OpOverload, schema_of

GUARDED_DEVICES = ("cuda",)  # a CPU raises by itself
STRAY_INDEX = "an index is out of range"
_INDEX_DTYPES = (torch.int64, torch.int32)
_COUNT_FROM_THE_END = ("index_fill", "take", "put")


def may_index(call: Call) -> bool:
    given = leaves(tuple(call.types.values()))
    return call.name == "multinomial" or any(type(x) is TensorType and x.dtype in _INDEX_DTYPES for x in given)


class IndexGuard(KernelMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self.flags: list[torch.Tensor] = []  # each is true if something was out of range

    def run(self, kernel: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = dict(zip((parameter.name for parameter in schema_of(kernel).arguments), args, strict=False))
        name, source = kernel.overloadpacket.__name__.strip("_"), next(iter(args), None)
        if name == "multinomial":
            weights = given["self"].nan_to_num(1.0, 1.0, 1.0).clamp(min=0)
            given["self"] = self._instead(given["self"], weights.where(weights.any(-1, keepdim=True), 1))
        elif not isinstance(source, torch.Tensor):
            pass
        elif isinstance(given.get("indices"), list | tuple):
            given["indices"] = self._along_each_axis(source, given["indices"])
        elif name.startswith("embedding") and "weight" in given:
            given["indices"] = self._within(given["indices"], len(source))
        elif isinstance(given.get("index"), torch.Tensor):
            size = source.shape[given["dim"]] if "dim" in given and source.dim() else source.numel()
            given["index"] = self._within(given["index"], size, name in _COUNT_FROM_THE_END)
        elif name in ("nll_loss_forward", "nll_loss2d_forward"):
            is_ignored = given["target"] == given["ignore_index"]
            target = self._within(given["target"].masked_fill(is_ignored, 0), source.shape[min(1, source.dim() - 1)])
            given["target"] = given["target"].where(is_ignored, target)
        return kernel(*given.values(), **kwargs)

    def _along_each_axis(self, source: torch.Tensor, indices: list[torch.Tensor | None]) -> list[torch.Tensor | None]:
        axis, safe = 0, list(indices)
        for at, index in enumerate(indices):
            if index is None:
                axis += 1
            elif index.dtype not in _INDEX_DTYPES:  # a mask
                axis += index.dim()
            elif axis < source.dim():
                safe[at] = self._within(index, source.shape[axis], counts_from_the_end=True)
                axis += 1
        return safe

    def _within(self, index: torch.Tensor, size: int, counts_from_the_end: bool = False) -> torch.Tensor:
        if not size and index.numel():
            raise IndexError(STRAY_INDEX)
        return self._instead(index, index.clamp(-size if counts_from_the_end else 0, size - 1))

    def _instead(self, given: torch.Tensor, safe: torch.Tensor) -> torch.Tensor:
        self.flags.append((safe != given).any())
        return safe
