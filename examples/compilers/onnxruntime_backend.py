"""ONNX Runtime on one CPU thread, through `torch.onnx.export`.

Judge it with `--compiler examples/compilers/onnxruntime_backend.py:backend`. It takes static sizes only.
"""

import os
from functools import cache

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read as it is imported

import onnxruntime
import onnxscript  # noqa: F401  (the exporter's, imported here so that its version is recorded)
import torch
from torch.onnx._internal.exporter._registration import ONNXRegistry

ONNXRegistry.from_torchlib = staticmethod(cache(ONNXRegistry.from_torchlib))  # it takes most of a small export's time


def backend(graph, example_inputs):
    names = [f"input_{at}" for at in range(len(example_inputs))]
    model = torch.onnx.export(graph, tuple(example_inputs), input_names=names, verbose=False).model_proto
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    used = {each.name for each in session.get_inputs()}
    outputs = [each.name for each in session.get_outputs()]

    def run(*values):
        feed = {name: to_onnx(value) for name, value in zip(names, values, strict=True) if name in used}
        return [from_onnx(result) for result in session.run_with_ort_values(outputs, feed)]

    return run


# NumPy has no bfloat16, so tensors cross by DLPack.
def to_onnx(tensor):
    return onnxruntime.OrtValue.from_dlpack(tensor.detach().contiguous())


def from_onnx(value):
    return torch.from_numpy(value.numpy()) if value.data_type() == "tensor(bool)" else torch.from_dlpack(value)
