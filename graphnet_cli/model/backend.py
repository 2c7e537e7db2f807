"""`torch.compile(model, backend="graphnet", options={...})`, for inference."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from graphnet_cli.model.converter import GraphConverter, forget_cures
from graphnet_cli.model.settings import Settings, read_settings
from graphnet_cli.model.traced import concrete
from graphnet_cli.model.watched import WatchedGraph


class Backend:
    def __init__(self) -> None:
        self.__name__ = "graphnet"
        self.has_warned_of_gradients = False

    def reset(self) -> None:
        """Forget all cures and warnings. `torch.compiler.reset()` calls this."""
        self.has_warned_of_gradients = False
        forget_cures()

    def __call__(
        self,
        traced: GraphModule,
        examples: Sequence[Any],
        options: Mapping[str, Any] | None = None,
        mode: str | None = None,
    ) -> Callable[..., Any]:
        settings = read_settings(options or {}, mode)
        self._warn_of_gradients(examples, settings)
        with torch.no_grad():
            converter, values = GraphConverter(traced, settings), list(map(concrete, examples))
            first = converter.convert(values, examples)
            is_watched = (settings.check == "run" and not first.is_final) or first.had_a_bad_input
            return torch.no_grad()(WatchedGraph(converter, values, first).run if is_watched else first.run)

    def _warn_of_gradients(self, examples: Sequence[Any], settings: Settings) -> None:
        expects_them = torch.is_grad_enabled() and any(getattr(value, "requires_grad", False) for value in examples)
        if expects_them and (settings.strict or not self.has_warned_of_gradients):
            self.has_warned_of_gradients = True
            settings.warn("it is for inference, and its outputs carry no gradients; call it under torch.no_grad()")


compile_graph = Backend()
