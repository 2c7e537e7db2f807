"""Count how many of eager's kernels still run under a compiler. One that has fallen back to eager runs them all."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from torch.autograd.profiler import profile
from torch.utils._python_dispatch import TorchDispatchMode

# Tracing renames some kernels without changing them: `relu_` to `relu`, or `cudnn_batch_norm` to one of its kin.
_RENAMING = re.compile(r"\..*|_+$|(?<=::)\w*(?=batch_norm)|(?<=batch_norm)\w*")
_NO_WORK = re.compile(r"empty|_unsafe_view|_local_scalar_dense")


class _Kernels(TorchDispatchMode):
    """Collects the kernels that a model asks for. The profiler also lists their wrappers, views and allocations."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self.names: set[str] = set()

    def __torch_dispatch__(self, kernel: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not kernel.is_view and not _NO_WORK.search(kernel.name()):
            self.names.add(_RENAMING.sub("", kernel.name()))
        return kernel(*args, **kwargs or {})


def kernels_still_run(eager: Callable[[], object], compiled: Callable[[], object]) -> tuple[list[str], int]:
    """List each of eager's kernels that the compiled graph runs too, and return that with the number of eager's."""
    with _Kernels() as asked:
        eager()
    before, after = _count(eager, asked.names), _count(compiled, asked.names)
    return list((before & after).elements()), before.total()


def _count(call: Callable[[], object], names: set[str]) -> Counter[str]:
    with profile() as trace:
        call()

    def outermost(event: Any) -> list[str]:
        name = _RENAMING.sub("", event.name)
        return [name] if name in names else [found for child in event.cpu_children for found in outermost(child)]

    return Counter(name for event in trace.function_events if not event.cpu_parent for name in outermost(event))
