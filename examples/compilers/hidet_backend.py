"""hidet, on a CPU or a GPU: `--compiler examples/compilers/hidet_backend.py:backend`."""

import tempfile
from types import SimpleNamespace

import torch

# hidet 0.6.1 registers this function as it is imported, and a torch that was built without NCCL lacks it.
if not hasattr(torch._C, "_nccl_all_reduce"):
    torch._C._nccl_all_reduce = lambda *arguments: None

import hidet
from hidet.graph.frontend.torch.dynamo_backends import hidet_backend as backend  # noqa: F401
from hidet.runtime import compiled_graph


def prepare_without_a_gpu(graph, prepare=compiled_graph.CompiledGraph._prepare_workspace):
    compiled_graph.global_cuda_workspace = torch.empty(0, dtype=torch.uint8)
    prepare(graph)


hidet.option.cache_dir(tempfile.mkdtemp())  # a cached kernel may be an earlier version's
if not torch.cuda.is_available():  # even then, it waits for a GPU in the first call, and allocates on one in the second
    compiled_graph.CompiledGraph._prepare_workspace = prepare_without_a_gpu
    hidet.cuda.current_stream = lambda: SimpleNamespace(synchronize=lambda: None)
