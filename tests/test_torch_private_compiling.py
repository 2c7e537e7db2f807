"""What judging a compiler assumes of Dynamo and Inductor."""

import importlib
import os
from pathlib import Path

import pytest
import torch

from graphnet_cli.torch_private import compiling


def test_dynamo_tells_its_first_break_and_compiles_more_than_eight_times():
    def broken(x):
        torch._dynamo.graph_break()
        return x + 1

    graphs = []
    compiling.reset_dynamo()
    assert compiling.first_graph_break() is None
    compiled = torch.compile(broken, backend=lambda graph, _: graphs.append(graph) or graph.forward, dynamic=False)
    for size in range(10):
        compiled(torch.ones(size))
    assert ("graph_break" in compiling.first_graph_break(), len(graphs)) == (True, 10)


def test_dynamos_exceptions_are_told_apart():
    with pytest.raises(Exception, match="division") as raised:
        torch.compile(lambda x: x + 1, backend=lambda *_: 1 / 0)(torch.ones(1))
    assert (compiling.is_dynamos(raised.value), type(raised.value.inner_exception)) == (True, ZeroDivisionError)
    assert not compiling.asks_to_trace_again(raised.value)


def test_inductor_is_seen_to_compile_in_a_cache_of_its_own():
    compiling.reset_dynamo()
    assert not compiling.has_inductor_compiled()
    with compiling.empty_cache():
        cache = Path(os.environ["TORCHINDUCTOR_CACHE_DIR"])
        torch.compile(lambda x: x.t(), backend=compiling.backend_named("inductor"))(torch.ones(2, 2, device="meta"))
        assert cache.is_dir()
    assert (compiling.has_inductor_compiled(), cache.exists()) == (True, False)


def test_the_folder_for_precompiled_headers_is_chosen_at_import():
    assert "precompiled_headers" in importlib.import_module(compiling.PRELOADED[-1])._HEADER_DIR
