"""TVM's Relax frontend on one thread: `--compiler examples/compilers/tvm_backend.py:backend`.

torch's own backend named `tvm` is written for Relay, which TVM no longer has.
"""

import os

os.environ["TVM_NUM_THREADS"] = "1"

from tvm.relax.frontend.torch import relax_dynamo

backend = relax_dynamo()
