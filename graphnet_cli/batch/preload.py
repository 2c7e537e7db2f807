"""What the fork server imports, so that no worker has to."""

import gc
from importlib import import_module

from graphnet_cli.batch.slots import WORKER_MODULE

gc.disable()  # what is imported stays, so collecting meanwhile only takes time
try:
    import_module(WORKER_MODULE).keep_dynamo_unloaded()
    import_module("graphnet_cli.inputs.normal_stream").seeded_stream()  # so that all workers share its file
finally:
    gc.freeze()
    gc.enable()
