"""Backends with planted faults. Those that spoil the graph's `gelu` are sound on a graph that has none."""

import multiprocessing
import os
import signal
import tempfile
import time
from itertools import count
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
    Path("helper.pid").write_text(f"{helper.pid} {tempfile.gettempdir()}")
    helper.join()


def in_float32(graph, example_inputs):
    """More accurate than eager, and so different from it."""
    return lambda *values: [each.to(example_inputs[0].dtype) for each in graph(*(value.float() for value in values))]


misreads_bits = with_gelu(lambda x, **options: gelu(x.view(torch.float16).to(x.dtype), **options))
three_percent_off = with_gelu(lambda x, **options: gelu(x, **options) * 1.03)
raises = at_gelu(cannot_lower)
hides = at_gelu(fall_back)

hangs = at_gelu(wait_for_a_helper)


def with_result(change):
    return lambda graph, example_inputs: lambda *values: [change(each) for each in graph(*values)]


def with_values(change):
    return lambda graph, example_inputs: lambda *values: graph(*map(change, values))


def wrong_from_call(number, spoil=torch.zeros_like):
    def backend(graph, example_inputs):
        calls = count(1)
        return with_result(lambda y: spoil(y) if next(calls) >= number else y)(graph, example_inputs)

    return backend


def reuses_its_buffer(graph, example_inputs):
    buffer = graph(*example_inputs)[0]
    return lambda *values: [buffer.copy_(graph(*values)[0])]


def writes_to(kind):
    def backend(graph, example_inputs):
        def run(*values):
            results = graph(*values)
            next(value for value in values if type(value) is kind).view(torch.int16).bitwise_xor_(1)
            return results

        return run

    return backend


def keeps_first(kind):
    """Fold the first argument of this dtype into a constant."""

    def backend(graph, example_inputs):
        at = next(at for at, value in enumerate(example_inputs) if value.dtype == kind)
        return lambda *values: graph(*values[:at], example_inputs[at], *values[at + 1 :])

    return backend


def keeps_the_traced_size(graph, example_inputs):
    rows = []

    def scaled(x):
        rows.append(len(x))
        return gelu(x) * (rows[0] / rows[-1])

    return with_gelu(scaled)(graph, example_inputs)


def spoils_torch(graph, example_inputs):
    """Replace a kernel for the whole process, and print what a CI runner would obey."""
    print("::error::from the backend ##[error]too")
    KERNELS.append(torch.library.Library("aten", "IMPL"))
    KERNELS[-1].impl("gelu", lambda x, approximate="none": 2 * x, "CPU") if len(KERNELS) == 1 else None
    return graph.forward


def needs_a_package(graph, example_inputs):
    raise ImportError("Please install the-compiler to use this backend")


KERNELS = []
ignores_strides = with_values(lambda x: x.as_strided(x.shape, torch.empty(x.shape).stride()))
overflows = with_gelu(lambda x: gelu(x) * (x.float().mul(9).exp() + 1).div(x.float().mul(9).exp() + 1).to(x.dtype))


def kills(graph, example_inputs):
    return in_float32(at_gelu(lambda: os.kill(os.getpid(), signal.SIGSEGV))(graph, example_inputs), example_inputs)
