"""OpenVINO on one thread: `--compiler examples/compilers/openvino_backend.py:backend`.

`--compiler openvino` judges it as it comes. There, a graph that it cannot convert goes to Inductor without a word.
"""

import openvino.torch  # noqa: F401
from openvino.frontend.pytorch.torchdynamo import backend as dynamo_backend


def refuse(*arguments):
    raise  # the exception that OpenVINO was about to hide


dynamo_backend.compile_fx = refuse


def backend(graph, example_inputs):
    # Without `testing`, OpenVINO leaves a lone operation to eager.
    options = {"config": {"INFERENCE_NUM_THREADS": 1}, "testing": True}
    return dynamo_backend.openvino(graph, example_inputs, options=options)


def copying(graph, example_inputs):
    """Copy each result, which the next call would overwrite. That fault hides all others."""
    run = backend(graph, example_inputs)
    return lambda *values: [result.clone() if hasattr(result, "clone") else result for result in run(*values)]
