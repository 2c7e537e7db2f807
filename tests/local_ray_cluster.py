"""Start a Ray cluster on loopback, print its address, and stop it when standard input closes."""

import sys

import ray
from ray._private.node import Node

# Even with the dashboard and usage statistics off, this process asks cloud metadata addresses where it is running.
assert callable(Node.start_api_server)
Node.start_api_server = lambda *args, **kwargs: None

cluster = ray.init(
    address="local",
    num_cpus=2,
    num_gpus=0,
    include_dashboard=False,
    object_store_memory=2**27,
    _node_ip_address="127.0.0.1",
)
print(cluster.address_info["gcs_address"], flush=True)
sys.stdin.read()
ray.shutdown()
