"""What judging a compiler needs of Dynamo and Inductor. Each is imported on use, since that takes seconds."""

import logging
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch

# As it is imported, `codecache` chooses the folder for precompiled headers, which take ten seconds to build. So it is
# imported before the temporary folder is changed, and the headers stay where every other program keeps them.
PRELOADED = ("torch._dynamo", "torch._inductor.codecache")


def backend_named(name: str) -> Callable[..., Any]:
    from torch._dynamo import lookup_backend

    return lookup_backend(name)


def reset_dynamo() -> None:
    """Forget every graph and count. Dynamo would leave a function to eager once it has compiled it eight times."""
    torch.compiler.reset()
    torch._dynamo.utils.counters.clear()
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit
    if "TORCH_LOGS" not in os.environ:  # Dynamo warns of each graph break at length, and a row has a note on those
        torch._logging.set_logs(dynamo=logging.ERROR)  # type: ignore[attr-defined, unused-ignore]


def first_graph_break() -> str | None:
    return next((reason.strip().partition("\n")[0] for reason in torch._dynamo.utils.counters["graph_break"]), None)


def has_inductor_compiled() -> bool:
    return any(name.startswith("fxgraph_cache") for name in torch._dynamo.utils.counters["inductor"])


def is_dynamos(problem: BaseException) -> bool:
    return isinstance(problem, torch._dynamo.exc.TorchDynamoException)


def asks_to_trace_again(problem: BaseException) -> bool:
    return isinstance(problem, torch._dynamo.exc.RestartAnalysis)


def empty_cache() -> AbstractContextManager[None]:
    """Give Inductor a new cache. A cached kernel may be an earlier version's, and would make compiling look free."""
    from torch._inductor.utils import fresh_cache

    return fresh_cache()
