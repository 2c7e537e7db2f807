"""A Ray cluster on loopback that starts with no CPU, as one that autoscales does.

Prints its address, adds a node for each line of standard input, and stops when that closes. A line is a JSON object
with the node's `cpus` and its `environment`.
"""

import json
import sys

from ray._private.node import Node
from ray.cluster_utils import Cluster

# Even with the dashboard and usage statistics off, this process asks cloud metadata addresses where it is running.
assert callable(Node.start_api_server)
Node.start_api_server = lambda *args, **kwargs: None

SMALL = {"num_gpus": 0, "object_store_memory": 2**27, "node_ip_address": "127.0.0.1", "include_dashboard": False}
cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, **SMALL})
print(cluster.address, flush=True)
for line in sys.stdin:
    node = json.loads(line)
    cluster.add_node(num_cpus=node["cpus"], env_vars=node["environment"], **SMALL)
    print("added", flush=True)
cluster.shutdown()
