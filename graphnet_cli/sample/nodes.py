from graphnet_cli.torch_private.nodes import append_node as append_node  # TEMPORARY
