"""Backends with planted faults. Each spoils the graph's `gelu`, and is sound on a graph that has none."""

import multiprocessing
import os
import signal
import time
from pathlib import Path

import torch
from torch._subclasses.fake_tensor import UnsupportedOperatorException
from torch.nn.functional import gelu


def with_gelu(replacement):
    def backend(graph, example_inputs):
        for node in graph.graph.nodes:
            if node.target is gelu:
                node.target = replacement
        graph.recompile()
        return graph.forward

    return backend


def at_gelu(mishap):
    def backend(graph, example_inputs):
        if any(node.target is gelu for node in graph.graph.nodes):
            mishap()
        return graph.forward

    return backend


def cannot_lower():
    raise NotImplementedError("no lowering for <gelu>")


def fall_back():
    """Dynamo takes this kind of exception for a reason to run the graph eagerly."""
    raise UnsupportedOperatorException(torch.ops.aten.gelu.default)


def wait_for_a_helper():
    helper = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
    helper.start()
    Path("helper.pid").write_text(f"{helper.pid}\n")
    helper.join()


def in_float32(graph, example_inputs):
    """More accurate than eager, and so different from it."""
    return lambda *values: [each.bfloat16() for each in graph(*(value.float() for value in values))]


misreads_bits = with_gelu(lambda x, **options: gelu(x.view(torch.float16).to(x.dtype), **options))
three_percent_off = with_gelu(lambda x, **options: gelu(x, **options) * 1.03)
raises = at_gelu(cannot_lower)
hides = at_gelu(fall_back)
kills = at_gelu(lambda: os.kill(os.getpid(), signal.SIGSEGV))
hangs = at_gelu(wait_for_a_helper)
